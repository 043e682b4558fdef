-- What lets the dashboard answer without reading the whole ledger.

CREATE TABLE tallies (                  -- decisions counted as they are appended, by the hour and by the day
    workspace INTEGER NOT NULL,
    span INTEGER NOT NULL,              -- seconds, as `start` is
    start BIGINT NOT NULL,
    verdict TEXT NOT NULL,
    enforced INTEGER NOT NULL,
    rule TEXT NOT NULL,
    agent TEXT NOT NULL,                -- this and `action` are empty for allowed tool calls, which keeps rows few
    action TEXT NOT NULL,
    target TEXT NOT NULL,               -- empty except for hand-offs
    decisions BIGINT NOT NULL,
    PRIMARY KEY (workspace, span, start, verdict, enforced, rule, agent, action, target)
);

CREATE INDEX ledger_by_objection ON ledger (workspace, verdict, id) WHERE verdict <> 'allow';
