"""Telling people of escalations, by Standard Webhooks and in Slack."""
