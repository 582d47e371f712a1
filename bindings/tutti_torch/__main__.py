"""Compiles Tutti's PyTorch backend for the installed PyTorch, unless that is done already, and
prints where it is."""

import argparse
import sys


def main() -> None:
    argparse.ArgumentParser(prog="python -m tutti_torch", description=__doc__).parse_args()
    try:
        from tutti_torch.build import load

        print(load().__file__)
    except (ImportError, RuntimeError) as error:
        sys.exit(f"tutti_torch: {error}")


if __name__ == "__main__":
    main()
