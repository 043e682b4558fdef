"""These modules decide requests on a scratch workspace: a Charter's tests, past calls and observed calls."""
