"""SQLite itself: connections, errors, other processes, VACUUM and raw rows."""
