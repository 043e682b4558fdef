-- What the approver is shown beside the arguments, as JSON. It is erased with them.

ALTER TABLE escalations ADD COLUMN context BLOB;

CREATE INDEX escalations_by_decision ON escalations (workspace, decision);
