"""Jobs on the files around the store."""
