"""The prune, as pure functions on messages. No model is called and no store is touched."""
