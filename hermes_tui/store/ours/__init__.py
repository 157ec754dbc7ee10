"""The files that hermes-tui keeps beside a store: undo files and cold storage."""
