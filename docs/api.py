"""Makes docs/api.md from the public headers. With --check, fails if that page is out of date.

A header opens with a comment on its subject. A later comment that stands alone begins a section,
and its first sentence is the title. Every declaration has a comment above it or at its end.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/api.md"
FIRST = [
    "tutti",
    "base",
    "world",
    "future",
    "collectives",
    "messages",
    "group",
    "recovery",
    "adapter",
]
WIDTH = 100

PRIVATE = "/* The rest is how it works"
NOISE = re.compile(r"^#(include .*|ifndef TUTTI_\w+_H|define TUTTI_\w+_H)\n|\n#endif\n\Z", re.M)
ITEM = re.compile(
    r"""
    \n* (?: /\*\ (?P<above> (?s:.*?) ) \ \*/\n )?
    (?: (?= \n | \Z )
      | (?P<conditional> \#ifdef (?s:.*?) \n\#endif\n )
      | (?P<code> \#define\ .*? (?: \n\#define\ [^/\n]* )*? (?= \ +/\* | \n(?!\#define) )
                | [a-zA-Z] [^;{]* (?: \{ (?s:.*?) \n\} [^;]* )? ;
        ) (?: \ +/\*\ (?P<after> .* ) \ \*/ )? \n
    )""",
    re.X,
)


@dataclass
class Entry:
    """A declaration, or without code the start of a section."""

    comment: str
    code: str = ""

    @property
    def name(self) -> str:
        found = re.search(r"^#define (\w+)|^[^{(]*?(\w+)\(|(\w+);$", self.code)
        assert found, self.code
        return found[1] or found[2] or found[3]

    @property
    def title(self) -> str:
        """Anchors ignore case, and TUTTI_OPTIONS must not take that of tutti_options."""
        return f"define {self.name}" if self.code.startswith("#") else self.name


def entries(header: Path) -> Iterator[Entry]:
    text = NOISE.sub("\n", header.read_text().partition(PRIVATE)[0]).rstrip() + "\n"
    at = 0
    while at < len(text):
        item = ITEM.match(text, at)
        if not item or item.end() == at:
            sys.exit(f"{header}: cannot read what follows: {text[at : at + 80].strip()}")
        at = item.end()
        code = item["code"] or item["conditional"]
        if item["after"]:
            yield Entry(item["after"][0].upper() + item["after"][1:] + ".", code)
        elif not item["above"]:
            sys.exit(f"{header}: this has no comment: {code.splitlines()[0]}")
        elif not item["conditional"]:
            yield Entry(re.sub(r"\n \* ?", "\n", item["above"]), code or "")


def fill(text: str, indent: int = 0) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def signature(code: str) -> str:
    if not code.startswith(("TUTTI_API", "static")):
        return code.expandtabs()
    line = " ".join(code.split()).removeprefix("TUTTI_API ").removeprefix("TUTTI_NODISCARD ")
    line = line.replace("* tutti_", "*tutti_")
    # Only the space after a comma may become a line's end.
    return fill(re.sub(r"(?<!,) ", "\0", line), line.index("(") + 1).replace("\0", " ")


def prose(comment: str, anchors: dict[str, str]) -> str:
    def mark(word: re.Match[str]) -> str:
        if word[0] in anchors:
            return f"[`{word[0]}`](#{anchors[word[0]]})"
        return word[0] if word[0].startswith("`") else f"`{word[0]}`"

    marked = re.sub(r"`[^`]*`|<tutti/\w+\.h>|\b[A-Za-z]+_\w+", mark, comment)
    return "\n\n".join(
        fill(re.sub(r"^(\w+\.) ", r"**\1** ", paragraph)) for paragraph in marked.split("\n\n")
    )


def blocks(headers: dict[str, list[Entry]]) -> Iterator[str]:
    declarations = [entry for header in headers.values() for entry in header if entry.code]
    anchors = {entry.name: entry.title.lower().replace(" ", "-") for entry in declarations}

    yield "# API reference"
    yield "`./dev docs` makes this page from [the headers](../include/tutti). Edit those."
    yield fill(" · ".join(f"[{name}](#{name.replace('.', '')})" for name in headers))
    for name, (opening, *rest) in headers.items():
        yield f"## {name}"
        yield prose(opening.comment, anchors)
        level = "###"
        for entry in rest:
            if entry.code:
                yield f"{level} {entry.title.replace('define', '#define')}"
                yield f"```c\n{signature(entry.code)}\n```"
                yield prose(entry.comment, anchors)
            else:
                title, text = re.split(r"\.\s*", entry.comment, maxsplit=1)
                yield f"### {title}"
                yield prose(text, anchors)
                level = "####"


def page() -> str:
    files = {file.stem: file for file in sorted((ROOT / "include/tutti").glob("*.h"))}
    adapters = [stem for stem, file in files.items() if PRIVATE in file.read_text()]
    order = FIRST + [stem for stem in files if stem not in FIRST + adapters] + adapters
    headers = {files[stem].name: list(entries(files[stem])) for stem in order}
    return "\n\n".join(filter(None, blocks(headers))) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes docs/api.md from the public headers.")
    parser.add_argument("--check", action="store_true", help="only compare it with the headers")
    if not parser.parse_args().check:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit("docs/api.md differs from the headers; run ./dev docs")


if __name__ == "__main__":
    main()
