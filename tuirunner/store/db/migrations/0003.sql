-- Jobs that someone has open in an editor. Such a job does not start until its draft ends.
CREATE TABLE drafts (
    id $id,
    job BIGINT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    opened_at DOUBLE PRECISION NOT NULL,  -- on the clock of the editor's host
    expires_at DOUBLE PRECISION NOT NULL
);

-- Ranges of ids that have dependencies but no jobs: the jobs were deleted, or are still loading.
-- From `expires_at` on, their dependencies are deleted in steps.
CREATE TABLE stray_dependencies (
    first_job $id,
    last_job BIGINT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);

-- Counts the edits that changed what a job waits for, so that a search for cycles can be made
-- outside a write and still be trusted inside it.
ALTER TABLE state ADD COLUMN relinks BIGINT NOT NULL DEFAULT 0;

-- The end of a schedule's run is news for its next run.
UPDATE jobs SET needed = 1 WHERE schedule IS NOT NULL AND needed = 0;

-- JSON: the submitter's umask, nice value and resource limits. Empty where they were not stored.
ALTER TABLE environments ADD COLUMN attributes TEXT NOT NULL DEFAULT '';

-- The bytes in its log when it ended, by which a log that is gone is told from an empty one.
ALTER TABLE attempts ADD COLUMN log_size BIGINT;

-- Keys with so many lanes that they open and close here, and their lanes always stay open.
CREATE TABLE crowded_keys (name $text PRIMARY KEY, open INTEGER NOT NULL) $clustered;

-- The lane's key if that is crowded, and otherwise empty.
ALTER TABLE lanes ADD COLUMN front_key $text NOT NULL DEFAULT '';
DROP INDEX lanes_in_order;
DROP INDEX lanes_by_served;
CREATE INDEX lanes_in_order ON lanes (project, runs_on, front_key, level, head) WHERE open = 1;
CREATE INDEX lanes_by_served ON lanes (project, runs_on, front_key, served) WHERE open = 1;

-- How many queued jobs a project has for each set of labels and each crowded key.
CREATE TABLE backlogs (
    runs_on $text NOT NULL,
    key $text NOT NULL,
    project $text NOT NULL,
    size BIGINT NOT NULL,
    dormant INTEGER NOT NULL,  -- 1 until a runner with these labels has looked for work
    PRIMARY KEY (runs_on, key, project)
) $clustered;
CREATE INDEX backlogs_dormant ON backlogs (dormant, runs_on) WHERE dormant = 1;
INSERT INTO backlogs
    SELECT runs_on, '', project, sum(size), 1 FROM lanes WHERE runs_on <> ''
    GROUP BY project, runs_on;

-- A project has one front for its plain jobs, and one for each backlog that is not dormant.
CREATE TABLE old_fronts AS SELECT * FROM fronts WHERE runs_on = '';
DROP TABLE fronts;
CREATE TABLE fronts (
    project $text NOT NULL,
    runs_on $text NOT NULL,
    key $text NOT NULL,
    running BIGINT NOT NULL DEFAULT 0,   -- of the whole project, as is `served`
    served BIGINT NOT NULL DEFAULT 0,
    max_running BIGINT NOT NULL,         -- the project's limit, here so that the indexes can use it
    top BIGINT,                          -- best open level; null with none, or while paused
    head BIGINT,
    lane BIGINT,
    worst BIGINT,
    oldest BIGINT,
    labelled BIGINT NOT NULL DEFAULT 0,  -- on the plain front: the queued jobs that ask for labels
    PRIMARY KEY (project, runs_on, key)
) $clustered;
INSERT INTO fronts
    SELECT project, '', '', running, served, coalesce(
        (SELECT value FROM limits WHERE scope = 'project_limits' AND name = old_fronts.project),
        (SELECT value FROM limits WHERE scope = 'max_per_project' AND name = ''),
        1000000000
    ), top, head, lane, worst, oldest, (
        SELECT coalesce(sum(size), 0) FROM lanes
        WHERE project = old_fronts.project AND runs_on > ''
    ) FROM old_fronts;
DROP TABLE old_fronts;
CREATE INDEX fronts_by_rank ON fronts (runs_on, key, top, running, served, head)
    WHERE top IS NOT NULL AND running < max_running;
CREATE INDEX fronts_by_worst ON fronts (runs_on, key, worst, oldest)
    WHERE top IS NOT NULL AND running < max_running;
CREATE INDEX fronts_by_oldest ON fronts (runs_on, key, oldest)
    WHERE top IS NOT NULL AND running < max_running;
CREATE INDEX fronts_with_labelled ON fronts (labelled) WHERE labelled > 0;

-- A restart that has been asked of a runner from another machine, and why the runner refused it.
ALTER TABLE runners ADD COLUMN restart_asked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runners ADD COLUMN restart_refusal TEXT;

