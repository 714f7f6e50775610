"""A bar chart of ratios, as SVG. The scale is logarithmic, so that half and double look alike."""

from html import escape
from math import ceil, floor, log2

COLOURS = ("#0b5cad", "#a9c7e6")
WIDTH, LEFT, RIGHT, TOP, BOTTOM, BAR, GAP = 720, 150, 50, 64, 34, 11, 8


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def draw(title: str, series: dict[str, dict[str, float]]) -> str:
    """Each series has the same rows. Bars start at 1."""
    rows = list(next(iter(series.values())))
    powers = [log2(ratio) for ratios in series.values() for ratio in ratios.values()]
    least, most = min(-1, floor(min(powers))), max(1, ceil(max(powers)))
    row_height = BAR * len(series) + GAP
    bottom = TOP + row_height * len(rows)

    def place(ratio: float) -> float:
        return LEFT + (log2(ratio) - least) / (most - least) * (WIDTH - LEFT - RIGHT)

    parts = [box(0, 0, WIDTH, bottom + BOTTOM, "#fff"), text(LEFT, 24, title, size=15)]
    for power in range(least, most + 1):
        parts.append(box(place(2.0**power), TOP - GAP, 1, bottom - TOP + GAP, "#ddd" if power else "#333"))
        parts.append(
            text(place(2.0**power), bottom + 18, f"{2.0**power:g}" if power else "as fast", "middle")
        )
    for number, (name, ratios) in enumerate(series.items()):
        colour = COLOURS[number % len(COLOURS)]
        parts += [box(LEFT + 110 * number, 35, BAR, BAR, colour), text(LEFT + 110 * number + 16, 45, name)]
        for index, ratio in enumerate(ratios.values()):
            start, end = sorted((place(1), place(ratio)))
            y = TOP + index * row_height + number * BAR
            parts += [
                box(start, y, end - start, BAR - 1, colour),
                text(end + 4, y + 9, f"{ratio:.2f}", size=10),
            ]
    parts += [text(LEFT - 10, TOP + (index + 0.5) * row_height, row, "end") for index, row in enumerate(rows)]
    size = f'width="{WIDTH}" height="{bottom + BOTTOM}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#222">'
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
