"""Reads the manual's pages and the source, for the checks beside this file."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ("runtime", "net", "coll", "gpu", "diag", "world", "workers", "plugins")
FENCE = re.compile(r"^```(\S*) ?(.*)\n((?s:.*?))^```\n", re.M)


@dataclass
class Block:
    """A fenced block: what follows the fence is its language, and then its name."""

    page: Path
    line: int
    language: str
    name: str
    code: str


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, fence.start(3)) + 1, fence[1], fence[2], fence[3])
        for fence in FENCE.finditer(text)
    ]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def first_column(page: Path) -> list[str]:
    """What is written as code in the first column of the page's tables."""
    cells = re.findall(r"^\|([^|]*)\|", prose(page), re.M)
    return [span for cell in cells for span in re.findall(r"`([^`]+)`", cell)]


def sources(*folders: str) -> list[Path]:
    files = (file for folder in folders for file in (ROOT / folder).rglob("*"))
    return sorted(file for file in files if file.suffix in (".c", ".h", ".cpp", ".hpp", ".py"))


def finish(problems: Iterable[str]) -> None:
    report = "\n".join(problems).replace(f"{ROOT}/", "")
    sys.exit(report or 0)
