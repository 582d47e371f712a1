"""Writes BUILD/once/compile_commands.json, which has one command for each file of BUILD's.

clang-tidy checks a file once for each of its commands, and some files are part of five programs.
A file that is compiled for several MPIs keeps all of its commands, since its code differs.
"""

import json
import sys
from pathlib import Path

build = Path(sys.argv[1])
commands = json.loads((build / "compile_commands.json").read_text())
once = {
    each["command"] if "<mpi.h>" in Path(each["file"]).read_text() else each["file"]: each
    for each in commands
}
(build / "once").mkdir(exist_ok=True)
(build / "once/compile_commands.json").write_text(json.dumps(list(once.values())))
