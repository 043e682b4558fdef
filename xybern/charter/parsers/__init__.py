"""These modules read a text as an address, links or SQL. Whatever cannot be read for sure is unknown."""
