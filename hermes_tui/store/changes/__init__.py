"""The parts that every change to the store is built from."""
