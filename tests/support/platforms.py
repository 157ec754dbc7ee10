"""Skip a test where the system lacks what it needs."""

import sys

import pytest

ON_WINDOWS = sys.platform == "win32"


def not_on_windows(reason):
    return pytest.mark.skipif(ON_WINDOWS, reason=reason)


needs_process_names = not_on_windows("there, only a gateway is known by its pid")
