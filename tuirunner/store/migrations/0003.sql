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
