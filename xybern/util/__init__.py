"""These small helpers know nothing of authorisation."""
