"""Jobs that make the file smaller and keep every conversation."""
