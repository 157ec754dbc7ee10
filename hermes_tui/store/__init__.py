"""All SQL.

A function here takes a `Connection`, and runs on its thread as one step of a `Database`.
"""
