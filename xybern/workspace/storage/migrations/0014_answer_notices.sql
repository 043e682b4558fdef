-- An escalation's answer is announced too, so the event joins the key of a queued message.

CREATE TABLE notices_by_event (
    workspace INTEGER NOT NULL,
    destination TEXT NOT NULL,
    escalation TEXT NOT NULL,
    event TEXT NOT NULL,                -- opened or answered
    attempts INTEGER NOT NULL,
    due BIGINT NOT NULL,
    PRIMARY KEY (workspace, destination, escalation, event)
);
INSERT INTO notices_by_event SELECT workspace, destination, escalation, 'opened', attempts, due FROM notices;
DROP TABLE notices;
ALTER TABLE notices_by_event RENAME TO notices;
CREATE INDEX notices_by_due ON notices (due);
