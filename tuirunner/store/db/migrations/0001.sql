-- $id, $clustered, $text and $bytes stand for what each database spells its own way.

-- One row, read at the start of every write and written at its end.
CREATE TABLE state (
    changes BIGINT NOT NULL DEFAULT 0,  -- what consoles and `wait` poll
    orders BIGINT NOT NULL DEFAULT 0,   -- changes when a runner must reread what is asked of it
    last_id BIGINT NOT NULL DEFAULT 0,
    last_submitted BIGINT NOT NULL DEFAULT 0,
    last_event BIGINT NOT NULL DEFAULT 0,
    turn BIGINT NOT NULL DEFAULT 0,
    streak BIGINT NOT NULL DEFAULT 0,
    waiting BIGINT NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    next_due DOUBLE PRECISION NOT NULL DEFAULT 0  -- no chore is due before this
);
INSERT INTO state (changes) VALUES (0);

CREATE TABLE jobs (
    id $id,
    stage $text NOT NULL,
    sort_key DOUBLE PRECISION NOT NULL,  -- its order within its stage
    project $text NOT NULL,
    priority BIGINT NOT NULL,
    key $text NOT NULL DEFAULT '',
    runs_on $text NOT NULL DEFAULT '',
    command TEXT NOT NULL,               -- JSON: a line or an argv
    args TEXT NOT NULL DEFAULT '',       -- JSON
    name TEXT NOT NULL DEFAULT '',
    options TEXT NOT NULL,               -- JSON: the fields that no query looks at
    environment BIGINT,
    submitted_at DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION,
    queued_at DOUBLE PRECISION,          -- when it last joined the line, if not at submission
    started_at DOUBLE PRECISION,
    finished_at DOUBLE PRECISION,
    hold INTEGER NOT NULL DEFAULT 0,
    attempt INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0, -- retries used
    cause TEXT,                          -- on a running job: its runner is asked to stop it
    message TEXT,
    exit_code INTEGER,
    runner TEXT,
    slot INTEGER,
    key_slot INTEGER,
    frozen INTEGER NOT NULL DEFAULT 0,
    has_needs INTEGER NOT NULL DEFAULT 0,
    needed INTEGER NOT NULL DEFAULT 0,
    unique_key TEXT,
    schedule TEXT,
    fired_for DOUBLE PRECISION,
    submission BIGINT
);
CREATE INDEX jobs_by_stage ON jobs (stage, sort_key, id);
CREATE INDEX jobs_by_project ON jobs (project, stage, sort_key, id);
CREATE INDEX jobs_by_key ON jobs (key, stage) WHERE key <> '';
CREATE INDEX jobs_by_unique_key ON jobs (unique_key, stage) WHERE unique_key IS NOT NULL;
CREATE INDEX jobs_by_submission ON jobs (submission, stage) WHERE submission IS NOT NULL;
CREATE INDEX jobs_by_schedule ON jobs (schedule, stage) WHERE schedule IS NOT NULL;
CREATE UNIQUE INDEX jobs_fire_once ON jobs (schedule, fired_for) WHERE schedule IS NOT NULL;

-- Ended attempts. The one that is running is on its job's row.
CREATE TABLE attempts (
    job BIGINT NOT NULL,
    number INTEGER NOT NULL,
    runner TEXT NOT NULL,
    slot INTEGER NOT NULL,
    cause TEXT,
    message TEXT,
    exit_code INTEGER,
    started_at DOUBLE PRECISION NOT NULL,
    finished_at DOUBLE PRECISION NOT NULL,
    cpu_time DOUBLE PRECISION,
    peak_memory BIGINT,
    last_line TEXT,
    output $bytes,  -- of a brief job that wrote little; any other's is in its log
    PRIMARY KEY (job, number)
) $clustered;

CREATE TABLE tags (tag TEXT NOT NULL, job BIGINT NOT NULL, PRIMARY KEY (tag, job)) $clustered;

CREATE TABLE dependencies (
    job BIGINT NOT NULL,
    parent BIGINT NOT NULL,
    strict INTEGER NOT NULL,  -- 1 for `needs`, 0 for `after`
    status INTEGER NOT NULL,  -- 0 met, 1 pending, 2 broken
    PRIMARY KEY (job, parent)
) $clustered;
CREATE INDEX dependencies_by_parent ON dependencies (parent, job);
CREATE INDEX dependencies_unmet ON dependencies (job, status) WHERE status > 0;

-- Jobs whose parent has ended or come back, and that have not been placed anew yet.
CREATE TABLE unsettled (job $id);

