"""How deep the seeded tests go. `make soak` sets SOAK_ROUNDS high."""

import os

import pytest

ROUNDS = int(os.environ.get("SOAK_ROUNDS", "4"))
only_in_soak = pytest.mark.skipif(ROUNDS < 50, reason="slow, so left to `make soak`")
