"""Fails unless each link, anchor, path and name of the API that a page mentions exists, and the
README lists each page of docs/."""

import re
from collections.abc import Iterator
from pathlib import Path

from manual import LIBRARY, ROOT, finish, pages, prose, sources

FOLDERS = "|".join((*LIBRARY, "include", "tools", "bindings", "bench", "examples", "tests", "docs"))


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(page: Path) -> list[str]:
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def broken_links(page: Path) -> Iterator[str]:
    known = {page: anchors(page)}
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page}: the link {link} leads nowhere"
        elif anchor and anchor not in (known.get(target) or anchors(target)):
            yield f"{page}: the link {link} leads to no heading"
    for path in re.findall(rf"(?:^|[ `(])((?:{FOLDERS})/[\w/.-]*[\w/])", prose(page), re.M):
        if not (ROOT / path).exists():
            yield f"{page}: there is no {path}"


def unknown_names(page: Path, known: set[str]) -> Iterator[str]:
    names = re.findall(r"(?<![#-])\btutti_\w*[a-z]\b|\bTUTTI_\w+", page.read_text())
    for name in sorted(set(names)):
        if name not in known:
            yield f"{page}: there is no {name}"


def problems() -> Iterator[str]:
    files = sources(*LIBRARY, "include", "tools", "bindings", "tests")
    files += [*ROOT.glob("cmake/*.*"), *ROOT.glob("tests/**/CMakeLists.txt")]
    files += [ROOT / "CMakeLists.txt", ROOT / "dev"]
    known = {name for file in files for name in re.findall(r"(?i)tutti_\w+", file.read_text())}
    for page in pages():
        yield from broken_links(page)
        yield from unknown_names(page, known)
        if page.parent == ROOT / "docs" and f"docs/{page.name}" not in links(ROOT / "README.md"):
            yield f"README.md does not list {page}"


finish(problems())
