"""Draws docs/images/rate.svg from the file that `--json` wrote, given as its argument."""

import json
import sys
from pathlib import Path

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "images" / "rate.svg"
LABEL, LONGEST, ROW = 130, 440, 30


def chart(rates: dict[str, float]) -> str:
    height = ROW * len(rates) + 56
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" '
        'font-family="sans-serif" font-size="14" fill="#d5dae3">',
        '<rect width="100%" height="100%" rx="8" fill="#12151c"/>',
        '<text x="16" y="26" font-weight="bold">Short shell jobs a second, 8 at once</text>',
    ]
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        top, width = 44 + ROW * row, LONGEST * rate / max(rates.values())
        colour = "#7ab8ff" if name == "tuirunner" else "#4a5368"
        parts += [
            f'<text x="{LABEL - 10}" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{LABEL}" y="{top}" width="{width:.0f}" height="20" rx="3" fill="{colour}"/>',
            f'<text x="{LABEL + width + 8:.0f}" y="{top + 15}">{rate:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    figures = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
    ratios = {figure["name"]: figure["value"] for figure in figures if figure["suite"] == "rate"}
    ours = ratios.pop("tuirunner")
    peers = {name.removeprefix("to "): ours / ratio for name, ratio in ratios.items()}
    PICTURE.write_text(chart({"tuirunner": ours, **peers}))
