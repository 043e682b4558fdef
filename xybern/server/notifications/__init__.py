"""These modules tell people of escalations, by Standard Webhooks and in Slack."""
