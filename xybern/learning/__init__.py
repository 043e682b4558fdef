"""Drafting a Charter from past calls. It uses no database and no network."""

from xybern.learning.draft import learn

__all__ = ["learn"]
