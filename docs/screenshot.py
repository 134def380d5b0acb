"""Makes the screenshots beside this file from a fresh demo: `python docs/screenshot.py`."""

import asyncio
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from turnscope.tui.app import TurnscopeApp

HERE = Path(__file__).parent
# Each picture's size in cells, and the keys that lead to it.
PICTURES = {
    "overview.svg": ((130, 31), []),
    "screenshot.svg": ((140, 29), ["2", "f", *"finding:loop", "enter", "enter", "x"]),
}
CELL_PX = 12.2


async def picture(path: Path, size: tuple[int, int], keys: list[str]) -> str:
    app = TurnscopeApp(path)
    async with app.run_test(size=size) as pilot:
        for key in ("home", *keys):
            await pilot.press(key)
            while len(app.workers):
                await pilot.pause(0.02)
            await pilot.pause()
        return app.export_screenshot(simplify=True)


def self_contained(svg: str) -> str:
    """Use the reader's own font, and place each text by its first letter, as all viewers can."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", "Menlo, 'DejaVu Sans Mono', Consolas, monospace")
    svg = svg.replace("font-size: 20px", "font-size: 20.26px")  # at which their cells are CELL_PX

    def placed(match: re.Match[str]) -> str:
        before, x, middle, length, after, spaces = match.groups()
        shift = CELL_PX * spaces.count("&")
        return f"{before}{float(x) + shift:.1f}{middle}{float(length) - shift:.1f}{after}"

    text = r'(<text [^>]*?x=")([\d.]+)("[^>]*?textLength=")([\d.]+)("[^>]*>)((?:&#160;)+)'
    return re.sub(r" +\n", "\n", re.sub(text, placed, svg))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "demo.db")
        demo = [sys.executable, "-m", "turnscope", "demo", "--db", str(path)]
        subprocess.run(demo, check=True, capture_output=True)
        for name, (size, keys) in PICTURES.items():
            svg = self_contained(asyncio.run(picture(path, size, keys)))
            (HERE / name).write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
