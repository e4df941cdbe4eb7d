-- The runner that takes the writers' lock on behalf of the others. It has one row, or none.
CREATE TABLE leader (
    one INTEGER PRIMARY KEY DEFAULT 1,
    token TEXT NOT NULL,
    distance DOUBLE PRECISION NOT NULL,  -- its round trip to the database
    led_at DOUBLE PRECISION NOT NULL,
    passes_over INTEGER NOT NULL DEFAULT 0  -- 1 while its offers go ahead of lower priorities
);

-- Queued jobs that a runner may start in the place of one of the same lane that has succeeded.
CREATE TABLE offers (
    job BIGINT PRIMARY KEY,
    lane TEXT COLLATE "C" NOT NULL,
    level BIGINT NOT NULL,
    runner TEXT,  -- this and what follows are set when it is taken
    slot INTEGER,
    taken_at DOUBLE PRECISION
);
CREATE INDEX offers_open ON offers (lane, job) WHERE runner IS NULL;
CREATE INDEX offers_taken ON offers (job) WHERE runner IS NOT NULL;

-- What runners have posted for the leader, and what it has left for them, as JSON.
CREATE TABLE reports (
    id BIGSERIAL PRIMARY KEY,
    runner TEXT NOT NULL,
    token TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE replies (
    id BIGSERIAL PRIMARY KEY,
    token TEXT NOT NULL,
    runner TEXT NOT NULL,
    expires_at DOUBLE PRECISION,  -- of one with claims, which are then given back
    body TEXT NOT NULL
);
CREATE INDEX replies_by_token ON replies (token);
CREATE INDEX replies_by_expiry ON replies (expires_at) WHERE expires_at IS NOT NULL;

-- Writes that far clients ask the leader to make, and its answers, as JSON.
CREATE TABLE errands (
    id BIGSERIAL PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    body TEXT NOT NULL,
    answer TEXT
);
CREATE INDEX errands_by_time ON errands (at);
