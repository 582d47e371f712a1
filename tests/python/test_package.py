"""The package as pip installs it: its command, its entry point, and the backend's cache."""

import importlib.metadata
import os
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from ranks import PATIENCE, eventually, run_ranks

import tutti
from tutti_torch import build

ROOT = Path(__file__).parents[2]
PACKAGE = Path(tutti.__file__).parent


def python(*arguments, status=0):
    run = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert run.returncode == status, run.stderr
    return run.stdout + run.stderr


def test_the_module_needs_no_other_package():
    assert not importlib.metadata.requires("tutti-comm")
    assert importlib.metadata.version("tutti-comm") == tutti.__version__
    script = f"""
import sys
sys.path.append({str(PACKAGE.parent)!r})
import tutti
with tutti.init() as world:
    world.allgather(b"alone", out := bytearray(5)).wait()
print(out.decode())"""
    assert python("-I", "-S", "-c", script) == "alone\n"


def test_the_example_runs_under_the_packages_command():
    output = python("-m", "tutti", "run", "-n", 3, sys.executable, ROOT / "examples/asyncio/fit.py")
    assert "weights: [ 2. -1.  3.]" in output


def test_an_uncaught_exception_does_not_wait_for_pending_work():
    script = """
import tutti
world = tutti.init()
world.send(bytes(1 << 24), 0)
1 / 0"""
    assert python("-c", script, status=1).endswith("ZeroDivisionError: division by zero\n")


def test_torchrun_needs_no_import(tmp_path):
    (tmp_path / "job.py").write_text("""
import sys, torch, torch.distributed as dist
assert "tutti" not in sys.modules
dist.init_process_group("tutti")
work = dist.all_reduce(torch.ones(1), async_op=True)
work.get_future().then(lambda future: sys.stdout.write(f"sum {future.value()[0].item()}\\n"))
""")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"
    assert python(*torchrun, "--nproc-per-node=2", tmp_path / "job.py").count("sum 2.0\n") == 2


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Sets an empty cache, and a script as the compiler that has the real binary at hand."""
    binary = build.load().__file__
    monkeypatch.setenv("TUTTI_CACHE_DIR", str(tmp_path / "a cache"))
    monkeypatch.setenv("CXX", f"sh {tmp_path}/c++")

    def write(script):
        start = f'cd {tmp_path}; binary="{binary}"; while [ "$1" != -o ]; do shift; done'
        (tmp_path / "c++").write_text(f"{start}\n{script}\n")

    return write


def load_afresh():
    return build.load.__wrapped__()


def test_many_ranks_compile_once(compiler, tmp_path, capfd):
    os.mkfifo(tmp_path / "gate")
    compiler('echo >>runs; head -c 99 "$binary" >"$2"; cat gate; cp "$binary" "$2"')

    def waiting():
        inode = next(tmp_path.glob("*/*.lock")).stat().st_ino
        locks = Path("/proc/locks").read_text().splitlines()
        return sum("->" in lock and f":{inode} " in lock for lock in locks)

    def body(me):
        if me.rank:
            return load_afresh().Backend.__name__
        eventually(lambda: (tmp_path / "runs").exists() and waiting() == 3)
        (tmp_path / "gate").write_text("")

    assert run_ranks(5, body) == [None] + ["Backend"] * 4
    assert (tmp_path / "runs").read_text() == "\n"
    assert capfd.readouterr().err.count("tutti: compiling the backend") == 1


def test_a_failed_compilation_is_explained_and_leaves_nothing(compiler, tmp_path, monkeypatch):
    compiler('echo half >"$2"; echo "no such header" >&2; exit 1')
    with pytest.raises(RuntimeError, match="(?s)does not compile with PyTorch.*no such header"):
        load_afresh()
    assert [path.suffix for path in tmp_path.glob("*/*")] == [".lock"]

    monkeypatch.setenv("CXX", str(tmp_path / "missing"))
    with pytest.raises(RuntimeError, match="needs a C..20 compiler"):
        load_afresh()
    monkeypatch.setenv("TUTTI_CACHE_DIR", str(tmp_path / "c++" / "cache"))
    with pytest.raises(RuntimeError, match="set TUTTI_CACHE_DIR"):
        load_afresh()


def test_another_pytorch_or_tutti_gets_another_binary(monkeypatch, tmp_path):
    paths = {build.cached_path(PACKAGE), build.cached_path(tmp_path)}
    monkeypatch.setattr(build.torch.version, "git_version", "another")
    assert len(paths | {build.cached_path(PACKAGE)}) == 3


def test_a_prebuilt_backend_needs_no_compiler_and_serves_only_its_pytorch(
    compiler, tmp_path, monkeypatch
):
    compiler("exit 1")
    binary = build.load().__file__
    monkeypatch.setattr(build, "PREBUILT", tmp_path)
    prebuilt = build.prebuilt_path(sysconfig.get_config_var("SOABI"))
    prebuilt.symlink_to(binary)
    assert build.find_or_build(PACKAGE) == prebuilt
    monkeypatch.setattr(build.torch.version, "git_version", "another")
    with pytest.raises(RuntimeError, match="does not compile"):
        build.find_or_build(PACKAGE)


@pytest.mark.parametrize("version", ["2.9.1+cu128", "2.10.0a0+git1234", "1.13.1"])
def test_an_old_pytorch_gets_one_sentence(version, monkeypatch):
    monkeypatch.setattr(build.torch, "__version__", version)
    with pytest.raises(RuntimeError) as refusal:
        load_afresh()
    assert (
        str(refusal.value) == f"Tutti's backend needs PyTorch 2.11 or later, and this is {version}."
    )


@pytest.mark.parametrize("first", ["mpi4py", "tutti"])
def test_mpi4py_works_in_the_same_process(first):
    if not (interpreter := os.environ.get("MPI4PY_PYTHON")):
        pytest.skip("it needs mpi4py and MPICH, which ./dev test python installs")
    script = """
import sys, tutti
if sys.argv[1] == "mpi4py":
    from mpi4py import MPI
for _ in range(2):
    with tutti.init() as world:
        from mpi4py import MPI
        sys.stdout.write(f"sums {world.allreduce(1).wait()} {MPI.COMM_WORLD.allreduce(1)}\\n")
"""
    mpiexec = Path(interpreter).with_name("mpiexec")
    run = subprocess.run(
        [mpiexec, "-n", "2", interpreter, "-c", script, first],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (run.returncode, run.stdout) == (0, "sums 2 2\n" * 4), run.stderr
