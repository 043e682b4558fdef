-- One dialect for SQLite and PostgreSQL. Times are microseconds since the epoch.

CREATE TABLE workspaces (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL UNIQUE,        -- names its ledger in checkpoints, and its signing key
    mode TEXT NOT NULL,
    revision BIGINT NOT NULL            -- rises whenever the mode, the Charter or a stop changes
);

CREATE TABLE charters (
    workspace INTEGER NOT NULL,
    version INTEGER NOT NULL,
    text TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    applied BIGINT NOT NULL,
    author TEXT NOT NULL,
    note TEXT,
    PRIMARY KEY (workspace, version)
);

CREATE TABLE agents (
    workspace INTEGER NOT NULL,
    key TEXT NOT NULL,                  -- the name as it is compared
    name TEXT NOT NULL,
    framework TEXT NOT NULL,
    first_seen BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    PRIMARY KEY (workspace, key)
);

CREATE TABLE tools (
    workspace INTEGER NOT NULL,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    definition BLOB NOT NULL,
    PRIMARY KEY (workspace, agent, name)
);

CREATE TABLE pins (                     -- the trusted definitions of tools behind the MCP proxy
    workspace INTEGER NOT NULL,
    agent TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    digest TEXT NOT NULL,
    definition BLOB NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent, server, tool, digest)
);

CREATE TABLE credentials (
    workspace INTEGER NOT NULL,
    agent TEXT NOT NULL,
    public_key BLOB NOT NULL,
    credential TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, public_key)
);

CREATE TABLE stops (                    -- killed sessions and revoked agents
    workspace INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    reason TEXT NOT NULL,
    reach TEXT NOT NULL,                -- the keys that it holds for; empty for all
    PRIMARY KEY (workspace, kind, name, reach)
);

CREATE TABLE processes (
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,
    seen BIGINT NOT NULL,
    report BLOB NOT NULL,
    PRIMARY KEY (workspace, id)
);

CREATE TABLE spends (                   -- running totals of budgets and grants, as decimal text
    workspace INTEGER NOT NULL,
    counter TEXT NOT NULL,
    at BIGINT NOT NULL,
    total_before TEXT NOT NULL,
    total_after TEXT NOT NULL,
    PRIMARY KEY (workspace, counter, at)
);

CREATE TABLE marks (                    -- what rules on history read
    workspace INTEGER NOT NULL,
    scope TEXT NOT NULL,
    mark TEXT NOT NULL,
    PRIMARY KEY (workspace, scope, mark)
);

CREATE TABLE escalations (
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,
    fingerprint BLOB NOT NULL,          -- keyed, so it gives no way to guess a masked argument
    status TEXT NOT NULL,
    decision TEXT NOT NULL,             -- the record that opened it, which holds what is shown
    approvers INTEGER NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX escalations_by_call ON escalations (workspace, fingerprint, status);
CREATE INDEX escalations_by_status ON escalations (workspace, status, expires);

CREATE TABLE askers (                   -- the sessions that opened or joined an escalation
    workspace INTEGER NOT NULL,
    escalation TEXT NOT NULL,
    session TEXT NOT NULL,
    reach TEXT NOT NULL,
    PRIMARY KEY (workspace, escalation, session, reach)
);

CREATE TABLE answers (
    workspace INTEGER NOT NULL,
    escalation TEXT NOT NULL,
    person TEXT NOT NULL,
    approved INTEGER NOT NULL,
    reason TEXT,
    at BIGINT NOT NULL,
    PRIMARY KEY (workspace, escalation, person)
);

CREATE TABLE ledger (
    workspace INTEGER NOT NULL,
    position BIGINT NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,                 -- from here to `session`: copies from the envelope, to search by
    agent TEXT,
    action TEXT,
    verdict TEXT,
    chain TEXT,
    session TEXT,
    outcome TEXT,                       -- these two also change when a later outcome record arrives
    result_filtered INTEGER NOT NULL,
    leaf BLOB NOT NULL,
    envelope BLOB NOT NULL,
    content BLOB,
    PRIMARY KEY (workspace, position)
);
CREATE UNIQUE INDEX ledger_by_id ON ledger (workspace, id);
CREATE INDEX ledger_by_chain ON ledger (workspace, chain, id);
CREATE INDEX ledger_by_caller ON ledger (workspace, agent, action, verdict, id);
CREATE INDEX ledger_by_session ON ledger (workspace, session, id);

CREATE TABLE nodes (                    -- the upper levels of the Merkle tree
    workspace INTEGER NOT NULL,
    height INTEGER NOT NULL,
    position BIGINT NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (workspace, height, position)
);

CREATE TABLE heads (
    workspace INTEGER PRIMARY KEY,
    size BIGINT NOT NULL,
    frontier BLOB NOT NULL,
    checkpoint TEXT NOT NULL
);
