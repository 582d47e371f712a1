"""The libraries under test: finding them, building their programs, and starting them."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from processes import Failure, execute

SOURCE = Path(__file__).resolve().parent.parent
MEASURING = (
    SOURCE / "tools/options.c",
    *sorted(file for file in SOURCE.glob("tools/bench/*.c") if file.name != "command.c"),
)
MPI_PEER = (SOURCE / "bench/mpi_peer.c", *MEASURING)
BUILD_SECONDS = 120
DOWNLOAD_SECONDS = 600

# "crowded" is shared memory with more ranks than cores.
Setting = Literal["shm", "tcp", "crowded"]


class Unavailable(Failure):
    """A peer that is not Debian's cannot be had. The comparison goes on without it."""


@dataclass(frozen=True)
class Library:
    """A library that is ready to run."""

    version: str  # with its name; "" if it has none
    launcher: Sequence[str]
    program: Sequence[str]
    flags: Mapping[Setting, str] = field(default_factory=dict)  # of the launcher
    variables: Mapping[str, str] = field(default_factory=dict)
    probes: bool = True  # it takes --near

    def command(self, ranks: int, setting: Setting) -> list[str]:
        flags = self.flags.get(setting, "").split()
        return [*self.launcher, *flags, "-n", str(ranks), *self.program]


@dataclass(frozen=True)
class Mpi:
    name: str
    compiler: str
    launcher: str
    flags: Mapping[Setting, str]  # the best ones known
    package: str = ""  # of conda-forge; without one, the MPI is Debian's


def open_mpi_flags(shared_memory: str) -> dict[Setting, str]:
    start = "--allow-run-as-root --mca pml ob1 --mca btl"
    return {
        "shm": f"{start} self,{shared_memory} --bind-to core",
        "tcp": f"{start} self,tcp --mca btl_tcp_if_include lo --bind-to core",
        "crowded": f"{start} self,{shared_memory} --oversubscribe --bind-to none"
        " --mca mpi_yield_when_idle 1",
    }


def mpich_flags(network: str, yielding: str = "") -> dict[Setting, str]:
    return {
        "shm": "-genv UCX_TLS self,sm -bind-to core",
        "tcp": f"-genv MPIR_CVAR_NOLOCAL 1 {network} -bind-to core",
        "crowded": f"-genv UCX_TLS self,sm -genv MPIR_CVAR_POLLS_BEFORE_YIELD 1 {yielding}",
    }


UCX = "-genv UCX_TLS self,tcp -genv UCX_NET_DEVICES lo"
OFI = "-genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo"
HEAVY_YIELD = "-genv MPIR_CVAR_ENABLE_HEAVY_YIELD 1"
MPIS = {
    "openmpi": Mpi("Open MPI", "mpicc.openmpi", "mpirun.openmpi", open_mpi_flags("vader")),
    "openmpi5": Mpi("Open MPI", "mpicc", "mpirun", open_mpi_flags("sm"), "openmpi=5"),
    "mpich": Mpi("MPICH", "mpicc.mpich", "mpiexec.mpich", mpich_flags(UCX)),
    "mpich5": Mpi("MPICH", "mpicc", "mpiexec", mpich_flags(OFI, HEAVY_YIELD), "mpich=5"),
}


def version_of(name: str, command: Sequence[str]) -> str:
    found = re.search(r"\d+(\.\d+)+", execute(command, BUILD_SECONDS))
    return f"{name} {found[0] if found else 'of unknown version'}"


def require(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise Failure(f"{tool} is not installed")


def build_peer(program: Path, sources: Sequence[Path], compiler: str, more: Sequence[str]) -> str:
    """Builds a program, optimised as Tutti is by default, if it is stale."""
    folders = {SOURCE / "include/tutti", *(source.parent for source in sources)}
    inputs = [*sources, *(header for folder in folders for header in folder.glob("*.h"))]
    if not program.exists() or program.stat().st_mtime < max(f.stat().st_mtime for f in inputs):
        program.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE / 'include'}"]
        command = [compiler, *flags, *map(str, sources), *more, "-o", str(program)]
        # conda-forge's wrappers would look for a compiler of its own.
        execute(command, BUILD_SECONDS, {"OMPI_CC": "cc", "MPICH_CC": "cc"})
    return str(program)


