"""Taking a text, or the text of one message, out of the store and out of our files."""
