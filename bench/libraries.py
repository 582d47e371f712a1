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
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

SOURCE = Path(__file__).resolve().parent.parent
PEER_SOURCES = (
    SOURCE / "bench/mpi_peer.c",
    SOURCE / "tools/options.c",
    *sorted(SOURCE.glob("tools/bench_*.c")),
)
BUILD_SECONDS = 120
DOWNLOAD_SECONDS = 600
GRACE_SECONDS = 5

# "crowded" is shared memory with more ranks than cores.
Setting = Literal["shm", "tcp", "crowded"]
Row = dict[str, Any]


class Failure(Exception):
    """A library is missing, or a build or a run of it went wrong."""


class Unavailable(Failure):
    """A peer that is not Debian's cannot be had. The comparison goes on without it."""


@dataclass(frozen=True)
class Mpi:
    title: str
    compiler: str
    launcher: str
    flags: Mapping[Setting, str]  # the best ones known; it sits out a setting that has none
    package: str = ""  # of conda-forge; without one, the MPI is Debian's


def open_mpi_flags(shared_memory: str) -> dict[Setting, str]:
    start = "--allow-run-as-root --mca pml ob1 --mca btl"
    return {
        "shm": f"{start} self,{shared_memory} --bind-to core",
        "tcp": f"{start} self,tcp --mca btl_tcp_if_include lo --bind-to core",
        "crowded": f"{start} self,{shared_memory} --oversubscribe --bind-to none"
        " --mca mpi_yield_when_idle 1",
    }


def mpich_flags(network: str) -> dict[Setting, str]:
    # On shared cores MPICH spins through whole time slices, and takes milliseconds for each call.
    return {
        "shm": "-genv UCX_TLS self,sm -bind-to core",
        "tcp": f"-genv MPIR_CVAR_NOLOCAL 1 {network} -bind-to core",
    }


UCX = "-genv UCX_TLS self,tcp -genv UCX_NET_DEVICES lo"
OFI = "-genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo"
MPIS = {
    "openmpi": Mpi("Open MPI", "mpicc.openmpi", "mpirun.openmpi", open_mpi_flags("vader")),
    "openmpi5": Mpi("Open MPI 5", "mpicc", "mpirun", open_mpi_flags("sm"), "openmpi=5"),
    "mpich": Mpi("MPICH", "mpicc.mpich", "mpiexec.mpich", mpich_flags(UCX)),
    "mpich5": Mpi("MPICH 5", "mpicc", "mpiexec", mpich_flags(OFI), "mpich=5"),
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


def download(mpi: Mpi, home: Path) -> Mpi:
    """Installs one of conda-forge's MPIs in `home`, unless it is there."""
    done = home / "installed"
    if not done.exists():
        if not shutil.which("micromamba"):
            raise Unavailable("it comes from conda-forge, and micromamba is not installed")
        shutil.rmtree(home, ignore_errors=True)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        try:
            execute(
                ["micromamba", "create", *options, "-p", str(home), mpi.package], DOWNLOAD_SECONDS
            )
        except Failure as failure:
            raise Unavailable(f"{mpi.package} cannot be installed: {failure}") from failure
        done.touch()
    tools = home / "bin"
    return replace(mpi, compiler=str(tools / mpi.compiler), launcher=str(tools / mpi.launcher))


def find_mpi(
    name: str,
    build: Path,
    stem: str = "peer",
    sources: Sequence[Path] = PEER_SOURCES,
    links: Sequence[str] = (),
) -> Library:
    """Builds a peer program, with the optimisation of Tutti's default build, if it is stale."""
    mpi = MPIS[name]
    if mpi.package:
        home = (build / "peers" / name).resolve()
        mpi, links = download(mpi, home), [*links, f"-Wl,-rpath,{home / 'lib'}"]
    for tool in (mpi.compiler, mpi.launcher):
        if not shutil.which(tool):
            raise Failure(f"{tool} is not installed")

    program = build / "bench" / f"{stem}-{name}"
    folders = {SOURCE / "include/tutti", *(source.parent for source in sources)}
    inputs = [*sources, *(header for folder in folders for header in folder.glob("*.h"))]
    if not program.exists() or program.stat().st_mtime < max(f.stat().st_mtime for f in inputs):
        program.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE / 'include'}"]
        command = [mpi.compiler, *flags, *map(str, sources), *links, "-o", str(program)]
        # conda-forge's wrappers would look for a compiler of its own.
        execute(command, BUILD_SECONDS, {"OMPI_CC": "cc", "MPICH_CC": "cc"})
    return Library(mpi.title, version_of(mpi.launcher), program, mpi)
