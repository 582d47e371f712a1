"""Tests the ABI check: makes changes to a copy of the headers, and expects a verdict on each."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import abi

Edit = tuple[str, str]  # a pattern and its replacement, for the headers and the version script

LAST_NODE = r"\n\}[ \w.]*;\n\Z"
APPEND_OPTION = (r"\} tutti_options;", r"int64_t later; \g<0>")
ALLOWED: dict[str, list[Edit]] = {
    "a function in a new node": [
        (r"TUTTI_API [^;]*tutti_version\(void\);", r"\g<0> TUTTI_API int tutti_later(void);"),
        (LAST_NODE, r"\g<0>TUTTI_1.99 { tutti_later; } TUTTI_1.0;"),
    ],
    "fields at the end of structs that start with their size": [
        APPEND_OPTION,
        (r"\} tutti_config;", r"const char *later; \g<0>"),
    ],
    "a new enum value and a new constant": [
        (r"\} tutti_status;", r"TUTTI_LATER = 99 \g<0>\n#define TUTTI_LATER_MAX 1\n"),
    ],
}
# Each has a word that the report must contain.
FORBIDDEN: dict[str, list[Edit]] = {
    "tutti_version": [(r"TUTTI_API [^;]*tutti_version\(void\);", "")],
    "tutti_rank": [(r"\ttutti_rank;", ""), (LAST_NODE, r"\g<0>TUTTI_1.99 { tutti_rank; };")],
    "tutti_wait": [(r"(tutti_wait\(tutti_future [^;]*)int64_t", r"\1int")],
    "TUTTI_TIMEOUT": [("TUTTI_TIMEOUT = 3", "TUTTI_TIMEOUT = 33")],
    "TUTTI_NAME_MAX": [(r"#define TUTTI_NAME_MAX ", r"\g<0>1 + ")],
    "inserted": [(r"\tconst char \*algorithm;", r"void *inserted; \g<0>")],
    "timeout_ms": [(r"\tint64_t timeout_ms;", "double timeout_ms;"), APPEND_OPTION],
    "renamed": [(r"\*algorithm;", "*renamed;")],
    "tutti_buffer": [(r"\} tutti_buffer;", r"int64_t later; \g<0>")],
}


def describe(edits: list[Edit], folder: Path) -> Path:
    shutil.copytree(abi.ROOT / "include", folder)
    exports = Path(shutil.copy(abi.EXPORTS, folder))
    for pattern, replacement in edits:
        total = 0
        for file in (exports, *folder.glob("tutti/*.h")):
            text, count = re.subn(pattern, replacement, file.read_text())
            file.write_text(text)
            total += count
        if not total:
            sys.exit(f"FAILED: nothing matches {pattern}")
    abi.describe(folder, exports, folder)
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        before = describe([], Path(work, "before"))
        for number, (name, edits) in enumerate((ALLOWED | FORBIDDEN).items()):
            report = abi.incompatibilities(before, describe(edits, Path(work, str(number))))
            if name in ALLOWED and report:
                sys.exit(f"FAILED: the ABI check refuses {name}\n{report}")
            if name in FORBIDDEN and name not in report:
                sys.exit(f"FAILED: the ABI check overlooks the change to {name}\n{report}")
    print(f"ok: the ABI check allows {len(ALLOWED)} changes and refuses {len(FORBIDDEN)}")


if __name__ == "__main__":
    main()
