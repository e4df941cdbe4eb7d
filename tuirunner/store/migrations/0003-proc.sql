-- JSON: the submitter's umask, nice value and resource limits. Empty where they were not stored.
ALTER TABLE environments ADD COLUMN attributes TEXT NOT NULL DEFAULT '';

-- The bytes in its log when it ended, by which a log that is gone is told from an empty one.
ALTER TABLE attempts ADD COLUMN log_size BIGINT;
