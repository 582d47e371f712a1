"""An SVG chart: for each collective with a goal, every library's time as a multiple of Tutti's."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from html import escape

from libraries import BARE, PEERS
from points import Point
from report import Outcome, size_text

COLUMNS, WIDTH, HEIGHT = 3, 330, 235  # of the panels, in pixels
LEFT, RIGHT, TOP, BOTTOM = 42, 24, 40, 30  # around a panel's plot
HEAD, LINE = 62, 14
RATIOS = (0.25, 0.5, 1, 2, 4, 8)  # the grid; a line is cut off where it leaves that
COLOURS = ("#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#cc79a7", "#009e73", "#777777")
STROKES = {
    title: f'stroke="{colour}"' + (' stroke-dasharray="4 3"' if title == BARE else "")
    for (title, _), colour in zip(PEERS.values(), COLOURS, strict=True)
}
PLOT_WIDTH, PLOT_HEIGHT = WIDTH - LEFT - RIGHT, HEIGHT - TOP - BOTTOM


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def polyline(points: Sequence[tuple[float, float]], style: str) -> str:
    return f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" {style}/>'


def scaled(value: float, least: float, most: float) -> float:
    return math.log(value / least) / math.log(most / least)


def y_of(ratio: float) -> float:
    return PLOT_HEIGHT * (1 - scaled(ratio, RATIOS[0], RATIOS[-1]))


def panel(outcome: Outcome, collective: str, points: list[Point]) -> Iterator[str]:
    least, most = min(p.size for p in points), max(p.size for p in points)
    title = outcome.suite.title.replace("Other collectives", collective.capitalize())
    mean = outcome.verdicts()[collective][0]
    yield text(0, -22, title, 'font-weight="bold"')
    yield text(0, -8, f"Against the fastest peer: {mean.what} {mean.value:.2f}")
    for ratio in RATIOS:
        across = [(0, y_of(ratio)), (PLOT_WIDTH, y_of(ratio))]
        yield polyline(across, 'stroke="black"' if ratio == 1 else 'stroke="#dddddd"')
        yield text(-5, y_of(ratio) + 4, f"{ratio:g}×", 'text-anchor="end"')
    for size in (1 << shift for shift in range(3, 41, 6)):
        if least <= size <= most:
            x = PLOT_WIDTH * scaled(size, least, most)
            yield text(x, PLOT_HEIGHT + LINE, size_text(size), 'text-anchor="middle"')
    yield f'<svg width="{PLOT_WIDTH}" height="{PLOT_HEIGHT}" stroke-width="1.6">'
    for peer in outcome.contenders[1:]:
        ratios = sorted((p.size, r) for p in points if (r := p.ratio(outcome.subject, peer)))
        line = [(PLOT_WIDTH * scaled(size, least, most), y_of(r)) for size, r in ratios]
        yield polyline(line, STROKES[peer])
    yield "</svg>"


def legend(titles: Sequence[str]) -> Iterator[str]:
    strokes = {"Tutti": 'stroke="black"', **{t: s for t, s in STROKES.items() if t in titles}}
    for number, (title, stroke) in enumerate(strokes.items()):
        x = LEFT + 120 * number
        yield polyline([(x, 44), (x + 22, 44)], f'stroke-width="2" {stroke}')
        yield text(x + 27, 48, title)


def chart(outcomes: Sequence[Outcome], setup: str) -> str | None:
    """None if no suite has a curve against peers."""
    curves = [
        (outcome, collective, sized)
        for outcome in outcomes
        if outcome.suite.goal.worst and not outcome.suite.baseline
        for collective, points in outcome.series().items()
        if len(sized := [p for p in points if p.size]) > 3 and collective in outcome.verdicts()
    ]
    if not curves:
        return None
    notes, foot = textwrap.wrap(setup, 160), HEAD + HEIGHT * math.ceil(len(curves) / COLUMNS)
    heading = "Time as a multiple of Tutti's, by size. Above the black line, Tutti is faster."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * WIDTH}"'
        f' height="{foot + LINE * (len(notes) + 1)}" font-family="sans-serif" font-size="11">',
        "<style>polyline { fill: none }</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 24, heading, 'font-size="15"'),
        *legend([title for outcome, _, _ in curves for title in outcome.contenders]),
    ]
    for number, curve in enumerate(curves):
        row, column = divmod(number, COLUMNS)
        place = f"translate({column * WIDTH + LEFT} {HEAD + row * HEIGHT + TOP})"
        parts += [f'<g transform="{place}">', *panel(*curve), "</g>"]
    parts += [text(LEFT, foot + LINE * (number + 1), note) for number, note in enumerate(notes)]
    return "\n".join([*parts, "</svg>\n"])
