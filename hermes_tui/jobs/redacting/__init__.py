"""The job that takes a text out of a home, or one message out of its conversation."""