-- Input that was stored with jobs or schedules, for as long as one of them uses it. Its bytes have
-- a table of their own, so that counting a use does not write them again.
CREATE TABLE stdin_uses (name $text PRIMARY KEY, uses BIGINT NOT NULL) $clustered;
CREATE TABLE stdin_data (name $text PRIMARY KEY, data $bytes NOT NULL);

-- JSON: an object of the values that made the job, and the value that an attempt left.
ALTER TABLE jobs ADD COLUMN params TEXT NOT NULL DEFAULT '';
ALTER TABLE attempts ADD COLUMN result TEXT;

ALTER TABLE projects ADD COLUMN by_memory BIGINT NOT NULL DEFAULT 0;

-- Who did what, and what runners found.
CREATE TABLE history (
    id $id,
    at DOUBLE PRECISION NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    targets BIGINT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX history_by_time ON history (at);
ALTER TABLE jobs ADD COLUMN cancelled_by TEXT;
ALTER TABLE events ADD COLUMN runner TEXT NOT NULL DEFAULT '';

-- A row for each schedule, as model/health.py describes it.
CREATE TABLE health (
    name TEXT PRIMARY KEY,
    active_since DOUBLE PRECISION,
    last_success_at DOUBLE PRECISION,
    longest_run DOUBLE PRECISION,
    failed_job BIGINT,
    failure TEXT,
    skipped_at DOUBLE PRECISION,
    needless INTEGER NOT NULL DEFAULT 0,
    late_at DOUBLE PRECISION,
    lateness TEXT,
    late_job BIGINT,
    told TEXT NOT NULL DEFAULT 'ok'
) $clustered;
CREATE INDEX health_by_deadline ON health (late_at);
CREATE INDEX health_untold ON health (late_at) WHERE told <> 'late';
CREATE INDEX health_failing ON health (name) WHERE failed_job IS NOT NULL;
INSERT INTO health (name, active_since, last_success_at, longest_run, failed_job, late_at, lateness)
    SELECT name, CASE paused WHEN 0 THEN next_due END,
        (SELECT max(finished_at) FROM jobs WHERE schedule = schedules.name AND stage = 'succeeded'),
        (SELECT max(finished_at - started_at) FROM jobs
         WHERE schedule = schedules.name AND stage = 'succeeded'),
        (SELECT CASE stage WHEN 'failed' THEN id END FROM jobs
         WHERE schedule = schedules.name AND stage IN ('failed', 'succeeded')
         ORDER BY finished_at DESC LIMIT 1),
        CASE paused WHEN 0 THEN next_due + 60 END, 'unfired'
    FROM schedules;
UPDATE health SET late_at = NULL, told = 'failing', failure = 'failed' WHERE failed_job IS NOT NULL;

-- Where alerts go, as store/query/alerts.py describes it, and each one's copies of those that wait.
CREATE TABLE channels (
    name TEXT PRIMARY KEY,
    send_at DOUBLE PRECISION,
    sender TEXT NOT NULL,
    sending TEXT NOT NULL,
    failures INTEGER NOT NULL,
    sent_at DOUBLE PRECISION NOT NULL,
    last_kind TEXT NOT NULL,
    gap DOUBLE PRECISION NOT NULL
) $clustered;
CREATE TABLE alerts (
    channel TEXT NOT NULL,
    id BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    schedule TEXT NOT NULL,
    runner TEXT NOT NULL,
    job BIGINT,
    attempt INTEGER NOT NULL,
    more BIGINT NOT NULL,
    PRIMARY KEY (channel, id)
) $clustered;
CREATE INDEX alerts_of_dead_letters ON alerts (channel, id) WHERE schedule = '' AND kind = 'failed';
ALTER TABLE runners ADD COLUMN channels TEXT NOT NULL DEFAULT '[]';  -- JSON: their names

-- The hooks and addresses whose latest use failed.
CREATE TABLE faults (
    name TEXT NOT NULL,
    runner TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    problem TEXT NOT NULL,
    PRIMARY KEY (name, runner)
) $clustered;

CREATE TABLE lost_runners (
    name TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    found_at DOUBLE PRECISION NOT NULL,
    is_back INTEGER NOT NULL DEFAULT 0
) $clustered;

-- Jobs that were submitted together, or were given the same `group`. Counts are kept, not counted.
CREATE TABLE job_groups (
    id $id,
    name $text NOT NULL UNIQUE,
    project $text NOT NULL,                   -- of its first job
    first_job BIGINT NOT NULL,                -- its jobs' ids lie between these two
    last_job BIGINT NOT NULL,
    max_running BIGINT,
    open INTEGER NOT NULL DEFAULT 1,          -- 0 while it is at that limit
    max_failures BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,
    told TEXT,                                -- the stage that its dependants know; null with none
    spoiled_up_to BIGINT NOT NULL DEFAULT 0,  -- for dependants up to this id it cannot succeed
    running BIGINT NOT NULL DEFAULT 0,
    queued BIGINT NOT NULL DEFAULT 0,
    needs BIGINT NOT NULL DEFAULT 0,
    held BIGINT NOT NULL DEFAULT 0,
    backoff BIGINT NOT NULL DEFAULT 0,
    scheduled BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    succeeded BIGINT NOT NULL DEFAULT 0,
    runs BIGINT NOT NULL DEFAULT 0,           -- its attempts that succeeded, and the time they took
    total_run DOUBLE PRECISION NOT NULL DEFAULT 0,
    head BIGINT,                              -- while none runs, its first job in line,
    head_stage $text,                         -- and that job's stage and sort key
    head_key DOUBLE PRECISION
);
CREATE INDEX job_groups_in_line ON job_groups (head_stage, head_key, head) WHERE running = 0;
CREATE INDEX job_groups_halted ON job_groups (name) WHERE failures >= max_failures;
CREATE INDEX job_groups_full ON job_groups (name) WHERE open = 0;
CREATE INDEX job_groups_needed ON job_groups (name) WHERE told IS NOT NULL;

-- The submissions that have yet to add all their jobs to a group. One whose draft has gone never will.
CREATE TABLE group_loads (
    group_name $text NOT NULL,
    draft BIGINT NOT NULL,
    PRIMARY KEY (group_name, draft)
) $clustered;
CREATE INDEX group_loads_by_draft ON group_loads (draft);

-- A job's `limited_group` is its group's name if that had a limit when the job was last queued.
ALTER TABLE jobs ADD COLUMN group_name $text NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN limited_group $text NOT NULL DEFAULT '';
ALTER TABLE lanes ADD COLUMN limited_group $text NOT NULL DEFAULT '';
CREATE INDEX lanes_by_group ON lanes (limited_group) WHERE limited_group <> '';

-- A group's queued jobs, by all that decides whether they are blocked.
CREATE TABLE group_backlogs (
    group_name $text NOT NULL,
    project $text NOT NULL,
    runs_on $text NOT NULL,
    key $text NOT NULL,
    limited_group $text NOT NULL,
    shape $text NOT NULL DEFAULT '',
    size BIGINT NOT NULL,
    PRIMARY KEY (group_name, project, runs_on, key, limited_group, shape)
) $clustered;

-- Each submission that had `--max-failures` becomes a group.
INSERT INTO job_groups (id, name, project, first_job, last_job, max_failures, failures,
        running, queued, needs, held, backoff, scheduled, failed, cancelled, succeeded)
    SELECT s.id, CAST(min(jobs.id) AS TEXT), min(project), min(jobs.id), max(jobs.id),
        s.max_failures, s.failures,
        count(CASE stage WHEN 'running' THEN 1 END), count(CASE stage WHEN 'queued' THEN 1 END),
        count(CASE stage WHEN 'needs' THEN 1 END), count(CASE stage WHEN 'held' THEN 1 END),
        count(CASE stage WHEN 'backoff' THEN 1 END), count(CASE stage WHEN 'scheduled' THEN 1 END),
        count(CASE stage WHEN 'failed' THEN 1 END), count(CASE stage WHEN 'cancelled' THEN 1 END),
        count(CASE stage WHEN 'succeeded' THEN 1 END)
    FROM submissions s JOIN jobs ON submission = s.id GROUP BY s.id, s.max_failures, s.failures;
UPDATE jobs SET submission = NULL,
    group_name = coalesce((SELECT name FROM job_groups WHERE job_groups.id = jobs.submission), '')
    WHERE submission IS NOT NULL;
DROP TABLE submissions;
DROP INDEX jobs_by_submission;
CREATE INDEX jobs_by_group ON jobs (group_name, stage, sort_key, id) WHERE group_name <> '';
-- Its first column is always empty, and makes SQLite prefer it to `jobs_by_stage`.
CREATE INDEX jobs_in_no_group ON jobs (group_name, stage, sort_key, id) WHERE group_name = '';
UPDATE job_groups SET (head_stage, head_key, head) = (
    SELECT stage, sort_key, id FROM jobs WHERE group_name = job_groups.name AND group_name <> ''
    ORDER BY CASE stage WHEN 'queued' THEN 1 WHEN 'needs' THEN 2 WHEN 'held' THEN 3
        WHEN 'backoff' THEN 4 WHEN 'scheduled' THEN 4 ELSE 5 END, sort_key, id LIMIT 1);
INSERT INTO group_backlogs (group_name, project, runs_on, key, limited_group, size)
    SELECT group_name, project, runs_on, key, '', count(*) FROM jobs
    WHERE group_name <> '' AND stage = 'queued' GROUP BY 1, 2, 3, 4;

-- From here on, a named job's `submission` is the first id of those that were submitted with it.
CREATE INDEX jobs_by_name ON jobs (name, project, id) WHERE name <> '';

-- What `last` stands for, if that is several jobs, and their group if they all have the same.
CREATE TABLE last_submission (jobs TEXT NOT NULL, group_name $text NOT NULL);

-- A digest of a schedule as its source wrote it, by which `schedule apply` knows that it is the same.
ALTER TABLE schedules ADD COLUMN digest TEXT;

-- Each boot of a machine that a runner has seen. A row is never deleted, since its machine may still
-- be up. `unfired` is JSON: the names of the `@reboot` schedules that no runner there has taken yet.
CREATE TABLE boots (id $text PRIMARY KEY, unfired TEXT NOT NULL) $clustered;

-- How the last run of each target went. It outlasts the job, so that a later one can be up to date.
CREATE TABLE last_runs (
    target $text PRIMARY KEY,
    job BIGINT NOT NULL,
    used_at DOUBLE PRECISION NOT NULL,
    doubt TEXT,       -- why no job is up to date with it
    fingerprint TEXT, -- JSON: of the last success that was trusted
    run_time DOUBLE PRECISION,
    peak_memory BIGINT,
    last_line TEXT,
    result TEXT
);
CREATE INDEX last_runs_by_use ON last_runs (used_at);

-- For jobs with inputs or outputs: the run that each was up to date with, or else why it ran.
CREATE TABLE verdicts (
    job $id,
    retried INTEGER NOT NULL DEFAULT 0,
    why_ran TEXT,
    doubt TEXT,
    kept_from BIGINT,
    run_time DOUBLE PRECISION,
    peak_memory BIGINT,
    last_line TEXT,
    result TEXT
);

-- A shape is what a job needs of a runner, as JSON. Jobs of different shapes are in different lanes.
ALTER TABLE jobs ADD COLUMN shape $text NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN cards TEXT;                   -- the GPUs that it was last given
ALTER TABLE jobs ADD COLUMN time_limit DOUBLE PRECISION;  -- its `timeout`, for backfill to search by
ALTER TABLE jobs ADD COLUMN submitter BIGINT;             -- the job that submitted it
CREATE INDEX jobs_by_submitter ON jobs (submitter, stage, id) WHERE submitter IS NOT NULL;
ALTER TABLE state ADD COLUMN shaped BIGINT NOT NULL DEFAULT 0;  -- jobs with one, queued or running

ALTER TABLE lanes ADD COLUMN shape $text NOT NULL DEFAULT '';
ALTER TABLE lanes ADD COLUMN cpus DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE lanes ADD COLUMN memory DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE lanes ADD COLUMN gpus DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE lanes ADD COLUMN resources $text NOT NULL DEFAULT '';
DROP INDEX lanes_by_name;
CREATE UNIQUE INDEX lanes_by_name ON lanes (project, runs_on, level, key, limited_group, shape);
CREATE INDEX lanes_by_shape ON lanes (shape) WHERE shape <> '';
CREATE INDEX lanes_by_resources ON lanes (resources) WHERE resources <> '';

ALTER TABLE runners ADD COLUMN capacity TEXT NOT NULL DEFAULT '[0,0,[],{}]';
ALTER TABLE runners ADD COLUMN foreign_gpus TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runners ADD COLUMN low_memory INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runners ADD COLUMN reserved_job BIGINT;
ALTER TABLE runners ADD COLUMN reserved_level BIGINT;

-- For retention. The stage is written so that no other index can serve the query that matches this.
CREATE INDEX jobs_failed_runs ON jobs (schedule, finished_at)
    WHERE schedule IS NOT NULL AND stage || '' = 'failed';

CREATE INDEX lanes_with_gpus ON lanes (gpus) WHERE gpus > 0;
CREATE INDEX jobs_with_shapes ON jobs (stage, id) WHERE shape <> '';

-- For a cluster. See store/dispatch/follower.py.
ALTER TABLE state ADD COLUMN offering INTEGER NOT NULL DEFAULT 0;  -- 1 while there may be offers
ALTER TABLE runners ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;    -- which its messages must name
-- Whether the leader is to claim jobs for it: 1 or 0, or -1 if it has posted nothing.
ALTER TABLE runners ADD COLUMN claiming INTEGER NOT NULL DEFAULT -1;

-- A runner that is paused stays, and takes no work.
ALTER TABLE runners ADD COLUMN paused INTEGER NOT NULL DEFAULT 0;

-- What `migrate` did: in the old store, the database that it was copied to, and in the new one,
-- the runner to which its schedules were tied.
ALTER TABLE state ADD COLUMN migrated_to TEXT;
ALTER TABLE state ADD COLUMN migrated_from TEXT;
