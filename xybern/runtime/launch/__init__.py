"""These modules start an unmodified program so that it is connected before its first line runs."""

ATTACHED = "xybern is attached"  # An interpreter answers the launcher's probe with this.
