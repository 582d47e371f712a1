"""The manual's Python programs, which tests/docs/blocks.py takes out of its pages."""

import sys

import pytest
from test_package import ROOT, python


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("hook.py", "True"),
        ("job.py", "0.5"),
        ("objects.py", "{'rate': 0.1} 2.0 ['rank 0', 'rank 1']"),
        ("elastic.py", "100 steps on 2 ranks"),
        ("own.py", "[12 18]"),
        ("tasks.py", "[2. 2.] [0 2]"),
        ("train.py", "tensor([2., 2., 2., 2.])"),
        ("elastic_train.py", "weight 3.000"),
    ],
)
def test_a_program_prints_its_result_on_both_ranks(name, line, tmp_path):
    python("-B", ROOT / "tests/docs/blocks.py", tmp_path)
    output = python("-m", "tutti", "run", "-n", 2, sys.executable, tmp_path / "blocks" / name)
    assert output.count(f"{line}\n") == 2, output
