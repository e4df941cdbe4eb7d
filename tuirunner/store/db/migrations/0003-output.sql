-- Input that was stored with jobs or schedules, for as long as one of them uses it. Its bytes have
-- a table of their own, so that counting a use does not write them again.
CREATE TABLE inputs (name $text PRIMARY KEY, uses BIGINT NOT NULL) $clustered;
CREATE TABLE input_data (name $text PRIMARY KEY, data $bytes NOT NULL);
