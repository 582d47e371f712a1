"""Fails unless the manual has each variable that the product reads and each field of tutti_config,
and docs/settings.md lists no other variable."""

import re
from collections.abc import Iterator

from manual import LIBRARY, ROOT, finish, first_column, prose, sources

PAGE = ROOT / "docs/settings.md"


def variables() -> set[str]:
    """Names reach getenv through tables too, so this takes each string that looks like one."""
    texts = [file.read_text() for file in sources(*LIBRARY, "tools", "bindings")]
    readers = "".join(text for text in texts if re.search(r"getenv|os\.environ", text))
    return {
        *re.findall(r'(?:getenv\(|environ\.get\(|environ\[|\{)"([A-Z][A-Z_]+)"', readers),
        *re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', readers),
    }


def fields() -> list[str]:
    header = (ROOT / "include/tutti/world.h").read_text()
    struct = header[header.index("struct tutti_config {") : header.index("} tutti_config;")]
    return [name for name in re.findall(r"^\t[\w *]*?(\w+);", struct, re.M) if name != "size"]


def problems() -> Iterator[str]:
    read, listed = variables(), set(first_column(PAGE))
    launchers = prose(ROOT / "docs/clusters.md")
    for name in sorted(read - listed):
        if name.startswith("TUTTI_") or f"`{name}`" not in launchers:
            yield f"{PAGE} has no row for the variable {name}"
    for name in sorted(listed - read):
        if re.fullmatch("[A-Z_]+", name):
            yield f"{PAGE} has a row for {name}, which nothing reads"
    for name in fields():
        if f"`{name}`" not in prose(PAGE):
            yield f"{PAGE} lacks the field {name}"


finish(problems())
