-- A second Charter can judge live traffic beside the one in force.

ALTER TABLE workspaces ADD COLUMN shadow TEXT;
ALTER TABLE workspaces ADD COLUMN shadow_since TEXT NOT NULL DEFAULT '';    -- Later records were made beside it.
