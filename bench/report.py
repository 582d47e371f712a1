"""A suite's points and verdicts, as text, Markdown and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from points import ANY, Line, Point, geometric_mean
from suites import Gauge, Suite
from turns import Row

Table = list[list[str]]  # the heading first


def size_text(size: int) -> str:
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit and size % unit == 0:
            return f"{size // unit:,} {name}"
    return f"{size:,} B"


def number_text(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def aligned(rows: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.rjust, row, widths)).rstrip() for row in rows]


def table_markdown(rows: Table) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (rows[0], ["--:"] * len(rows[0]), *rows[1:])]


@dataclass(frozen=True)
class Verdict:
    """A figure, such as the worst ratio of one collective, with the bounds that it is held to."""

    what: str
    value: float
    floor: float | None = None
    goal: float | None = None
    form: str = "{:.2f}"
    is_cost: bool = False  # then the bounds are upper ones

    def meets(self, bound: float | None) -> bool:
        return bound is None or (self.value <= bound if self.is_cost else self.value >= bound)

    def against(self, bound: float) -> list[str]:
        return [self.form.format(bound), "met" if self.meets(bound) else "MISSED"]

    def text(self) -> str:
        bounds = (
            [("limit", self.floor)]
            if self.is_cost
            else [("floor", self.floor), ("goal", self.goal)]
        )
        notes = [" ".join([name, *self.against(bound)]) for name, bound in bounds if bound]
        return f"{self.what} {self.form.format(self.value)}" + (
            f" ({', '.join(notes)})" if notes else ""
        )


@dataclass
class Outcome:
    """All that is known of one suite. The first contender is the one that is judged."""

    suite: Suite
    contenders: list[str]
    points: dict[tuple[str, int], Point] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def subject(self) -> str:
        return self.suite.tutti.title

    @property
    def key(self) -> str:
        return self.suite.gauge.key if self.suite.gauge else "time_us"

    def add(self, results: Mapping[str, list[Row]]) -> None:
        """Takes one round: each contender's rows."""
        by_point: dict[tuple[str, int], dict[str, Row]] = {}
        for contender, rows in results.items():
            self.runs.append({"contender": contender, "results": rows})
            for row in rows:
                # A baseline may run another form of the collective, and still shares its points.
                collective = "allreduce" if self.suite.baseline else row["collective"]
                by_point.setdefault((collective, row["bytes"]), {})[contender] = row
        for place, alike in by_point.items():
            self.points.setdefault(place, Point(*place)).add(alike, self.key)

    def series(self) -> dict[str, list[Point]]:
        """By collective."""
        found: dict[str, list[Point]] = {}
        for point in self.points.values():
            found.setdefault(point.collective, []).append(point)
        return found

    def verdicts(self) -> dict[str, list[Verdict]]:
        """By collective. There are none for one that Tutti or all of its peers failed to run."""
        gauge = self.suite.gauge
        found = {
            name: self.read_gauge(points, gauge) if gauge else self.judge(points)
            for name, points in self.series().items()
        }
        return {name: verdicts for name, verdicts in found.items() if verdicts}

    def read_gauge(self, points: list[Point], gauge: Gauge) -> list[Verdict]:
        lines = [point.states[ANY] for point in points]
        values = [line.median(self.subject) for line in lines if self.subject in line.rounds]
        if not values:
            return []
        what, start = ("growth", values[0]) if gauge.growth else ("share", 0)
        return [Verdict(what, max(values) - start, gauge.most, gauge.most, gauge.form, True)]

    def judge(self, points: list[Point]) -> list[Verdict]:
        ratios = {p.size: ratio for p in points if (ratio := p.ratio(self.subject))}
        floor, goal = self.suite.floor, self.suite.goal
        if not ratios:
            return []
        worst = min(ratios, key=ratios.__getitem__)
        mean = geometric_mean(ratios.values())
        if len(ratios) == 1:
            return [Verdict("ratio", mean, floor.mean or floor.worst, goal.mean or goal.worst)]
        verdicts = [
            Verdict("geometric mean", mean, floor.mean, goal.mean),
            Verdict(f"worst, at {size_text(worst)},", ratios[worst], floor.worst, goal.worst),
        ]
        if odd := [ratio for size, ratio in ratios.items() if size.bit_count() > 1]:
            verdicts.append(Verdict("odd sizes alone", geometric_mean(odd)))
        return verdicts

    def meets_floors(self) -> bool:
        return all(v.meets(v.floor) for group in self.verdicts().values() for v in group)

    def cell(self, line: Line, contender: str) -> str:
        if contender not in line.rounds:
            return "none"
        median, spread = line.median(contender), line.spread(contender)
        figure = self.suite.gauge.form.format(median) if self.suite.gauge else number_text(median)
        return f"{figure} {f'±{spread:.0%}':>4}" if spread else figure

    def table(self) -> Table:
        """A row for each state of each point. A column that says nothing is left out."""
        unit, ratio = ("", []) if self.suite.gauge else (" (µs)", ["ratio"])
        rows = [["collective", "size", "cores", *(c + unit for c in self.contenders), *ratio]]
        for point in self.points.values():
            for state, line in point.lines().items():
                cells = [self.cell(line, contender) for contender in self.contenders]
                cells += [f"{r:.2f}" if (r := line.ratio(self.subject)) else "none" for _ in ratio]
                rows.append([point.collective, size_text(point.size), state, *cells])
        shown = [len(self.series()) > 1, bool(self.suite.sizes), any(r[2] != ANY for r in rows[1:])]
        return [[c for i, c in enumerate(row) if i >= len(shown) or shown[i]] for row in rows]

    def summary(self) -> list[str]:
        lines = [
            f"{collective}: {'; '.join(verdict.text() for verdict in verdicts)}"
            for collective, verdicts in self.verdicts().items()
        ]
        return lines + [f"INCOMPLETE: {problem}" for problem in self.problems]

    def text(self) -> str:
        heading = f"{self.suite.name}: {self.suite.title}"
        return "\n  ".join([heading, *aligned(self.table()), *self.summary()])

    def markdown(self) -> str:
        notes = [f"- {line}" for line in self.summary()]
        return "\n".join([f"### {self.suite.title}", "", *table_markdown(self.table()), "", *notes])

    def json(self) -> dict[str, Any]:
        return {
            "name": self.suite.name,
            "title": self.suite.title,
            "figure": self.key,
            "points": [
                {**asdict(point), "ratio": None if self.suite.gauge else point.ratio(self.subject)}
                for point in self.points.values()
            ],
            "verdicts": {
                collective: [asdict(verdict) for verdict in verdicts]
                for collective, verdicts in self.verdicts().items()
            },
            "problems": self.problems,
            "runs": self.runs,
        }


def goals_table(outcomes: Sequence[Outcome]) -> Table:
    """Every figure that has a goal."""
    return [
        ["suite", "work", "figure", "measured", "goal", ""],
        *(
            [outcome.suite.name, collective, v.what.rstrip(","), v.form.format(v.value)]
            + v.against(v.goal)
            for outcome in outcomes
            for collective, verdicts in outcome.verdicts().items()
            for v in verdicts
            if v.goal
        ),
    ]
