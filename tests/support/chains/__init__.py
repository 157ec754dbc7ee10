"""Seeded chains of our jobs, stops at random points, and what Hermes does in between.

A chain has two homes. Hermes does the same in both, and our jobs run in only one. The other, the
twin, says what must still be readable. To add a step, write a function in `our_steps.py` or
`hermes_steps.py`, and give it a weight in that file's STEPS.
"""
