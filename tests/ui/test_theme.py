import random

from hermes_tui.ui.theme import apportion


def test_a_sliver_on_a_cell_boundary_gets_no_cell():
    assert apportion({"live": 149, "withdrawn": 2, "redundant": 149}, 1000, 10)["withdrawn"] == 0


def test_every_part_is_within_a_cell_of_its_share_and_the_whole_within_half():
    rng = random.Random(0)
    for _ in range(500):
        parts = {name: rng.randrange(10 ** rng.randrange(8)) for name in "abcd"}
        full, width = sum(parts.values()) + rng.randrange(1, 1000), rng.randrange(1, 80)
        cells = apportion(parts, full, width)
        assert all(abs(cells[name] - size * width / full) < 1 for name, size in parts.items())
        assert abs(sum(cells.values()) - sum(parts.values()) * width / full) <= 0.5
