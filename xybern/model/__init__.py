"""Values that every other room shares."""
