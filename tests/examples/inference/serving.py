"""Runs the server's ranks on loopback, by plain variables, and is its client."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

PATIENCE_SECONDS = 120  # anything that takes longer counts as a hang
PROGRAM = os.environ.get("INFERENCE", "inference")
BROKEN = (ConnectionError, http.client.HTTPException)

Lines = list[dict[str, Any]]
Process = subprocess.Popen[bytes]


def until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)


def reserve_port() -> socket.socket:
    """Keeps other tests from getting the port, but lets a server listen on it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Client(http.client.HTTPConnection):
    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=PATIENCE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, path: str) -> str:
        self.request("GET", path)
        return self.getresponse().read().decode()

    def holder_pid(self) -> int:
        """Rank 0 holds this connection, even if it has just been evicted."""
        return int(json.loads(self.get("/health"))["ranks"][0]["pid"])

    def pids(self) -> list[int]:
        """Of the living ranks."""
        return [rank["pid"] for rank in json.loads(self.get("/health"))["ranks"] if rank["alive"]]

    def metric(self, name: str) -> int:
        return int(self.get("/metrics").split(f"\ninference_{name} ")[1].split()[0])

    def start(self, request: dict[str, Any]) -> http.client.HTTPResponse:
        self.request("POST", "/generate", json.dumps(request))
        response = self.getresponse()
        assert response.status == 200, response.read()
        return response

    def generate(self, request: dict[str, Any]) -> Lines:
        return read_lines(self.start(request))


def read_lines(response: http.client.HTTPResponse) -> Lines:
    return [json.loads(line) for line in response.read().splitlines()]


def living_pids(port: int) -> list[int]:
    """Empty while nobody serves the port."""
    with contextlib.suppress(*BROKEN), Client(port) as client:
        return client.pids()
    return []


class Job:
    """It starts a rank again at once if that fails, as a service manager would."""

    def __init__(self, model: Path, ranks: int, timeout_ms: int = 60000) -> None:
        self.holders = [reserve_port(), reserve_port()]
        self.port, meeting_port = (holder.getsockname()[1] for holder in self.holders)
        self.command = [PROGRAM, f"--model={model}", f"--port={self.port}"]
        self.command.append(f"--timeout={timeout_ms}")
        self.meeting = {**os.environ, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(meeting_port)}
        self.log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.lock, self.closing = threading.Lock(), False
        self.ended: list[Process] = []
        self.processes = [self.spawn(rank, ranks) for rank in range(ranks)]
        self.threads = [threading.Thread(target=self.supervise, args=[r]) for r in range(ranks)]
        for thread in self.threads:
            thread.start()

    def spawn(self, rank: int, ranks: int) -> Process:
        variables = {**self.meeting, "RANK": str(rank), "WORLD_SIZE": str(ranks)}
        return subprocess.Popen(self.command, env=variables, stdout=self.log, stderr=self.log)

    def supervise(self, rank: int) -> None:
        while True:
            status = self.processes[rank].wait()
            with self.lock:
                old, again = self.processes[rank], status != 0 and not self.closing
                if again:
                    self.processes[rank] = self.spawn(rank, len(self.processes))
                self.ended.append(old)
            if not again:
                return

    def find(self, pid: int) -> Process:
        """The latest process with that id, since ids are used again in a long run."""
        with self.lock:
            return next(p for p in reversed(self.ended + self.processes) if p.pid == pid)

    def output(self) -> str:
        return Path(self.log.name).read_text(errors="replace")

    def is_whole(self) -> bool:
        return sorted(living_pids(self.port)) == sorted(process.pid for process in self.processes)

    def __enter__(self) -> Self:
        try:
            until("the server is up", lambda: self.ended or self.is_whole())
            assert not self.ended, "a rank has ended"
        except BaseException as error:
            self.__exit__(None, error)
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        with self.lock:
            self.closing = True
            for process in self.processes:
                process.kill()
        for thread in self.threads:
            thread.join()
        if error:
            error.add_note(f"The end of the server's output:\n{self.output()[-4000:]}")
        for holder in self.holders:
            holder.close()
        self.log.close()
