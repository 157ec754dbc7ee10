"""Deleting whole sessions, and putting them back."""
