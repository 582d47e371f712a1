"""From the rows of all rounds to ratios, each of which compares like with like."""

import math
import statistics
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from libraries import BARE
from turns import Row

STATES = ("near", "far")  # of the two ranks' cores: see --near of `tutti bench`
ANY = "any"
FEWEST_ITERATIONS = 3  # in a state, for it to count


def geometric_mean(ratios: Collection[float]) -> float:
    """Without logarithms, whose rounding would make a ratio of exactly 2 miss a goal of 2."""
    return math.pow(math.prod(ratios), 1 / len(ratios))


@dataclass(frozen=True)
class Figure:
    """The median and the quartiles of one round's iterations."""

    median: float
    low: float
    high: float


def figure_of(row: Row, key: str) -> Figure:
    if key == "time_us" and "low_us" in row:
        return Figure(row[key], row["low_us"], row["high_us"])
    return Figure(row[key], row[key], row[key])


@dataclass
class Line:
    """One point in one state: each contender's figure in each round."""

    rounds: dict[str, list[Figure]] = field(default_factory=dict)

    def median(self, contender: str) -> float:
        return statistics.median(figure.median for figure in self.rounds[contender])

    def spread(self, contender: str) -> float:
        """Half the band that holds the middle half of every round, as a share of the median."""
        figures, median = self.rounds[contender], self.median(contender)
        width = max(f.high for f in figures) - min(f.low for f in figures)
        return width / 2 / abs(median) if median else 0

    def ratio(self, subject: str, against: str | None = None) -> float | None:
        """That contender's time, or else the fastest peer's, over the subject's."""
        others = [against] if against else set(self.rounds) - {subject, BARE}
        times = [self.median(name) for name in others if name in self.rounds]
        return min(times) / self.median(subject) if times and subject in self.rounds else None


@dataclass
class Point:
    """One collective at one size."""

    collective: str
    size: int
    states: dict[str, Line] = field(default_factory=dict)

    def add(self, rows: Mapping[str, Row], key: str) -> None:
        """Takes one round. A state counts only if Tutti and every peer with a probe have met it:
        the fastest peer must not be the one that is missing."""
        judged = [rows[name] for name in rows if name != BARE and rows[name].get("probes")]
        shared = [
            state
            for state in STATES
            if judged
            and all(row.get(state, {}).get("iterations", 0) >= FEWEST_ITERATIONS for row in judged)
        ]
        for state in shared or [ANY]:
            line = self.states.setdefault(state, Line())
            for name, row in rows.items():
                if state in row or state == ANY or not row.get("probes"):
                    line.rounds.setdefault(name, []).append(figure_of(row.get(state, row), key))

    def lines(self) -> dict[str, Line]:
        """Rounds without a state in common are used only for want of others."""
        known = {state: self.states[state] for state in STATES if state in self.states}
        return known or self.states

    def ratio(self, subject: str, against: str | None = None) -> float | None:
        ratios = [r for line in self.lines().values() if (r := line.ratio(subject, against))]
        return geometric_mean(ratios) if ratios else None
