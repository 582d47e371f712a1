"""From the rows of all rounds to ratios and verdicts, as text, Markdown and JSON."""

import statistics
from dataclasses import asdict, dataclass, field
from typing import Any

from libraries import Row
from suites import Suite, Target

TUTTI = "Tutti"


def size_text(size: int) -> str:
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit and size % unit == 0:
            return f"{size // unit:,} {name}"
    return f"{size:,} B"


def number_text(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.rjust, row, widths)) for row in rows]


@dataclass
class Point:
    """One collective at one size: each contender's figure in each round."""

    collective: str
    size: int
    rounds: dict[str, list[float]] = field(default_factory=dict)

    def median(self, contender: str) -> float:
        return statistics.median(self.rounds[contender])

    def spread(self, contender: str) -> float:
        """Half the range of the rounds, as a share of their median."""
        values, median = self.rounds[contender], self.median(contender)
        return (max(values) - min(values)) / 2 / median if median else 0

    def ratio(self) -> float | None:
        """The fastest peer's time over Tutti's."""
        peers = [self.median(name) for name in self.rounds if name != TUTTI]
        return min(peers) / self.median(TUTTI) if peers and TUTTI in self.rounds else None


@dataclass(frozen=True)
class Verdict:
    """A figure, such as the worst ratio of one collective, with the bounds that it is held to."""

    what: str
    value: float
    floor: float | None
    goal: float | None
    is_share: bool = False  # then the bound is an upper one

    def meets(self, bound: float | None) -> bool:
        return bound is None or (self.value <= bound if self.is_share else self.value >= bound)

    def text(self) -> str:
        form = ".2%" if self.is_share else ".2f"
        names = ("limit" if self.is_share else "floor", "goal")
        bounds = [
            f"{name} {bound:{form}} {'met' if self.meets(bound) else 'MISSED'}"
            for name, bound in zip(names, (self.floor, self.goal), strict=True)
            if bound is not None
        ]
        return f"{self.what} {self.value:{form}}" + (f" ({', '.join(bounds)})" if bounds else "")


@dataclass
class Outcome:
    """All that is known of one suite."""

    suite: Suite
    contenders: list[str]
    points: dict[tuple[str, int], Point] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)

    def add(self, contender: str, rows: list[Row]) -> None:
        self.runs.append({"contender": contender, "results": rows})
        for row in rows:
            # A baseline runs another form of the collective, and still shares its points.
            key = ("allreduce" if self.suite.baseline else row["collective"], row["bytes"])
            figure = row[self.suite.share.key if self.suite.share else "time_us"]
            self.points.setdefault(key, Point(*key)).rounds.setdefault(contender, []).append(figure)

    def verdicts(self) -> dict[str, list[Verdict]]:
        """By collective. There are none for one that Tutti or all of its peers failed to run."""
        collectives = dict.fromkeys(collective for collective, _ in self.points)
        found = {name: self.judge(name) for name in collectives}
        return {name: verdicts for name, verdicts in found.items() if verdicts}

    def judge(self, collective: str) -> list[Verdict]:
        points = [p for p in self.points.values() if p.collective == collective]
        if share := self.suite.share:
            shares = [p.median(TUTTI) for p in points if TUTTI in p.rounds]
            return [Verdict("share", max(shares), share.most, None, True)] if shares else []

        ratios = {p.size: ratio for p in points if (ratio := p.ratio())}
        if not ratios:
            return []
        floor: Target = self.suite.floor
        goal = self.suite.goals.get(collective, self.suite.goal)
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        return [
            Verdict("geometric mean", mean, floor.mean, goal.mean),
            Verdict(f"worst, at {size_text(worst)},", ratios[worst], floor.worst, goal.worst),
        ]

    def meets_floors(self) -> bool:
        return all(v.meets(v.floor) for group in self.verdicts().values() for v in group)

    def cell(self, point: Point, contender: str) -> str:
        if contender not in point.rounds:
            return "none"
        median = point.median(contender)
        figure = f"{median:.2%}" if self.suite.share else number_text(median)
        if len(point.rounds[contender]) == 1:
            return figure
        return f"{figure} {f'±{point.spread(contender):.0%}':>4}"

    def table(self) -> list[list[str]]:
        """The heading, and then a row for each point."""
        timed = not self.suite.share
        rows = [["collective", "size", *(f"{c} (µs)" if timed else c for c in self.contenders)]]
        rows[0] += ["ratio"] if timed else []
        for point in self.points.values():
            cells = [self.cell(point, contender) for contender in self.contenders]
            if timed:
                cells.append(f"{ratio:.2f}" if (ratio := point.ratio()) else "none")
            rows.append([point.collective, size_text(point.size), *cells])
        several = len({collective for collective, _ in self.points}) > 1
        return rows if several else [row[1:] for row in rows]

    def summary(self) -> list[str]:
        lines = [
            f"{collective}: {'; '.join(verdict.text() for verdict in verdicts)}"
            for collective, verdicts in self.verdicts().items()
        ]
        return lines + [f"INCOMPLETE: {problem}" for problem in self.problems]

    def text(self) -> str:
        lines = aligned(self.table())
        return "\n  ".join([f"{self.suite.name}: {self.suite.title}", *lines, *self.summary()])

    def markdown(self) -> str:
        heading, *rows = self.table()
        table = [f"| {' | '.join(row)} |" for row in (heading, ["--:"] * len(heading), *rows)]
        notes = [f"- {line}" for line in self.summary()]
        return "\n".join([f"### {self.suite.title}", "", *table, "", *notes])

    def json(self) -> dict[str, Any]:
        timed = not self.suite.share
        return {
            "name": self.suite.name,
            "title": self.suite.title,
            "figure": self.suite.share.key if self.suite.share else "time_us",
            "points": [
                {**asdict(point), "ratio": point.ratio() if timed else None}
                for point in self.points.values()
            ],
            "verdicts": {
                collective: [asdict(verdict) for verdict in verdicts]
                for collective, verdicts in self.verdicts().items()
            },
            "problems": self.problems,
            "runs": self.runs,
        }
