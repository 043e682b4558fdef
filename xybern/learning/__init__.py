"""Drafting a Charter from past calls. It uses no database and no network."""
