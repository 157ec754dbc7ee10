"""Moving images, reasoning and system prompts out to cold storage, and back."""
