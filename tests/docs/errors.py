"""Fails unless docs/errors.md and the library's messages are in step.

The first column of that page quotes messages, with … for whatever varies. Each quote must be part
of a string in the source. Each string of three words or more must be quoted, unless it is no
error or warning, or is passed to one of the functions that refuse an argument by its name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from manual import LIBRARY, ROOT, finish, first_column, sources

PAGE = ROOT / "docs/errors.md"
# The words of the doctor, the log and the metrics.
REPORTS = {"dump.c", "examine.c", "journal.c", "prometheus.c", "status.c"}
NEEDS_NO_ROW = re.compile(
    r"\b(op_invalid|refuse_argument|refuse|require)\("
    r"|_Static_assert|\(&[\w>.-]+,\s+TUTTI_LOG_(INFO|DEBUG)|peer_log|snprintf|\\n"
)
STRING = r'"((?:\\.|[^"\\])*)"|(PRI[a-zA-Z]\d+)'
TOKEN = re.compile(rf"/\*(?s:.*?)\*/|#include.*|'(?:\\.|[^\\'])'|(?P<text>(?:(?:{STRING})\s*)+)")


@dataclass
class Message:
    file: Path
    text: str
    needs_row: bool


def messages(file: Path) -> Iterator[Message]:
    code = file.read_text()
    for token in TOKEN.finditer(code):
        if not token["text"]:
            continue
        text = "".join(part or macro[3:4] for part, macro in re.findall(STRING, token["text"]))
        text = re.sub(r"%[#.*\d]*[hlz]*[a-zA-Z]", "…", text)
        start = max(code.rfind(end, 0, token.start()) for end in (";\n", "{\n", "}\n"))
        exempt = file.name in REPORTS or NEEDS_NO_ROW.search(code, max(start, 0), token.end())
        yield Message(
            file, text, not exempt and sum(word[0].isalpha() for word in text.split()) >= 3
        )


def problems() -> Iterator[str]:
    found = [message for file in sources(*LIBRARY) for message in messages(file)]
    for quote in first_column(PAGE):
        pattern = re.compile(".*".join(re.escape(part.strip()) for part in quote.split("…")))
        quoted = [message for message in found if pattern.search(message.text)]
        if not quoted:
            yield f"{PAGE} quotes a message that the source lacks: {quote}"
        for message in quoted:
            message.needs_row = False
    for message in found:
        if message.needs_row:
            yield f"{PAGE} has no row for this, from {message.file}: {message.text}"


finish(problems())
