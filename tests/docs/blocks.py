"""With a folder, writes the manual's code to FOLDER/blocks. Without, fails unless all is tested.

A block of code has a name after its language, as in "c retry.inc":

    NAME.inc  a fragment of C, which a test includes where it has set the scene
    NAME.c    a whole program, which CMake builds and a test runs
    NAME.py   a whole program, which tests/python/test_docs.py runs
    A/PATH    a passage from that file of the tree, and tested with it
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from manual import ROOT, Block, blocks, finish, pages, sources

NO_CODE = {"text", "sh", "console", "cmake"}
GENERATED = ROOT / "docs/api.md"  # its blocks are the headers


def code_blocks() -> list[Block]:
    found = (block for page in pages() if page != GENERATED for block in blocks(page))
    return [block for block in found if block.language not in NO_CODE]


def unindented(code: str) -> str:
    return "\n".join(line.strip() for line in code.splitlines())


def problems() -> Iterator[str]:
    tests = "".join(file.read_text() for file in sources("tests") if file.name != "blocks.py")
    seen = set()
    for block in code_blocks():
        place, file = f"{block.page}:{block.line}", ROOT / block.name
        if not block.name:
            yield f"{place}: this block needs a language and a name; see {__file__}"
        elif "/" in block.name:
            if not file.is_file() or unindented(block.code) not in unindented(file.read_text()):
                yield f"{place}: this is no passage from {block.name}"
        elif block.name in seen:
            yield f"{place}: another block is called {block.name}"
        elif f'"{block.name}"' not in tests:
            yield f"{place}: no test uses {block.name}"
        seen.add(block.name)


def extract(folder: Path) -> None:
    """Leaves alone what has not changed, so that nothing is compiled again."""
    files = {
        folder / block.name: f'#line {block.line} "{block.page}"\n{block.code}'
        for block in code_blocks()
        if block.name and "/" not in block.name
    }
    folder.mkdir(parents=True, exist_ok=True)
    for file in set(folder.iterdir()) - set(files):
        file.unlink()
    for file, text in files.items():
        if not file.exists() or file.read_text() != text:
            file.write_text(text)


if len(sys.argv) > 1:
    extract(Path(sys.argv[1]) / "blocks")
else:
    finish(problems())