def download(mpi: Mpi, home: Path) -> Mpi:
    """Installs one of conda-forge's MPIs in `home`, unless it is there."""
    done = home / "installed"
    if not done.exists():
        if not shutil.which("micromamba"):
            raise Unavailable("it comes from conda-forge, and micromamba is not installed")
        shutil.rmtree(home, ignore_errors=True)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        command = ["micromamba", "create", *options, "--prefix", str(home), mpi.package]
        try:
            execute(command, DOWNLOAD_SECONDS)
        except Failure as failure:
            raise Unavailable(f"{mpi.package} cannot be installed: {failure}") from failure
        done.touch()
    tools = home / "bin"
    return replace(mpi, compiler=str(tools / mpi.compiler), launcher=str(tools / mpi.launcher))


def find_mpi(
    name: str,
    build: Path,
    stem: str = "peer",
    sources: Sequence[Path] = MPI_PEER,
    links: Sequence[str] = (),
) -> Library:
    mpi = MPIS[name]
    if mpi.package:
        home = (build / "peers" / name).resolve()
        mpi, links = download(mpi, home), [*links, f"-Wl,-rpath,{home / 'lib'}"]
    require(mpi.compiler, mpi.launcher)
    program = build_peer(build / "bench" / f"{stem}-{name}", sources, mpi.compiler, links)
    version = version_of(mpi.name, [mpi.launcher, "--version"])
    return Library(version, [mpi.launcher], [program], mpi.flags)


def find_intel(build: Path) -> Library:
    """Intel MPI comes from PyPI, and only for x86."""
    home = (build / "peers/intel").resolve()
    if platform.machine() != "x86_64":
        raise Unavailable("it runs only on x86")
    if not (home / "bin/mpiexec").exists():
        install = [str(home / "bin/pip"), "install", "--no-deps", "impi-rt", "impi-devel"]
        try:
            execute([sys.executable, "-m", "venv", "--clear", str(home)], BUILD_SECONDS)
            execute(install, DOWNLOAD_SECONDS)
        except Failure as failure:
            raise Unavailable(f"impi-rt cannot be installed: {failure}") from failure
    links = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lmpi"]
    program = build_peer(build / "bench/peer-intel", MPI_PEER, "cc", links)
    launcher = [str(home / "bin/mpiexec.hydra"), "-launcher", "fork"]
    release = next(home.glob("lib/python*/site-packages/impi_rt-*.dist-info")).stem
    variables = {"I_MPI_ROOT": str(home), "I_MPI_FABRICS": "shm"}
    return Library(f"Intel MPI {release.partition('-')[2]}", launcher, [program], {}, variables)


def find_tutti(build: Path) -> Library:
    tutti = str(build / "tutti")
    return Library(version_of("Tutti", [tutti, "--version"]), [tutti, "run"], [tutti, "bench"])


def find_gloo(build: Path) -> Library:
    """Its ranks are not bound, since each has several threads."""
    python = os.environ.get("TORCH_PYTHON", "")
    if not shutil.which(python):
        raise Unavailable("it comes with PyTorch, and TORCH_PYTHON names no Python")
    try:
        asking = "import torch; print(torch.__version__)"
        version = version_of("Gloo of PyTorch", [python, "-c", asking])
    except Failure as failure:
        raise Unavailable(f"{python} cannot import PyTorch") from failure
    return Library(
        version,
        [str(build / "tutti"), "run", "--no-bind"],
        [python, str(SOURCE / "bench/gloo_peer.py")],
        variables={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        probes=False,
    )


def find_bare(build: Path) -> Library:
    require("cc")
    sources = [SOURCE / "bench/bare_peer.c", *MEASURING]
    program = build_peer(build / "bench/peer-bare", sources, "cc", ["-O3", "-march=native"])
    return Library("", [str(build / "tutti"), "run"], [program])


BARE = "Bare limit"  # it is shown, and is no peer

# By the name that --peers takes: the title, and how to get it ready in a build folder.
PEERS: dict[str, tuple[str, Callable[[Path], Library]]] = {
    **{
        name: (f"{mpi.name} {mpi.package.partition('=')[2]}".strip(), partial(find_mpi, name))
        for name, mpi in MPIS.items()
    },
    "intel": ("Intel MPI", find_intel),
    "gloo": ("Gloo", find_gloo),
    "bare": (BARE, find_bare),
}
