"""A Hermes home: where it is, its config.yaml, and the files around its store."""
