"""The rule engine: a Charter and an action in, a verdict out. It uses no database and no network."""

from xybern.charter.engine import Charter
from xybern.charter.entries import CharterTest, Step

__all__ = ["Charter", "CharterTest", "Step"]
