-- Groups of approvers, standing approvals, and links that reset a password.

ALTER TABLE escalations ADD COLUMN requirement TEXT NOT NULL DEFAULT '';  -- This is JSON, or empty if it names no group.
ALTER TABLE escalations ADD COLUMN kind TEXT;       -- The inbox groups by this: agent, action, target and rule, as JSON.
ALTER TABLE escalations ADD COLUMN requester TEXT;
ALTER TABLE escalations ADD COLUMN opener TEXT;     -- This is the session that opened it, with its key's namespace.
ALTER TABLE escalations ADD COLUMN scope BLOB;      -- A standing approval would cover the calls with this keyed digest.
ALTER TABLE escalations ADD COLUMN paths TEXT;      -- These arguments are in that digest.
ALTER TABLE escalations ADD COLUMN standing TEXT;   -- This standing approval answered it.
CREATE INDEX escalations_by_scope ON escalations (workspace, scope, status);
CREATE INDEX answers_by_time ON answers (workspace, at);

CREATE TABLE standing_approvals (
    workspace INTEGER NOT NULL,
    id TEXT NOT NULL,
    scope BLOB NOT NULL,
    opener TEXT NOT NULL,               -- It covers this session alone, or every session if this is empty.
    session TEXT,
    escalation TEXT NOT NULL,           -- It was given for this call, whose record holds what is shown.
    person TEXT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL,            -- Withdrawal sets this to 0, which no server's clock is behind.
    uses BIGINT NOT NULL,
    PRIMARY KEY (workspace, id)
);
CREATE INDEX standing_by_scope ON standing_approvals (workspace, scope, expires);
CREATE INDEX standing_by_session ON standing_approvals (workspace, session);
CREATE INDEX standing_by_escalation ON standing_approvals (workspace, escalation);

CREATE TABLE group_members (
    workspace INTEGER NOT NULL,
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    source TEXT NOT NULL,               -- An 'admin' gave it, or the identity provider's 'claim' did.
    PRIMARY KEY (workspace, person, name, source)
);

CREATE TABLE password_resets (
    digest TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    person TEXT NOT NULL,
    author TEXT NOT NULL,
    expires BIGINT NOT NULL
);
