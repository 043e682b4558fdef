"""The routes of the unrelated PyPI package `xybern`, translated onto the workspace's own calls."""

from xybern.server.compat.routes import ENDPOINTS

__all__ = ["ENDPOINTS"]
