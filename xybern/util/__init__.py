"""Small helpers that know nothing of authorisation."""
