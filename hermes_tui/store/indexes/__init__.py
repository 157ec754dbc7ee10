"""The two full-text indexes."""
