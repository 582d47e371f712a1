#!/usr/bin/env python3
"""Runs Tutti, Open MPI and MPICH by turns, and prints their times and the ratios.

A ratio is the faster peer's time over Tutti's, so above 1 Tutti wins. A figure is the median over
the rounds, and ± is half their range. The exit status is 1 if a library is missing, fails or gives
a wrong result.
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

from libraries import MPIS, Failure, Library, Unavailable, find_mpi, find_tutti
from report import TUTTI, Outcome
from suites import SUITES, Suite

CROWDED_CORES = 2
EXAMPLES = """
examples:
  ./dev bench                         everything, in a few minutes
  ./dev bench shm tcp --rounds 1      a quick look at allreduce
  ./dev bench shm --sizes 8,64K,1M    three sizes
"""


@dataclass(frozen=True)
class Contender:
    title: str
    library: Library
    options: str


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
    add("--rounds", type=whole_number(1000), default=3, metavar="N", help="default 3")
    add("--sizes", metavar="LIST", help="in place of each suite's own, such as 8,1000,64K")
    add("--time", default="30ms", help="for each size in each round (default 30ms)")
    add(
        "--peers",
        type=words,
        default=list(MPIS),
        metavar="LIST",
        help=f"of {','.join(MPIS)}, or none",
    )
    add("--limit", type=whole_number(86400), default=120, metavar="SECONDS", help="for one run")
    add("--check", action="store_true", help="also exit with 1 if a floor is missed")
    add("--json", type=Path, metavar="FILE", help="write every figure of every round")
    add("--markdown", type=Path, metavar="FILE", help="write the tables")
    arguments = parser.parse_intermixed_args()

    if unknown := set(arguments.peers) - {*MPIS, "none"}:
        parser.error(f"no peer is called {min(unknown)!r}; there are {', '.join(MPIS)} and none")
    for path in filter(None, (arguments.json, arguments.markdown)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            parser.error(f"cannot write {path}")
    names = words(",".join(arguments.suites)) or ["all"]
    for name in names:
        if not any(is_named(suite, name) for suite in SUITES):
            known = ", ".join(suite.name for suite in SUITES)
            parser.error(f"no suite is called {name!r}; there are {known}")
    arguments.suites = [s for s in SUITES if any(is_named(s, name) for name in names)]
    return arguments


def is_named(suite: Suite, name: str) -> bool:
    return name in ("all", suite.name) or suite.name.startswith(f"{name}-")


def find_libraries(arguments: argparse.Namespace) -> dict[str, Library | Failure]:
    """Tutti first, and then each peer that was asked for: ready to run, or why it is not."""
    build = arguments.build.resolve()
    found: dict[str, Library | Failure] = {}
    for name in ("tutti", *(peer for peer in MPIS if peer in arguments.peers)):
        try:
            found[name] = find_tutti(build) if name == "tutti" else find_mpi(name, build)
        except Failure as failure:
            found[name] = failure
    return found


def line_up(
    suite: Suite, libraries: dict[str, Library | Failure]
) -> tuple[Outcome, list[Contender]]:
    outcome, contenders = Outcome(suite, []), []
    entries = [(TUTTI, "tutti", suite.tutti_options)]
    if suite.baseline:
        entries.append((suite.baseline, "tutti", ""))
    else:
        peers = (name for name in MPIS if name in libraries and suite.setting in MPIS[name].flags)
        entries += [(MPIS[name].title, name, "") for name in peers]
    for title, name, options in entries:
        if isinstance(libraries[name], Unavailable):
            continue
        outcome.contenders.append(title)
        if isinstance(library := libraries[name], Library):
            contenders.append(Contender(title, library, f"{suite.options} {options}"))
        else:
            outcome.problems.append(f"{title}: {library}")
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


def run_suite(
    suite: Suite, libraries: dict[str, Library | Failure], arguments: argparse.Namespace
) -> Outcome:
    outcome, contenders = line_up(suite, libraries)
    own_sizes = ",".join(map(str, suite.sizes))
    # The other suites are defined by their one size.
    sizes = arguments.sizes if arguments.sizes and len(suite.sizes) > 1 else own_sizes
    for number in range(arguments.rounds):
        # Each takes its turn at going first, so that a drift of the host favours none.
        shift = number % max(len(contenders), 1)
        for contender in contenders[shift:] + contenders[:shift]:
            options = ["--sizes", sizes, "--time", arguments.time, *contender.options.split()]
            try:
                with cores_for(suite):
                    rows = contender.library.measure(
                        suite.ranks, suite.setting, options, arguments.limit
                    )
                outcome.add(contender.title, rows)
            except Failure as failure:
                outcome.problems.append(f"{contender.title}, from round {number + 1}: {failure}")
                contenders.remove(contender)
    return outcome


def describe_setup(libraries: dict[str, Library | Failure], rounds: int) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    parts = [
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        f"Linux {platform.release()}",
        *(
            f"{lib.title.removesuffix(' 5')} {lib.version}"
            for lib in libraries.values()
            if isinstance(lib, Library)
        ),
        *(f"{k}={os.environ[k]}" for k in ("TUTTI_LOOP", "TUTTI_PROGRESS") if k in os.environ),
        f"{rounds} round{'s' if rounds > 1 else ''}",
    ]
    absent = {name: why for name, why in libraries.items() if isinstance(why, Unavailable)}
    notes = [f"{MPIS[name].title} is left out: {why}" for name, why in absent.items()]
    return ".\n".join(["; ".join(parts), *notes])


def write_files(arguments: argparse.Namespace, setup: str, outcomes: Sequence[Outcome]) -> None:
    if arguments.json:
        report = {"setup": setup, "suites": [outcome.json() for outcome in outcomes]}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    if arguments.markdown:
        sections = [f"{setup}.", *(outcome.markdown() for outcome in outcomes)]
        arguments.markdown.write_text("\n\n".join(sections) + "\n", encoding="utf-8")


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
