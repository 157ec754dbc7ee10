"""Jobs that act on undo files."""
