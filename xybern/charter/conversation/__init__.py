"""What the person has said and what tools have returned. It stays in this process, and rules read it."""
