"""These modules give any value its JSON form, and mask the credentials in arguments and results."""
