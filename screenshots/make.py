"""Make every picture in this folder from the demo. Needs rsvg-convert, Fira Code and a CJK font.

python -m screenshots.make
"""

import asyncio
import subprocess
import tempfile
from pathlib import Path

from hermes_tui.demo.build import build_demo
from tests.support.driving import browsing

# Name, terminal size, theme, and the keys that lead there.
SHOTS = [
    ("sessions", (120, 30), "dark", ["g"]),
    ("sessions-80x24-light", (80, 24), "light", ["g"]),
    ("reader", (120, 36), "dark", ["enter"]),
    ("rows", (120, 30), "dark", ["enter", "v", *["down"] * 5]),
    ("growth", (120, 36), "dark", ["2"]),
    ("context", (120, 36), "dark", ["x", *["left_square_bracket"] * 4]),
    ("prune", (120, 36), "dark", ["3", "down", *"24k"]),
    ("maintain", (120, 28), "dark", ["4"]),
    ("reclaim", (120, 30), "dark", ["r"]),
    ("search", (120, 30), "dark", ["5", *"socket", "space", *"timeout", "down"]),
]


def save_png(svg, path):
    # Without these edits, rsvg-convert drops leading spaces and long runs drift.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1).replace(
        "font-size: 20px", "font-size: 19.83px"
    )
    subprocess.run(["rsvg-convert", "-o", path], input=svg.encode(), check=True)


async def main():
    with tempfile.TemporaryDirectory(prefix="hermes-demo-") as folder:
        home = await build_demo(Path(folder))
        for name, size, theme, keys in SHOTS:
            async with browsing(home, size, demo_notice="demo", notifications=False) as driver:
                driver.app.theme = f"textual-{theme}"
                await driver.press(*keys)
                save_png(driver.app.export_screenshot(), Path(__file__).with_name(f"{name}.png"))


if __name__ == "__main__":
    asyncio.run(main())
