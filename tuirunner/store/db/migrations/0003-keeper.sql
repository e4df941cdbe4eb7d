-- A restart that has been asked of a runner from another machine, and why the runner refused it.
ALTER TABLE runners ADD COLUMN restart_asked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runners ADD COLUMN restart_refusal TEXT;
