"""Look a store over for every kind of ill health."""
