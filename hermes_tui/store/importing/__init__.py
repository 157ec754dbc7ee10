"""Read sessions from other files, find what the store lacks of them, and add that."""
