"""Jobs that copy sessions to cold storage, and bring them back."""
