"""Loads the backend for the imported PyTorch: the wheel's own, or else one that is compiled once
and kept in a cache."""

import contextlib
import fcntl
import functools
import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import torch

from tutti_torch import check_version

SOURCES = Path(__file__).with_name("backend")
PREBUILT = Path(__file__).with_name("prebuilt")
TORCH_LIBRARIES = Path(torch.__file__).with_name("lib")
OUTPUT_LINES = 40  # of the compiler's, in an error


def prebuilt_path(python_abi: str) -> Path:
    """PyTorch's C++ interface changes with every commit. Its own builds of a release, for the CPU
    or for any CUDA, name the same commit, and conda-forge's name none."""
    release = torch.__version__.partition("+")[0]
    return PREBUILT / f"torch-{release}-{torch.version.git_version[:12]}-{python_abi}.so"


def cache_folder() -> Path:
    if chosen := os.environ.get("TUTTI_CACHE_DIR", "").strip():
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tutti")


def cached_path(package: Path) -> Path:
    """Its name covers all that the binary depends on, and no path, so a cache can be shared."""
    size = (TORCH_LIBRARIES / "libtorch_python.so").stat().st_size  # differs between builds
    digest = hashlib.sha256(f"{torch.version.git_version} {size}".encode())
    for source in (*sorted(SOURCES.glob("*.?pp")), *sorted(package.glob("include/tutti/*.h"))):
        digest.update(source.read_bytes())
    system = "-".join((sysconfig.get_config_var("SOABI"), *platform.libc_ver()))
    return cache_folder() / f"torch-{torch.__version__}-{system}-{digest.hexdigest()[:16]}.so"


def language_flags() -> list[str]:
    from torch.utils import cpp_extension  # slow to import, and needed only here

    folders = (*cpp_extension.include_paths(), sysconfig.get_path("include"))
    return [
        "-std=c++20",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-isystem{folder}" for folder in folders),
    ]


def compile_to(path: Path, package: Path) -> None:
    (library,) = package.glob("lib/libtutti.so.*")
    command = [
        *shlex.split(os.environ.get("CXX", "").strip() or "c++"),
        *("-shared", "-fPIC", "-O1", "-fvisibility=hidden", f"-I{package / 'include'}"),
        *language_flags(),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *(str(SOURCES / "module.cpp"), str(library), "-o", str(path)),
        *(f"-L{TORCH_LIBRARIES}", "-lc10", "-ltorch_cpu", "-ltorch_python"),
        *shlex.split(os.environ.get("LDLIBS", "")),
    ]
    try:
        run = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise RuntimeError(
            f"Tutti's backend needs a C++20 compiler, and {command[0]} cannot be run "
            f"({error.strerror}); install g++, or set CXX"
        ) from None
    if run.returncode != 0:
        output = "\n".join(run.stderr.splitlines()[:OUTPUT_LINES])
        raise RuntimeError(
            f"Tutti's backend does not compile with PyTorch {torch.__version__}. It needs "
            f"a C++20 compiler and Python's headers.\n{shlex.join(command)}\n{output}"
        )


def build(path: Path, package: Path) -> None:
    """One process compiles while the others wait for its lock, which ends with the process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("a") as lock:
        with contextlib.suppress(OSError):  # where there are no locks, each compiles its own
            fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return
        print(
            f"tutti: compiling the backend for PyTorch {torch.__version__} into {path.parent}. "
            "This takes about a minute, once; `python -m tutti_torch` does it ahead of time.",
            file=sys.stderr,
            flush=True,
        )
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            compile_to(Path(folder, path.name), package)
            Path(folder, path.name).replace(path)


def prebuild(python_abi: str) -> None:
    """Compiles the backend into this package, for the wheel. CXXFLAGS names Python's headers."""
    PREBUILT.mkdir(exist_ok=True)
    compile_to(prebuilt_path(python_abi), PREBUILT.parents[1] / "tutti")


def find_or_build(package: Path) -> Path:
    if (path := prebuilt_path(sysconfig.get_config_var("SOABI"))).exists():
        return path
    path = cached_path(package)
    try:
        if not path.exists():
            build(path, package)
    except OSError as error:
        raise RuntimeError(
            f"Tutti's backend cannot be cached in {path.parent} ({error.strerror}); "
            "set TUTTI_CACHE_DIR to a folder that can be written"
        ) from None
    return path


@functools.cache
def load() -> ModuleType:
    check_version()
    import tutti  # loads the library, where the backend then finds it

    path = find_or_build(Path(tutti.__file__).parent)
    spec = importlib.util.spec_from_file_location("_tutti_backend", path)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise ImportError(f"{error}; remove that file to have it compiled again") from None
    return module
