#!/usr/bin/env python3
"""Runs Tutti and its peers by turns, and prints their times and the ratios against the goals.

A ratio is the fastest peer's time over Tutti's, so above 1 Tutti wins. A figure is a median, and ±
is half the range of the middle half of the iterations. The exit status is 1 if a library fails,
gives a wrong result, or is one of Debian's and missing.
"""

import argparse
import contextlib
import json
import os
import platform
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from chart import chart
from libraries import PEERS, Library, Unavailable, find_tutti
from processes import Failure
from report import Outcome, aligned, goals_table, table_markdown
from suites import SUITES, Suite, Variant
from turns import Job, by_turns, from_launch_to_exit

CROWDED_CORES = 2
EXAMPLES = """
examples:
  ./dev bench                                 everything, in a few minutes
  ./dev bench shm tcp --rounds 3              allreduce, with more care
  ./dev bench shm --sizes 8,64K --peers bare  two sizes, beside the hand-written limit
"""

Libraries = dict[str, Library | Failure]


@dataclass(frozen=True)
class Contender:
    library: Library
    variant: Variant


def whole_number(most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"\s*[0-9]{1,9}\s*", text) or not 1 <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {most}")
        return int(text)

    return read


def words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.split(",") if word.strip()]


def parse_arguments() -> argparse.Namespace:
    suites = "".join(f"  {suite.name:<13}{suite.title}\n" for suite in SUITES)
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"suites ('idle' names all that start with 'idle-'):\n{suites}{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="what to run (default: all)")
    add("--build", type=Path, required=True, metavar="DIR", help="the folder that holds `tutti`")
    add("--rounds", type=whole_number(1000), default=1, metavar="N", help="launches (default 1)")
    add("--sizes", metavar="LIST", help="in place of each suite's own, such as 8,1000,64K")
    add("--time", default="30ms", help="for each size in each round (default 30ms)")
    peers = f"of {','.join(PEERS)} (the default), or none"
    add("--peers", type=words, default=list(PEERS), metavar="LIST", help=peers)
    near = "two cores are near if a cache line goes there and back in this time (default 200)"
    add("--near", type=whole_number(10**6), default=200, metavar="NS", help=near)
    add("--limit", type=whole_number(86400), default=120, metavar="SECONDS", help="for one turn")
    add("--check", action="store_true", help="also exit with 1 if a floor is missed")
    add("--json", type=Path, metavar="FILE", help="write every figure of every round")
    add("--markdown", type=Path, metavar="FILE", help="write the tables")
    add("--chart", type=Path, metavar="FILE", help="the SVG chart (default DIR/chart.svg)")
    arguments = parser.parse_intermixed_args()

    if unknown := set(arguments.peers) - {*PEERS, "none"}:
        parser.error(f"no peer is called {min(unknown)!r}; there are {', '.join(PEERS)} and none")
    for path in filter(None, (arguments.json, arguments.markdown, arguments.chart)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            parser.error(f"cannot write {path}")
    names = words(",".join(arguments.suites)) or ["all"]
    for name in names:
        if not any(is_named(suite, name) for suite in SUITES):
            known = ", ".join(suite.name for suite in SUITES)
            parser.error(f"no suite is called {name!r}; there are {known}")
    cores = len(os.sched_getaffinity(0))
    named = [s for s in SUITES if any(is_named(s, name) for name in names)]
    arguments.suites = [s for s in named if s.setting == "crowded" or s.ranks <= max(cores, 2)]
    if not arguments.suites:
        parser.error(f"{named[0].name} needs {named[0].ranks} cores, and there are {cores}")
    return arguments


def is_named(suite: Suite, name: str) -> bool:
    return name in ("all", suite.name) or suite.name.startswith(f"{name}-")


def find_libraries(arguments: argparse.Namespace) -> Libraries:
    """Tutti first, and then each peer that is wanted: ready to run, or why it is not."""
    needed = {name for suite in arguments.suites if not suite.baseline for name in suite.peers}
    finders = {name: find for name, (_, find) in PEERS.items() if name in needed}
    found: Libraries = {}
    for name, find in {"tutti": find_tutti, **finders}.items():
        try:
            if name in ("tutti", *arguments.peers):
                found[name] = find(arguments.build.resolve())
        except Failure as failure:
            found[name] = failure
    return found


def line_up(suite: Suite, libraries: Libraries) -> tuple[Outcome, list[Contender]]:
    outcome, contenders = Outcome(suite, []), []
    entries = [("tutti", suite.tutti)]
    if suite.baseline:
        entries.append(("tutti", suite.baseline))
    else:
        entries += [(name, Variant(PEERS[name][0])) for name in suite.peers if name in libraries]
    for name, variant in entries:
        if isinstance(library := libraries[name], Unavailable):
            continue
        outcome.contenders.append(variant.title)
        if isinstance(library, Library):
            contenders.append(Contender(library, variant))
        else:
            outcome.problems.append(f"{variant.title}: {library}")
    return outcome, contenders


@contextlib.contextmanager
def cores_for(suite: Suite) -> Iterator[None]:
    """A crowded suite is as crowded on a host of any size."""
    allowed = os.sched_getaffinity(0)
    if suite.setting == "crowded":
        os.sched_setaffinity(0, sorted(allowed)[:CROWDED_CORES])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def job_of(suite: Suite, contender: Contender, arguments: argparse.Namespace) -> Job:
    library, variant = contender.library, contender.variant
    options = ["--time", arguments.time, *suite.options.split(), *variant.options.split()]
    if suite.sizes:  # a suite of one size is defined by it
        own = ",".join(map(str, suite.sizes))
        options += ["--sizes", arguments.sizes if arguments.sizes and "," in own else own]
    if suite.ranks == 2 and library.probes and not suite.gauge:
        options += ["--near", str(arguments.near)]
    transport = {"TUTTI_TRANSPORT": "tcp" if suite.setting == "tcp" else "shm"}
    command = [*library.command(suite.ranks, suite.setting), *options]
    build = arguments.build.resolve()
    variables = {name: value.format(build=build) for name, value in variant.variables.items()}
    return Job(suite.ranks, command, {**transport, **library.variables, **variables})


def run_suite(suite: Suite, libraries: Libraries, arguments: argparse.Namespace) -> Outcome:
    outcome, contenders = line_up(suite, libraries)
    for number in range(max(arguments.rounds, suite.least_rounds)):
        shift = number % max(len(contenders), 1)  # another goes first in each round
        order = contenders[shift:] + contenders[:shift]
        jobs = [job_of(suite, contender, arguments) for contender in order]
        with cores_for(suite):
            if suite.sizes:
                results = by_turns(jobs, arguments.limit)
            else:
                results = [from_launch_to_exit(job, arguments.limit) for job in jobs]
        rows = {}
        for contender, job, result in zip(order, jobs, results, strict=True):
            title = contender.variant.title
            if isinstance(result, Failure):
                outcome.problems.append(f"{title}, from round {number + 1}: {result}")
                contenders.remove(contender)
            else:
                rows[title] = [{**row, "probes": "--near" in job.command} for row in result]
        outcome.add(rows)
    return outcome


def describe_setup(libraries: Libraries, rounds: int) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    parts = [
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        f"Linux {platform.release()}",
        *(lib.version for lib in libraries.values() if isinstance(lib, Library) and lib.version),
        *(f"{k}={os.environ[k]}" for k in ("TUTTI_LOOP", "TUTTI_PROGRESS") if k in os.environ),
        f"{rounds} round{'s' if rounds > 1 else ''}",
    ]
    absent = {name: why for name, why in libraries.items() if isinstance(why, Unavailable)}
    notes = [f"{PEERS[name][0]} is left out: {why}" for name, why in absent.items()]
    return ".\n".join(["; ".join(parts), *notes])


def write_files(arguments: argparse.Namespace, setup: str, outcomes: Sequence[Outcome]) -> None:
    if arguments.json:
        report = {"setup": setup, "suites": [outcome.json() for outcome in outcomes]}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    if arguments.markdown:
        goals = "\n".join(["### Goals", "", *table_markdown(goals_table(outcomes))])
        sections = [f"{setup}.", goals, *(outcome.markdown() for outcome in outcomes)]
        arguments.markdown.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    if picture := chart(outcomes, setup):
        path = arguments.chart or arguments.build / "chart.svg"
        path.write_text(picture, encoding="utf-8")
        print(f"\nThe chart is in {path}")


def main() -> int:
    arguments = parse_arguments()
    # As an exception, so that the run in progress is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    libraries = find_libraries(arguments)
    setup = describe_setup(libraries, arguments.rounds)
    print(setup, flush=True)

    outcomes = []
    for suite in arguments.suites:
        outcomes.append(run_suite(suite, libraries, arguments))
        print(f"\n{outcomes[-1].text()}", flush=True)
    if len(goals := goals_table(outcomes)) > 1:
        print("\n  ".join(["\nGoals", *aligned(goals)]))
    write_files(arguments, setup, outcomes)

    missed = [outcome.suite.name for outcome in outcomes if not outcome.meets_floors()]
    incomplete = [outcome.suite.name for outcome in outcomes if outcome.problems]
    for heading, names in (("Floors missed", missed), ("Incomplete", incomplete)):
        if names:
            print(f"\n{heading}: {', '.join(names)}")
    return int(bool(incomplete or (missed and arguments.check)))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
