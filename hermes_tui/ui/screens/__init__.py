"""The full screens: one for each tab, and one for a session."""
