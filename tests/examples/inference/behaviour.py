"""Checks of the server with the tiny model. The argument names the one to run."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tiny_gpt2
from serving import (
    PATIENCE_SECONDS,
    PROGRAM,
    Client,
    Job,
    living_pids,
    read_lines,
    reserve_port,
    until,
)

REQUEST = {"prompt": "The capital of France is", "max_tokens": 16}


@contextlib.contextmanager
def stopped(pid: int) -> Iterator[None]:
    """No step can finish while a rank is stopped, so requests stay in flight."""
    os.kill(pid, signal.SIGSTOP)
    until("it has stopped", lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
    yield
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)


def bad_requests(model: Path) -> None:
    bodies = {
        b"": "not JSON",
        b'{"prompt": "\xff"}': "not JSON",
        b"[]": "Expected object",
        b'{"prompt": 1}': "Expected string",
        b'{"prompt": "a", "max_token": 1}': "max_token",
        b'{"prompt": ""}': "prompt must have 1 to 16384 bytes",
        b'{"prompt": "%s"}' % (b"a" * 16385): "prompt must have 1 to 16384 bytes",
        b'{"prompt": "%s"}' % (b"a" * 16384): "the prompt's 4096 tokens and max_tokens",
        b'{"prompt": "xy", "max_tokens": 127}': "may add up to 128 at most",
        b'{"prompt": "a", "max_tokens": 0}': "max_tokens must be from 1 to 127",
        b'{"prompt": "a", "max_tokens": 4294967297}': "max_tokens must be from 1 to 127",
        b'{"prompt": "a", "temperature": -1}': "temperature must be from 0 to 100",
        b'{"prompt": "a", "seed": -1}': "seed must be from 0 to 4294967295",
    }

    def expect(status: int, message: str) -> None:
        response = client.getresponse()
        error = json.loads(response.read())["error"]
        assert response.status == status and message in error, (response.status, error, message)

    with Job(model, 1) as job, Client(job.port) as client:
        for body, message in bodies.items():
            client.request("POST", "/generate", body)
            expect(400, message)
        client.request("GET", "/generate")
        expect(405, "POST")
        client.request("GET", "/other")
        expect(404, "no such path")
        client.request("POST", "/generate", iter([b" " * 100000] * 2))
        expect(413, "131072 bytes")
        client.request("POST", "/generate", headers={"Content-Length": "131073"})
        expect(413, "131072 bytes")
        assert client.generate({"prompt": "x", "max_tokens": 127})[-1]["prompt_tokens"] == 1


def bad_models(model: Path) -> None:
    weights = (model / "model.safetensors").read_bytes()
    for name, old, new, message in [
        ("config.json", b'"gpt2"', b'"llama"', 'model_type must be "gpt2"'),
        ("config.json", b'"n_layer": 2', b'"n_layer": 3', "has no tensor h.2.ln_1."),
        ("config.json", b'"n_embd": 48', b'"n_embd": 96', "must be F32 with the shape [285, 96]"),
        ("model.safetensors", weights[-8:], b"", "cut short or damaged"),
        ("model.safetensors", b"\0\0{", b"\0\1{", "has no valid header"),
        ("vocab.json", b'"a": 64', b'"a": 285', "a number below 285"),
        ("merges.txt", b"h e\n", b"h x\n", "lacks the token 'hx'"),
    ]:
        good = (model / name).read_bytes()
        (model / name).write_bytes(good.replace(old, new, 1))
        run = subprocess.run([PROGRAM, "--model", model], capture_output=True, text=True)
        assert run.returncode == 1 and message in run.stderr, (message, run)
        (model / name).write_bytes(good)


def sampling(model: Path) -> None:
    """The highest of the noisy logits has a Gumbel distribution, whose scale is the temperature."""
    count, temperature = 300, 2
    with Job(model, 2) as job, Client(job.port) as client:
        request = {"prompt": "x", "max_tokens": 1, "temperature": temperature}
        firsts = [client.generate({**request, "seed": seed})[0] for seed in range(count)]
        assert client.generate({**request, "seed": 7})[0] == firsts[7]
    assert len({first["token"] for first in firsts}) > 100
    mean = sum(first["score"] for first in firsts) / count
    deviation = math.dist([first["score"] for first in firsts], [mean] * count) / math.sqrt(count)
    assert abs(deviation / (temperature * math.pi / math.sqrt(6)) - 1) < 0.15, deviation


def cancelling(model: Path) -> None:
    """There are more requests than slots, and every other client leaves."""
    with Job(model, 2) as job, Client(job.port) as observer:
        expected = observer.generate(REQUEST)
        clients = [Client(job.port) for _ in range(40)]
        with stopped(observer.pids()[1]):
            responses = [client.start(REQUEST) for client in clients]
            for client in clients[::2]:
                client.close()
            until("they are cancelled", lambda: observer.metric("open_requests") == 20)
        assert all(read_lines(response) == expected for response in responses[1::2])
        assert observer.metric("cancelled_requests_total") == 20
        assert observer.metric("finished_requests_total") == 21
        assert observer.metric("tokens_total") == 21 * (len(expected) - 1)
        assert 'kind="allreduce"' in observer.get("/metrics")


def replacement(model: Path) -> None:
    """A process without a rank joins, and then rank 0 finishes its request and leaves."""
    other_model = tiny_gpt2.write(model.with_name("other"), seed=2)
    with Job(model, 2) as job, Client(job.port) as client, Client(job.port) as late:
        expected, (first, second) = client.generate(REQUEST), client.pids()
        wrong = subprocess.run(
            [*job.command, f"--model={other_model}"],
            env=job.meeting,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert wrong.returncode == 1 and "not the one that the job serves" in wrong.stderr, wrong

        with subprocess.Popen(job.command, env=job.meeting, stdout=job.log) as extra:
            try:
                until("it has joined", lambda: client.pids() == [first, second, extra.pid])
                with stopped(second):
                    response = client.start(REQUEST)
                    os.kill(first, signal.SIGTERM)
                    until("it refuses more", lambda: is_stopping(late))
                assert read_lines(response) == expected
                until("rank 1 has the port", lambda: living_pids(job.port) == [second, extra.pid])
                until("rank 0 has ended", lambda: job.ended)
                assert [(ended.pid, ended.returncode) for ended in job.ended] == [(first, 0)]
                with Client(job.port) as again:
                    assert again.generate(REQUEST) == expected
            finally:
                extra.kill()


def is_stopping(client: Client) -> bool:
    client.request("POST", "/generate", "{}")
    response = client.getresponse()
    return b"is stopping" in response.read() and response.status == 503


def under_tutti_run(model: Path) -> None:
    """Ranks are killed as in the README. A request also outlasts the end of the job."""

    def is_replaced(victim: int) -> bool:
        pids = living_pids(port)
        return len(pids) == 3 and victim not in pids

    with reserve_port() as holder:
        port = holder.getsockname()[1]
        command = ["tutti", "run", "--restart", "-n", "3", PROGRAM, f"--model={model}"]
        with subprocess.Popen([*command, f"--port={port}"]) as launcher:
            try:
                until("the server is up", lambda: living_pids(port))
                with Client(port) as client:
                    expected, (first, second, third) = client.generate(REQUEST), client.pids()
                    with stopped(third):
                        response = client.start(REQUEST)
                        os.kill(third, signal.SIGKILL)
                    assert read_lines(response) == expected
                until("rank 2 is back", lambda: is_replaced(third))
                os.kill(first, signal.SIGKILL)
                until("rank 0 is back", lambda: is_replaced(first))
                with Client(port) as client:
                    assert client.pids()[0] == second
                    with stopped(client.pids()[1]):
                        response = client.start(REQUEST)
                        launcher.terminate()
                    assert read_lines(response) == expected
                launcher.wait(PATIENCE_SECONDS)
            finally:
                launcher.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[sys.argv[1]](tiny_gpt2.write(Path(scratch) / "tiny"))
