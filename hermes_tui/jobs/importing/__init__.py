"""Import: add what the store lacks from other files."""
