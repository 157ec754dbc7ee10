"""A synthetic Hermes home to look around in. Every word of it is made up."""
