"""Adds Tutti's collectives to the dumps of PyTorch's flight recorder for CPU backends."""

import functools
import json
import os
import pickle
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch._C import _distributed_c10d

SIZE_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
DEFAULT_SIZE = 2000  # entries, as in PyTorch
FIRST_GROUP_ID = 1 << 20  # above those of Gloo's groups in the same dump

Shapes = list[tuple[str, list[int]]]  # each tensor's type and sizes

recorder: ModuleType | None = None  # the backend's module, once it records


def stacked(shapes: Shapes, ranks: int) -> Shapes:
    """The analyser expects one tensor for all ranks' blocks, where the call has a list."""
    return [(dtype, [ranks, *sizes]) for dtype, sizes in shapes[:1]]


def as_entry(record: tuple[Any, ...], with_stack: bool) -> dict[str, Any]:
    number, group_id, name, description, ranks, sequence, title, inputs, outputs = record[:9]
    timeout_ms, created_ns, completed_ns, retired, stack = record[9:]
    kind = title.removeprefix("tutti:")
    if kind == "all_gather" and len(outputs) > len(inputs):
        outputs = stacked(outputs, len(ranks))
    elif kind == "reduce_scatter" and inputs == outputs:
        inputs = stacked(inputs, len(ranks))
    entry = {
        "record_id": number,
        "pg_id": FIRST_GROUP_ID + group_id,
        "process_group": (name, description),
        "collective_seq_id": sequence,
        "p2p_seq_id": 0,
        "op_id": sequence,
        "profiling_name": f"gloo:{kind}",  # the analyser refuses a backend that it does not know
        "time_created_ns": created_ns,
        "state": "completed" if completed_ns else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": completed_ns,
        "retired": retired,
        "timeout_ms": timeout_ms,
        "is_p2p": False,
    }
    for side, shapes in (("input", inputs), ("output", outputs)):
        entry[f"{side}_dtypes"] = [dtype for dtype, _ in shapes]
        entry[f"{side}_sizes"] = [sizes for _, sizes in shapes]
    if with_stack:
        entry["frames"] = [{"name": f, "filename": file, "line": line} for f, file, line in stack]
    return entry


def add_records(dump: dict[str, Any], options: dict[str, Any], backend: ModuleType) -> None:
    with_stacks = options.get("includeStackTraces", False) is not False
    records = sorted(backend.recorded(with_stacks))
    for _, _, name, description, ranks, *_ in records:
        dump.setdefault("pg_config", {})[name] = {
            "name": name,
            "desc": description,
            "ranks": str(ranks),
        }
    if options["includeCollectives"] is False:
        return
    entries = [as_entry(record, with_stacks) for record in records]
    if options["onlyActive"]:
        entries = [entry for entry in entries if entry["state"] != "completed"]
    entries += dump.get("entries", [])
    dump["entries"] = sorted(entries, key=lambda entry: entry["time_created_ns"])


def extend(
    function: str,
    parameters: tuple[str, ...],
    decode: Callable[[bytes], Any],
    encode: Callable[[Any], bytes],
) -> None:
    original = getattr(_distributed_c10d, function)

    @functools.wraps(original)
    def dump(*arguments: Any, **keywords: Any) -> bytes:
        encoded: bytes = original(*arguments, **keywords)
        options = dict.fromkeys(parameters) | dict(zip(parameters, arguments, strict=False))
        options |= keywords
        if options["backend"] not in (None, "gloo") or not recorder:
            return encoded
        add_records(decoded := decode(encoded), options, recorder)
        return encode(decoded)

    setattr(_distributed_c10d, function, dump)


def extend_dumps() -> None:
    extend(
        "_dump_fr_trace",
        ("includeCollectives", "includeStackTraces", "onlyActive", "backend"),
        pickle.loads,
        pickle.dumps,
    )
    extend(
        "_dump_fr_trace_json",
        ("includeCollectives", "onlyActive", "backend"),
        json.loads,
        lambda dump: json.dumps(dump).encode(),
    )


def start_recording(backend: ModuleType) -> None:
    """A call stack costs as much as a small collective, so stacks need a size that is asked for."""
    global recorder
    size, stacks = DEFAULT_SIZE, False
    for name in reversed(SIZE_VARIABLES):
        if text := os.environ.get(name, "").strip():
            if not text.removeprefix("-").isdecimal():
                raise ValueError(f"{name} is {text!r}; it must be a number of entries")
            size, stacks = max(int(text), 0), True
    backend.configure_recorder(size, stacks)
    recorder = backend
