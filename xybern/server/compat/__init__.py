"""The routes of the unrelated PyPI package `xybern`, translated onto the workspace's own calls."""

from xybern.server.compat import agent_routes, decision_routes, escalation_routes, session_routes

ENDPOINTS = (
    *agent_routes.ENDPOINTS,
    *decision_routes.ENDPOINTS,
    *escalation_routes.ENDPOINTS,
    *session_routes.ENDPOINTS,
)
