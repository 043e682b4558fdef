"""What a text means as an address, a shell line or SQL. Whatever cannot be read for sure comes back as unknown."""
