"""One function for each cause of a large home."""
