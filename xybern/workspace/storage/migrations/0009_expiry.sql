-- Pruning state that has expired, and ending a session at a cost that does not grow.

ALTER TABLE spends ADD COLUMN expires BIGINT;   -- NULL without a window
ALTER TABLE spends ADD COLUMN clock BIGINT;     -- the store's own time, noted only while `at` is in the future
CREATE INDEX spends_by_expiry ON spends (workspace, expires) WHERE expires IS NOT NULL;

ALTER TABLE marks ADD COLUMN at BIGINT NOT NULL DEFAULT 0;              -- when it was last left

ALTER TABLE stops ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;        -- that it came with
ALTER TABLE stops ADD COLUMN at BIGINT;
CREATE INDEX stops_by_revision ON stops (workspace, kind, revision);
ALTER TABLE workspaces ADD COLUMN lifted BIGINT NOT NULL DEFAULT 0;     -- the last revision that removed a stop

CREATE INDEX askers_by_session ON askers (workspace, session);

CREATE TABLE sweeps (                   -- how far the daily search for abandoned state has got
    workspace INTEGER PRIMARY KEY,
    due BIGINT NOT NULL,
    stage INTEGER NOT NULL,
    bookmark TEXT NOT NULL
);
