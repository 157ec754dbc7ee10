"""Hermes's tables: sessions, messages, how sessions belong together, and which are in use."""
