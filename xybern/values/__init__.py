"""What a tool is given and what it returns: the JSON form of any value, and the masking of its credentials."""
