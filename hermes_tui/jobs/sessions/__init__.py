"""Jobs that act on chosen sessions."""
