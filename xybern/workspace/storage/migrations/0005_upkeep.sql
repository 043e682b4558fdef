-- Running a ledger for years.

CREATE TABLE retention (
    workspace INTEGER PRIMARY KEY,
    period BIGINT,                      -- for which arguments and prompts are kept; NULL for ever
    due BIGINT NOT NULL,                -- when to look next
    swept_id TEXT NOT NULL,             -- decisions up to this id have been erased,
    swept_size BIGINT NOT NULL          -- except any that arrived from this position on
);

CREATE TABLE retired_keys (             -- agents' keys that sign nothing more
    workspace INTEGER NOT NULL,
    public_key TEXT NOT NULL,           -- in base64url
    PRIMARY KEY (workspace, public_key)
);
