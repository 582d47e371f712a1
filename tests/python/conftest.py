"""Gives each test file the harness's assertions in full, and keeps the caller's job out of them."""

import os

import pytest

pytest.register_assert_rewrite("ranks")

for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
    os.environ.pop(name, None)
# A thread pool would not survive the fork of a rank.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
