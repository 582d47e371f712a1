"""The libraries under test: finding them, building the MPI peer, and running one measurement."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

SOURCE = Path(__file__).resolve().parent.parent
BUILD_SECONDS = 120
GRACE_SECONDS = 5

# "crowded" is shared memory with more ranks than cores.
Setting = Literal["shm", "tcp", "crowded"]
Row = dict[str, Any]


class Failure(Exception):
    """A library is missing, or a build or a run of it went wrong."""


@dataclass(frozen=True)
class Mpi:
    title: str
    compiler: str
    launcher: str
    flags: Mapping[Setting, str]  # the best ones known; it sits out a setting that has none


OPEN_MPI = "--allow-run-as-root --mca pml ob1 --mca btl"
MPIS = {
    "openmpi": Mpi(
        "Open MPI",
        "mpicc.openmpi",
        "mpirun.openmpi",
        {
            "shm": f"{OPEN_MPI} self,vader --bind-to core",
            "tcp": f"{OPEN_MPI} self,tcp --mca btl_tcp_if_include lo --bind-to core",
            "crowded": f"{OPEN_MPI} self,vader --oversubscribe --bind-to none"
            " --mca mpi_yield_when_idle 1",
        },
    ),
    # On shared cores MPICH spins through whole time slices, and takes milliseconds for each call.
    "mpich": Mpi(
        "MPICH",
        "mpicc.mpich",
        "mpiexec.mpich",
        {
            "shm": "-genv UCX_TLS self,sm -bind-to core",
            "tcp": "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS self,tcp -genv UCX_NET_DEVICES lo"
            " -bind-to core",
        },
    ),
}


def stop(process: "subprocess.Popen[str]") -> None:
    """Asks a launcher to end its ranks, and then kills whatever is left of its group."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def execute(
    command: Sequence[str], seconds: float, variables: Mapping[str, str] | None = None
) -> str:
    """The output of a command that succeeds in time."""
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as error:
            raise Failure(f"stopped at the time limit of {seconds:g} s") from error
        finally:
            if process.returncode is None:
                stop(process)
    if process.returncode != 0:
        ending = "".join(f"\n    {line}" for line in output.splitlines()[-8:])
        raise Failure(f"{Path(command[0]).name} exited with status {process.returncode}{ending}")
    return output


@dataclass(frozen=True)
class Library:
    """A library that is ready to run: Tutti, or an MPI with its peer program."""

    title: str
    version: str
    program: Path
    mpi: Mpi | None = None

    def launch(self, ranks: int, setting: Setting) -> tuple[list[str], dict[str, str]]:
        """The start of the command, and its variables."""
        program, count = str(self.program), ["-n", str(ranks)]
        if self.mpi:
            return [self.mpi.launcher, *self.mpi.flags[setting].split(), *count, program], {}
        transport = "tcp" if setting == "tcp" else "shm"
        return [program, "run", *count, program, "bench"], {"TUTTI_TRANSPORT": transport}

    def measure(
        self, ranks: int, setting: Setting, options: Sequence[str], seconds: float
    ) -> list[Row]:
        command, variables = self.launch(ranks, setting)
        with tempfile.TemporaryDirectory(prefix="tutti-bench-") as folder:
            path = Path(folder, "results.json")
            execute([*command, *options, "--json", str(path)], seconds, variables)
            try:
                report = json.loads(path.read_text())
            except (OSError, ValueError) as error:
                raise Failure(f"it left no readable results: {error}") from error
        # Under another MPI's launcher, a program runs as so many worlds of one.
        if report["ranks"] != ranks:
            raise Failure(f"its world had {report['ranks']} ranks, not {ranks}")
        return list(report["results"])


def version_of(program: str) -> str:
    found = re.search(r"\d+(\.\d+)+", execute([program, "--version"], BUILD_SECONDS))
    return found[0] if found else "of unknown version"


def find_tutti(build: Path) -> Library:
    program = build / "tutti"
    return Library("Tutti", version_of(str(program)), program)


def find_mpi(name: str, build: Path) -> Library:
    """Builds the peer program, with the optimisation of Tutti's default build, if it is stale."""
    mpi = MPIS[name]
    for tool in (mpi.compiler, mpi.launcher):
        if not shutil.which(tool):
            raise Failure(f"{tool} is not installed")

    program = build / "bench" / f"peer-{name}"
    tools = SOURCE / "tools"
    sources = [SOURCE / "bench/mpi_peer.c", tools / "options.c", *sorted(tools.glob("bench_*.c"))]
    inputs = [*sources, *tools.glob("*.h"), *SOURCE.glob("include/tutti/*.h")]
    if not program.exists() or program.stat().st_mtime < max(f.stat().st_mtime for f in inputs):
        program.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE / 'include'}"]
        execute([mpi.compiler, *flags, *map(str, sources), "-o", str(program)], BUILD_SECONDS)
    return Library(mpi.title, version_of(mpi.launcher), program, mpi)
