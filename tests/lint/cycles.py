"""Fails if the library's dependencies form a cycle. Takes the build folder with its objects.

A module is a C file with its header. It depends on the modules whose headers it includes, and on
those that define the symbols which it uses. The entries of each folder, whether modules or further
folders, must then have an order in which each depends only on earlier ones.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ("runtime", "net", "coll", "gpu", "diag", "world", "workers")

Dependency = tuple[Path, Path, str]  # a file, the file that it needs, and why


def includes(sources: list[Path]) -> Iterator[Dependency]:
    for source in sources:
        for header in re.findall(r'^#include "(.*)"', (ROOT / source).read_text(), re.MULTILINE):
            yield source, Path(header), f"includes {header}"


def symbols(build: Path, source: Path, which: str) -> list[str]:
    compiled = build / "CMakeFiles/tutti_objects.dir" / f"{source}.o"
    return subprocess.check_output(("nm", "-gj", which, compiled), text=True).split()


def uses(build: Path, sources: list[Path]) -> Iterator[Dependency]:
    homes = {name: file for file in sources for name in symbols(build, file, "--defined-only")}
    for source in sources:
        for name in symbols(build, source, "--undefined-only"):
            if name in homes:
                yield source, homes[name], f"uses {name} of {homes[name]}"


def entries(user: Path, used: Path) -> tuple[Path, Path]:
    """The two entries of one folder that the files are in. They are equal within a module."""
    ours, theirs = user.with_suffix(".c").parts, used.with_suffix(".c").parts
    pairs = enumerate(zip(ours, theirs, strict=False))
    depth = next((i for i, (a, b) in pairs if a != b), len(ours))
    return Path(*ours[: depth + 1]), Path(*theirs[: depth + 1])


def cycles(dependencies: list[Dependency]) -> Iterator[list[str]]:
    graph: dict[Path, dict[Path, str]] = defaultdict(dict)
    for user, used, why in dependencies:
        upper, lower = entries(user, used)
        if upper != lower:
            graph[upper].setdefault(lower, f"{user} {why}")
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            steps = list(pairwise(reversed(error.args[1])))
            yield [graph[upper].pop(lower) for upper, lower in steps]


def main(build: Path) -> int:
    sources = sorted(
        file.relative_to(ROOT) for folder in LIBRARY for file in (ROOT / folder).rglob("*.[ch]")
    )
    compiled = [source for source in sources if source.suffix == ".c"]
    found = list(cycles([*includes(sources), *uses(build, compiled)]))
    for cycle in found:
        print("These depend on each other:", *cycle, sep="\n  ")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
