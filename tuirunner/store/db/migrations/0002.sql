-- What one job means for a great many others is done in steps. These hold what is left to do.

-- Jobs that have ended or come back, and have dependants that do not know it yet.
CREATE TABLE untold (
    parent $id,
    status INTEGER NOT NULL,            -- what its `needs` edges are to get
    reached BIGINT NOT NULL DEFAULT 0   -- the last dependant that has been told
);
INSERT INTO untold (parent, status)
    SELECT parent, max(status) FROM dependencies
    WHERE parent IN (SELECT parent FROM dependencies JOIN unsettled USING (job))
    GROUP BY parent;
DROP TABLE unsettled;

-- Keys with jobs that `job` has superseded and that are not cancelled yet. None of them may start.
CREATE TABLE superseding (key $text PRIMARY KEY, job BIGINT NOT NULL) $clustered;

-- For sorting. Jobs in line are in order of priority already, and most others are in neither index.
CREATE INDEX jobs_by_priority ON jobs ((-priority), id)
    WHERE priority <> 0 AND stage NOT IN ('running', 'queued', 'needs', 'held');
CREATE INDEX jobs_by_run_time ON jobs ((started_at - finished_at), id)
    WHERE started_at - finished_at <= -1;

-- Those of projects that have no job left, so that the total never falls.
ALTER TABLE state ADD COLUMN forgotten_attempts BIGINT NOT NULL DEFAULT 0;
