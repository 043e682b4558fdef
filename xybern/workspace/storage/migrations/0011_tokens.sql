-- The tokens that agents' model calls have lately used.

CREATE TABLE token_uses (
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,                   -- it sorts by time
    agent TEXT NOT NULL,                -- as names are compared
    model TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX token_uses_by_agent ON token_uses (workspace, agent, id);