CREATE TABLE submissions (
    id $id,
    max_failures BIGINT NOT NULL,
    failures BIGINT NOT NULL DEFAULT 0,
    created_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE environments (
    id $id,
    checksum BIGINT NOT NULL,
    uses BIGINT NOT NULL DEFAULT 0,
    variables TEXT NOT NULL  -- JSON
);
CREATE INDEX environments_by_checksum ON environments (checksum);

-- Counts are kept, not counted: one for each stage and each cause.
CREATE TABLE projects (
    name $text PRIMARY KEY,
    paused INTEGER NOT NULL DEFAULT 0,
    running BIGINT NOT NULL DEFAULT 0,
    queued BIGINT NOT NULL DEFAULT 0,
    needs BIGINT NOT NULL DEFAULT 0,
    held BIGINT NOT NULL DEFAULT 0,
    backoff BIGINT NOT NULL DEFAULT 0,
    scheduled BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    succeeded BIGINT NOT NULL DEFAULT 0,
    by_exit BIGINT NOT NULL DEFAULT 0,
    by_signal BIGINT NOT NULL DEFAULT 0,
    by_spawn BIGINT NOT NULL DEFAULT 0,
    by_timeout BIGINT NOT NULL DEFAULT 0,
    by_lost BIGINT NOT NULL DEFAULT 0,
    by_lease_lost BIGINT NOT NULL DEFAULT 0,
    by_user BIGINT NOT NULL DEFAULT 0,
    by_drain BIGINT NOT NULL DEFAULT 0,
    by_dependency BIGINT NOT NULL DEFAULT 0,
    by_skipped BIGINT NOT NULL DEFAULT 0,
    by_superseded BIGINT NOT NULL DEFAULT 0,
    peak BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    total_wait DOUBLE PRECISION NOT NULL DEFAULT 0,
    longest_wait DOUBLE PRECISION NOT NULL DEFAULT 0,
    total_run DOUBLE PRECISION NOT NULL DEFAULT 0,
    longest_run DOUBLE PRECISION NOT NULL DEFAULT 0
) $clustered;
CREATE INDEX projects_paused ON projects (name) WHERE paused = 1;

-- The next four tables order the queued jobs for the rules in model/turns.py.
CREATE TABLE line (lane BIGINT NOT NULL, job BIGINT NOT NULL, PRIMARY KEY (lane, job)) $clustered;

CREATE TABLE lanes (
    id $id,
    project $text NOT NULL,
    runs_on $text NOT NULL,
    level BIGINT NOT NULL,
    key $text NOT NULL,
    size BIGINT NOT NULL,
    head BIGINT NOT NULL,
    served BIGINT NOT NULL,
    open INTEGER NOT NULL  -- 0 while its key is full
);
CREATE UNIQUE INDEX lanes_by_name ON lanes (project, runs_on, level, key);
CREATE INDEX lanes_in_order ON lanes (project, runs_on, level, head) WHERE open = 1;
CREATE INDEX lanes_by_served ON lanes (project, runs_on, served) WHERE open = 1;
CREATE INDEX lanes_by_key ON lanes (key, open) WHERE key <> '';

-- A project has one front for each set of labels that its jobs ask for, and always one for none.
CREATE TABLE fronts (
    project $text NOT NULL,
    runs_on $text NOT NULL,
    running BIGINT NOT NULL DEFAULT 0,  -- of the whole project, as is `served`
    served BIGINT NOT NULL DEFAULT 0,
    top BIGINT,                         -- best open level; null with none, or while paused
    head BIGINT,
    lane BIGINT,
    worst BIGINT,
    oldest BIGINT,
    PRIMARY KEY (project, runs_on)
) $clustered;
CREATE INDEX fronts_by_rank ON fronts (top, running, served, head) WHERE top IS NOT NULL;
CREATE INDEX fronts_with_labels ON fronts (runs_on) WHERE runs_on <> '';
CREATE INDEX fronts_by_worst ON fronts (worst, oldest) WHERE top IS NOT NULL;
CREATE INDEX fronts_by_oldest ON fronts (oldest) WHERE top IS NOT NULL;

CREATE TABLE keys (name $text PRIMARY KEY, running BIGINT NOT NULL) $clustered;

CREATE TABLE limits (
    scope TEXT NOT NULL,       -- max_workers, max_per_project, project_limits or key_limits
    name $text NOT NULL,
    value BIGINT NOT NULL,
    set_at DOUBLE PRECISION,   -- null when it came from a runner's settings
    PRIMARY KEY (scope, name)
) $clustered;

CREATE TABLE runners (
    name TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    state TEXT NOT NULL,
    max_workers INTEGER NOT NULL,
    labels TEXT NOT NULL,
    projects TEXT NOT NULL,
    grace DOUBLE PRECISION NOT NULL,
    drain_started_at DOUBLE PRECISION,
    drain_deadline DOUBLE PRECISION,
    started_at DOUBLE PRECISION NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,  -- null where a kernel lock, not a lease, shows that it lives
    version TEXT NOT NULL
);

CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    source TEXT,
    spec TEXT NOT NULL,  -- JSON
    environment BIGINT,
    paused INTEGER NOT NULL DEFAULT 0,
    next_due DOUBLE PRECISION NOT NULL
);
CREATE INDEX schedules_by_due ON schedules (next_due) WHERE paused = 0;

-- One row for all the jobs that entered a stage together, so that a bulk load writes few.
CREATE TABLE events (
    id $id,
    at DOUBLE PRECISION NOT NULL,
    stage TEXT NOT NULL,
    cause TEXT NOT NULL,
    jobs TEXT NOT NULL
);
