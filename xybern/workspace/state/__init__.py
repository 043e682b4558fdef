"""These modules hold what decisions read and change: stops, budgets, history, pins and escalations."""
