"""The one owner of Hermes's format: what each release has, and what a given store has."""
