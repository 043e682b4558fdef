-- An agent's key reads only what was sent with it. An embedded workspace's records have no sender, and stay out of this.
-- SQLite uses it only where a query repeats the condition, so it draws no search away from a chain or a session.
CREATE INDEX ledger_by_sender ON ledger (workspace, sender, id, verdict, agent, action) WHERE sender <> '';
