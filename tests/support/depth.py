"""How often the seeded tests repeat. `make soak` sets SOAK_ROUNDS high."""

import os

import pytest

IS_SOAK = "SOAK_ROUNDS" in os.environ
ROUNDS = int(os.environ.get("SOAK_ROUNDS", "2"))
only_in_soak = pytest.mark.skipif(not IS_SOAK, reason="slow, so left to `make soak`")
