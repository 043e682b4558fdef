-- Notifications, sign-in by OpenID Connect, and the PyPI client's runtime sessions.

CREATE TABLE destinations (             -- where news of escalations is sent
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    address BLOB NOT NULL,              -- its URL and secret, encrypted with a key that is not in the database
    added BIGINT NOT NULL,
    gone INTEGER NOT NULL,              -- it answered 410, and gets nothing more
    delivered BIGINT,
    failed BIGINT,
    failure TEXT,
    PRIMARY KEY (workspace, id)
);

CREATE TABLE notices (                  -- messages still to be sent. Their text is made from the ledger each time.
    workspace INTEGER NOT NULL,
    destination TEXT NOT NULL,
    escalation TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    due BIGINT NOT NULL,
    PRIMARY KEY (workspace, destination, escalation)
);
CREATE INDEX notices_by_due ON notices (due);

-- An account with an empty password is named by an e-mail address, and is bound to these at its first sign-in.
ALTER TABLE people ADD COLUMN issuer TEXT;
ALTER TABLE people ADD COLUMN subject TEXT;
CREATE UNIQUE INDEX people_by_identity ON people (issuer, subject);

CREATE TABLE runtime_sessions (
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,
    sender TEXT NOT NULL,
    agent TEXT,
    max_actions BIGINT,
    expires BIGINT NOT NULL,
    PRIMARY KEY (workspace, id)
);
