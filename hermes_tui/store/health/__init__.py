"""What can be wrong with a store, and the repairs that touch no message."""
