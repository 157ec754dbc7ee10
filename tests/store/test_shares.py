import pytest

from hermes_tui.progress import Progress
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.space import Space
from tests.support.running import ask


async def test_the_states_share_the_file_and_copies_are_what_a_reclaim_frees(demo):
    ask(demo, "sessions", "optimize", "--yes")
    before = demo.store.stat().st_size
    shares = (await Space.measure(Store(demo.store), Progress())).by_state()
    assert shares.total == before
    assert shares.other + shares.unused < 0.15 * before
    assert 0 < shares.copies <= shares.archived + shares.undone
    ask(demo, "sessions", "reclaim", "--yes")
    assert before - demo.store.stat().st_size == pytest.approx(shares.copies, rel=0.08)
