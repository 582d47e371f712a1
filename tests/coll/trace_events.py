"""Reads the traces in a directory as a strict viewer would, and lists their events for trace.c.

It fails on bad JSON or UTF-8, a time before 0, and slices that overlap on one thread.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any


def show(events: list[dict[str, Any]]) -> None:
    busy_until: dict[tuple[int, int], float] = {}
    for event in sorted(events, key=lambda event: event.get("ts", 0)):
        phase, thread, args = event["ph"], (event["pid"], event["tid"]), event["args"]
        if phase in ("X", "B"):
            if event["ts"] < busy_until.get(thread, 0):
                sys.exit(f"this slice starts too early for its thread: {event}")
            busy_until[thread] = event["ts"] + event.get("dur", math.inf)
        detail = args.get("status") or args.get("error") or args.get("name")
        print(phase, event["pid"], ascii(event["name"]), detail, ascii(args.get("group", "")))


def main() -> None:
    for path in sorted(Path(sys.argv[1]).iterdir()):
        print("file", path.name)
        show(json.loads(path.read_text(encoding="utf-8"))["traceEvents"])


if __name__ == "__main__":
    main()
