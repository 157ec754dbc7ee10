"""Which rows are the same message, which of them can go, and removing those."""
