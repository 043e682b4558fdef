"""These modules run SQL on SQLite or PostgreSQL, and migrate the database."""
