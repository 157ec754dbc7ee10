"""What the model is sent: each call of a conversation, the prune, and the replay of the two."""
