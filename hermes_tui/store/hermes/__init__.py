"""What we know of Hermes's format, release by release."""
