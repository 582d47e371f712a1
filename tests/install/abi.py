"""Describes the binary interface, and compares it with the description in abi/.

    abi.py record                   writes abi/ from the checkout
    abi.py check HEADERS LIBRARY    fails unless programs built for abi/ can run on these

abidw reads a stand-in for the library: an empty definition of each function in the public headers,
linked with the real version script. So the description has nothing private, and does not depend on
the processor or on how the library was optimised. Numeric constants are in a list.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
RECORDED = ROOT / "tests/install/abi"
EXPORTS = ROOT / "cmake/exports.map"
INCLUDE = "#include <tutti/tutti.h>\n"
NOT_CONSTANTS = re.compile("TUTTI_(API|NODISCARD|VERSION_.*)")
ABIDW_OPTIONS = (
    *("--no-architecture", "--no-comp-dir-path", "--no-corpus-path", "--no-elf-needed"),
    *("--no-parameter-names", "--no-show-locs", "--type-id-style", "hash"),
)


def run(*command: str | Path, source: str = "", folder: Path | None = None) -> str:
    return subprocess.run(
        command, input=source, cwd=folder, check=True, text=True, stdout=subprocess.PIPE
    ).stdout


def describe_functions(headers: Path, exports: Path, work: Path) -> str:
    gcc = ("gcc", "-std=gnu2x", "-w", f"-I{headers}")
    run(*gcc, "-fsyntax-only", "-aux-info", work / "prototypes", "-xc", "-", source=INCLUDE)
    prototypes = re.findall(r"/tutti/\w+\.h:.* extern (.*);", (work / "prototypes").read_text())
    (work / "tutti.c").write_text(INCLUDE + "".join(f"{each} {{}}\n" for each in prototypes))
    linking = ("-shared", "-fPIC", "-nostdlib", f"-Wl,--version-script={exports}")
    run(*gcc, "-g", *linking, "-o", "tutti.so", "tutti.c", folder=work)
    return run("abidw", *ABIDW_OPTIONS, work / "tutti.so")


def describe_constants(headers: Path, work: Path) -> str:
    gcc = ("gcc", f"-I{headers}", "-xc", "-")
    macros = re.findall(r'#define (TUTTI_\w+) [^\s"]', run(*gcc, "-E", "-dM", source=INCLUDE))
    enumerators = re.findall(r"\bTUTTI_\w+", run(*gcc, "-E", "-P", source=INCLUDE))
    names = sorted(name for name in {*macros, *enumerators} if not NOT_CONSTANTS.fullmatch(name))
    lines = "".join(f'__builtin_printf("{name} %lld\\n", (long long){name});' for name in names)
    run(*gcc, "-o", work / "constants", source=f"{INCLUDE}int main(void) {{ {lines} }}")
    return run(work / "constants")


def describe(headers: Path, exports: Path, into: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        (into / "tutti.xml").write_text(describe_functions(headers, exports, Path(work)))
        (into / "constants.txt").write_text(describe_constants(headers, Path(work)))


def starts_with_its_size(struct: ElementTree.Element) -> bool:
    first = struct.find("data-member/var-decl")
    return first is not None and first.get("name") == "size"


def drop_additions(old: ElementTree.Element, new: ElementTree.Element) -> None:
    """Takes out what may be added. abidiff's own suppressions would hide other changes with it."""
    known = {enumerator.get("name") for enumerator in old.iterfind(".//enumerator")}
    for enum in new.iterfind(".//enum-decl"):
        for enumerator in enum.findall("enumerator"):
            if enumerator.get("name") not in known:
                enum.remove(enumerator)

    for before in filter(starts_with_its_size, old.iterfind(".//class-decl")):
        bits = before.attrib["size-in-bits"]
        for struct in new.iterfind(f".//class-decl[@name='{before.get('name')}']"):
            for field in struct.findall("data-member"):
                if int(field.attrib["layout-offset-in-bits"]) >= int(bits):
                    struct.remove(field)
                    struct.set("size-in-bits", bits)


def incompatibilities(old: Path, new: Path) -> str:
    """What a program that was built for one description would miss in the other, or ""."""
    kept = (new / "constants.txt").read_text().splitlines()
    lost = [line for line in (old / "constants.txt").read_text().splitlines() if line not in kept]
    report = "".join(f"This constant is gone or has another value: {line}\n" for line in lost)

    tree = ElementTree.parse(new / "tutti.xml")
    drop_additions(ElementTree.parse(old / "tutti.xml").getroot(), tree.getroot())
    with tempfile.NamedTemporaryFile() as file:
        tree.write(file.name)
        options = ("--no-default-suppression", "--no-added-syms", "--harmless")
        abidiff = subprocess.run(
            ("abidiff", *options, old / "tutti.xml", file.name), text=True, stdout=subprocess.PIPE
        )
    if abidiff.returncode:
        report += f"{abidiff.stdout}abidiff has ended with status {abidiff.returncode}\n"
    return report


def check(headers: Path, library: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        describe(headers, EXPORTS, Path(work))
        report = incompatibilities(RECORDED, Path(work))
    exported = run("nm", "-D", "--defined-only", library).split()
    for symbol in ElementTree.parse(RECORDED / "tutti.xml").iterfind(".//elf-symbol"):
        if (name := f"{symbol.get('name')}@@{symbol.get('version')}") not in exported:
            report += f"The library does not export {name}\n"
    if report:
        sys.exit(f"FAILED: the ABI has changed; see CONTRIBUTING.md\n{report}")
    print("ok: the ABI is compatible with its description")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record"]:
            describe(ROOT / "include", EXPORTS, RECORDED)
        case ["check", headers, library]:
            check(Path(headers).resolve(), Path(library))
        case _:
            sys.exit(__doc__)
