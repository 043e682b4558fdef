-- Revoking an agent finds its holds and standing approvals without reading anyone else's.
-- These are the names in the held call, as names are compared. A row that was stored earlier has no `agent`.
ALTER TABLE escalations ADD COLUMN agent TEXT;
ALTER TABLE escalations ADD COLUMN on_behalf_of TEXT;
ALTER TABLE escalations ADD COLUMN target TEXT;
CREATE INDEX escalations_by_agent ON escalations (workspace, agent, status, expires);
CREATE INDEX escalations_by_on_behalf_of ON escalations (workspace, on_behalf_of, status, expires)
    WHERE on_behalf_of IS NOT NULL;
CREATE INDEX escalations_by_target ON escalations (workspace, target, status, expires) WHERE target IS NOT NULL;

ALTER TABLE standing_approvals ADD COLUMN agent TEXT;
ALTER TABLE standing_approvals ADD COLUMN on_behalf_of TEXT;
ALTER TABLE standing_approvals ADD COLUMN target TEXT;
CREATE INDEX standing_approvals_by_agent ON standing_approvals (workspace, agent, expires);
CREATE INDEX standing_approvals_by_on_behalf_of ON standing_approvals (workspace, on_behalf_of, expires)
    WHERE on_behalf_of IS NOT NULL;
CREATE INDEX standing_approvals_by_target ON standing_approvals (workspace, target, expires) WHERE target IS NOT NULL;
