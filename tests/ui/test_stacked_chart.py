import pytest
from textual.app import App

from hermes_tui.ui.widgets.stacked_chart import Layer, Plot, StackedChart, _Drawing

LAYERS = [Layer("low", "", "a"), Layer("high", "", "b")]


def picture(plot, width, height, cursor=None):
    drawing = _Drawing(plot, width, height)
    return ["".join(cell.text for cell in drawing.line(y, cursor)).rstrip() for y in range(height)]


def test_bars_are_stacked_from_zero_with_marks_and_a_cursor():
    bars = [{"low": 10, "high": 20}, {"low": 15}, {}]
    assert picture(Plot(bars, LAYERS, marks={1: ("▲", "")}), 13, 4, cursor=2) == [
        "     30 ┤b │",
        "        │b▄│",
        "      0 ┤aa│",
        "          ▲┃",
    ]


def test_two_solid_layers_share_the_cell_in_which_they_meet():
    layers = [Layer("low", "red"), Layer("high", "blue")]
    drawing = _Drawing(Plot([{"low": 3, "high": 5}], layers), 11, 2)
    assert drawing.line(0, None)[1] == ("▃", "red", "blue")


@pytest.mark.parametrize("count", [1, 2, 7, 29, 30, 31, 61, 1000])
def test_the_cursor_stands_in_a_column_that_holds_its_bar(count):
    drawing = _Drawing(Plot([{"low": 1}] * count, LAYERS), 40, 5)
    assert all(index in drawing.bars_in(drawing.column_of(index)) for index in range(count))


def test_one_tall_bar_among_many_is_never_lost():
    bars = [{"low": 1}] * 999
    bars[500] = {"high": 100}
    assert "b" in picture(Plot(bars, LAYERS), 40, 5)[0]


async def test_keys_move_the_cursor_within_the_bars():
    app, chart = App(), StackedChart()
    async with app.run_test(size=(40, 8)) as pilot:
        await app.mount(chart)
        chart.show(Plot([{"low": 1}] * 95, LAYERS))
        chart.focus()
        for key, index in [("left", 0), ("right", 1), ("pagedown", 11), ("end", 94), ("home", 0)]:
            await pilot.press(key)
            assert chart.cursor == index
