-- Who may reach a server. Every secret here is stored as its SHA-256, and passwords as argon2 hashes.

ALTER TABLE workspaces ADD COLUMN edge INTEGER NOT NULL DEFAULT 1;  -- whether processes may match for themselves
ALTER TABLE ledger ADD COLUMN sender TEXT;                          -- copied from the envelope

CREATE TABLE api_keys (
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    name TEXT,
    agents BLOB NOT NULL,               -- a JSON list of globs
    person TEXT,
    created BIGINT NOT NULL,
    expires BIGINT,
    revoked INTEGER NOT NULL,
    PRIMARY KEY (workspace, id)
);

CREATE TABLE people (                   -- one account serves for every workspace that its person has joined
    name TEXT PRIMARY KEY,
    password TEXT NOT NULL
);

CREATE TABLE members (
    workspace INTEGER NOT NULL,
    person TEXT NOT NULL,
    role TEXT NOT NULL,
    joined BIGINT NOT NULL,
    PRIMARY KEY (workspace, person)
);

CREATE TABLE invitations (
    digest TEXT PRIMARY KEY,
    workspace INTEGER NOT NULL,
    role TEXT NOT NULL,
    author TEXT NOT NULL,
    expires BIGINT NOT NULL
);

CREATE TABLE sign_ins (                 -- browsers' sessions
    digest TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    workspace TEXT,                     -- the one that its person chose to look at
    expires BIGINT NOT NULL
);

CREATE TABLE devices (                  -- logins in progress
    digest TEXT PRIMARY KEY,
    code TEXT NOT NULL UNIQUE,
    host TEXT NOT NULL,
    address TEXT NOT NULL,
    role TEXT NOT NULL,
    expires BIGINT NOT NULL,
    status TEXT NOT NULL,
    person TEXT,
    workspace TEXT
);
