"""These modules attach adapters and hold what they share. Adapters import them through `xybern.adapters.toolkit`."""
