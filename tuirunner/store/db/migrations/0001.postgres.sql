-- A sequence gives ids to callers' own transactions, which must not take the writers' lock.
CREATE SEQUENCE job_ids;

-- Jobs that a caller's transaction has committed and that no writer has admitted yet.
CREATE TABLE inbox (id BIGINT PRIMARY KEY, spec TEXT NOT NULL);

-- Output, so that any machine can read it. The chunk at position -1 says where it was cut.
CREATE TABLE log_chunks (
    job BIGINT NOT NULL,
    attempt INTEGER NOT NULL,
    position BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (job, attempt, position)
);

-- Dead rows gather at the ends of the indexes that claims read, so by default a large queue would
-- go too long between vacuums.
ALTER TABLE jobs SET (autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE line SET (autovacuum_vacuum_scale_factor = 0.02);
