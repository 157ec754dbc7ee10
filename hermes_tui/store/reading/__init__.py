"""Reading for people: rows, conversations and search."""
