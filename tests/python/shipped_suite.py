#!/usr/bin/env python3
"""Runs the distributed tests that ship inside PyTorch, on Gloo and on Tutti, with three ranks.

The suite is imported as if for Gloo, so that Tutti also gets the tests which ask for that name.
Tutti must pass whatever Gloo passes. Without TUTTI_TEST_FULL=1, it runs a sample.
Arguments are names of tests, to run only those.
"""

import collections
import contextlib
import os
import sys
import tempfile
import unittest

os.environ |= {"BACKEND": "gloo", "WORLD_SIZE": "3", "OMP_NUM_THREADS": "1"}
os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "PYTORCH_PRINT_REPRO_ON_FAILURE": "0"}

import torch
import torch._dynamo  # here once, since every rank would import it
from ranks import FORK
from torch.testing._internal import common_distributed
from torch.testing._internal.distributed import distributed_test as suite

from tutti_torch.build import load

SAMPLE_STEP = 8


class Shipped(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(FORK.Process)

    def run_test(self, name, pipe):
        assert torch.distributed.get_backend() == suite.BACKEND
        if "no_sync" in name:
            suite.BACKEND = "gloo"  # for the branch that builds a model; the group stays
        super().run_test(name, pipe)


@contextlib.contextmanager
def captured():
    """Takes the output of the ranks too."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        saved = [os.dup(1), os.dup(2)]
        try:
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)
            yield file
        finally:
            sys.stdout.flush()
            for descriptor, original in enumerate(saved, 1):
                os.dup2(original, descriptor)
                os.close(original)


def run(name, backend):
    """The outcome, and for a failure the story."""
    os.environ["BACKEND"] = suite.BACKEND = backend
    result = unittest.TestResult()
    with captured() as output:
        unittest.TestSuite([Shipped(name)]).run(result)
        output.seek(0)
        story = "".join(trace for _, trace in result.errors + result.failures) + output.read()
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed", story


def main():
    load()
    for backends in common_distributed.DistTestCases.backend_feature.values():
        if "gloo" in backends:
            backends.add("tutti")
    suite.PROFILING_SUPPORTED_BACKENDS.append("tutti")
    suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("tutti")

    names = sys.argv[1:] or unittest.TestLoader().getTestCaseNames(Shipped)
    if not sys.argv[1:] and os.environ.get("TUTTI_TEST_FULL", "0") == "0":
        names = names[::SAMPLE_STEP]
    print(f"== {len(names)} of PyTorch {torch.__version__}'s distributed tests", flush=True)

    counts = {"gloo": collections.Counter(), "tutti": collections.Counter()}
    verdicts = collections.Counter()
    for name in names:
        (gloo, _), (tutti, story) = run(name, "gloo"), run(name, "tutti")
        counts["gloo"][gloo] += 1
        counts["tutti"][tutti] += 1
        if tutti == "passed":
            verdicts["passed"] += 1
        elif tutti == "skipped" and gloo != "passed":
            verdicts["skipped"] += 1
        elif gloo == "failed":
            verdicts["skipped"] += 1
            print(f"{name}: fails with Gloo too", flush=True)
        else:
            verdicts["failed"] += 1
            print(f"{name}: FAILED: {tutti} with Tutti, {gloo} with Gloo\n{story}", flush=True)

    for backend, count in counts.items():
        print(f"{backend}: pass {count['passed']}, fail {count['failed']}, skip {count['skipped']}")
    print("{passed} passed, {failed} failed, {skipped} skipped".format_map(verdicts))
    return int(verdicts["failed"] > 0 or not verdicts["passed"])


if __name__ == "__main__":
    sys.exit(main())
