"""These routes serve the unrelated PyPI package `xybern`, by translating its requests into our own."""

from xybern.server.compat import agent_routes, decision_routes, escalation_routes, session_routes

ENDPOINTS = (
    *agent_routes.ENDPOINTS,
    *decision_routes.ENDPOINTS,
    *escalation_routes.ENDPOINTS,
    *session_routes.ENDPOINTS,
)
