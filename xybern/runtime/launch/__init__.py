"""Starting an unmodified program so that it is connected before its first line runs."""

ATTACHED = "xybern is attached"  # how an interpreter answers the launcher's probe
