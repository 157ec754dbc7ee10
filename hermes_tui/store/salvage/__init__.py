"""Reading a damaged store page by page, and writing a sound one from what is left."""
