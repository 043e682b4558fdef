"""Shared state: agents, the Charter in force, budgets, escalations and the ledger, and the store that holds them."""
