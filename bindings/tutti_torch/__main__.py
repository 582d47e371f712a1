"""Without arguments, compiles Tutti's PyTorch backend for the installed PyTorch, unless that is
done already, and prints where it is."""

import argparse
import os
import sys

from tutti_torch import SWITCH

RUN = "Runs a command, a script or `-m MODULE`, with a Tutti group in place of every Gloo group."


def run(command: list[str]) -> None:
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        sys.exit("tutti_torch: PyTorch will not load Tutti; unset TORCH_DEVICE_BACKEND_AUTOLOAD")
    if command[0].endswith(".py") or command[0].startswith("-"):
        command = [sys.executable, *command]
    try:
        os.execvpe(command[0], command, os.environ | {SWITCH: "on"})
    except OSError as error:
        sys.exit(f"tutti_torch: {command[0]} cannot be run ({error.strerror})")


def main() -> None:
    # argparse would take the command's options for its own.
    word, *command = sys.argv[1:] or [""]
    command = command[command[:1] == ["--"] :]
    if word == "run" and command and command[0] not in ("-h", "--help"):
        run(command)

    parser = argparse.ArgumentParser(prog="python -m tutti_torch", description=__doc__)
    runner = parser.add_subparsers().add_parser("run", help=RUN, description=RUN)
    runner.add_argument("command", nargs="+", metavar="COMMAND")
    parser.parse_args()
    try:
        from tutti_torch.build import load

        print(load().__file__)
    except (ImportError, RuntimeError) as error:
        sys.exit(f"tutti_torch: {error}")


if __name__ == "__main__":
    main()
