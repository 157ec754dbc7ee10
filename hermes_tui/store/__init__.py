"""All SQL. A function here takes a `Connection` and runs on that connection's thread, as one step of a `Database`."""
