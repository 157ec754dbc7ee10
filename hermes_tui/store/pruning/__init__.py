"""Storing a prune in place."""
