"""Choose the thresholds of the prune, by replaying the user's own conversations."""
