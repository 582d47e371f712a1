"""Frameworks that know only Gloo run on Tutti under the switch, and get Gloo's losses."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest
from test_package import python

TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=localhost")


@pytest.mark.parametrize(
    ("framework", "package"),
    [("accelerate", "accelerate"), ("trainer", "transformers"), ("lightning", "lightning")],
)
def test_losses_match_gloos(framework, package, tmp_path):
    if os.environ.get("TUTTI_TEST_FULL") != "1" or not importlib.util.find_spec(package):
        pytest.skip(f"`./dev test full python` installs {package} and runs this")

    def result(*switch):
        script = Path(__file__).with_name("in_framework.py")
        python(*switch, *TORCHRUN, "--nproc-per-node=2", script, framework, tmp_path)
        return json.loads((tmp_path / "result").read_text())

    gloo, tutti = result(), result("-m", "tutti_torch", "run", sys.executable)
    assert (gloo["backend"], tutti["backend"]) == ("gloo", "tutti")
    assert tutti["losses"] == pytest.approx(gloo["losses"], rel=1e-5)
    assert tutti["losses"][-1] < tutti["losses"][0]
