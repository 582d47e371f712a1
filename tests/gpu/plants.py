"""Plants one bug at a time in gpu/, and fails unless a test on the simulated driver catches it.

Usage: plants.py BUILD [NAME...], where BUILD has gpu_tests, built without link-time optimisation.
A name selects the plants whose names contain it. The sources are not changed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 240  # for a case without a bug
SLOWDOWN, LEAST_SECONDS = 5, 5  # with a bug, a case that takes so much longer has hung


class Plant(NamedTuple):
    name: str
    case: str
    file: str
    right: str
    wrong: str


PLANTS = [
    Plant("the kernel starts before the ranks meet", "nccl/no_kernel_starts_*",
          "nccl/launch.c", ".unchecked = group->launches_unchecked &&", ".unchecked ="),
    Plant("the ranks meet once the kernel has started, not ended", "nccl/an_abort_after_*",
          "nccl/launch.c", "CO_AWAIT(launch, kernel_succeeded(launch));", ""),
    Plant("a context on device 0", "order/nccl_waits_for_earlier_work",
          "cuda/fence.c", "stream_create(&stream, event->device,",
          "stream_create(&stream, device_find(0, error_last()),"),
    Plant("managed memory taken for device memory", "order/managed_memory_belongs_*",
          "cuda/pointers.c", "prefer_current_device(device);", "{}"),
    Plant("managed memory taken for host memory", "order/managed_memory_waits_*",
          "cuda/pointers.c", "prefer_current_device(device);", "*device = TUTTI_NO_DEVICE;"),
    Plant("the per-thread stream as the default", "order/the_default_stream_*",
          "cuda/device.c", "given ? given : TUTTI_LEGACY_STREAM",
          "given ? given : PER_THREAD_STREAM"),
    Plant("the per-thread stream taken for the legacy one", "order/the_per_thread_*",
          "cuda/device.c", "given ? given : TUTTI_LEGACY_STREAM",
          "stream_is_default(given) ? TUTTI_LEGACY_STREAM : given"),
    Plant("a blocking side stream", "order/work_on_the_default_*",
          "cuda/device.c", "CU_STREAM_NON_BLOCKING, highest", "0, lowest"),
    Plant("a host function that wakes nobody", "blocking/a_host_function_*",
          "cuda/fence.c", "eventfd_write((int)(intptr_t)fd, 1);", ""),
    Plant("host functions that are never counted off", "blocking/a_host_function_*",
          "cuda/fence.c", "count % LOOP_WAKEUP", "0"),
    Plant("cuRAND's offset in blocks", "toolbox/each_fill_*",
          "toolbox/random.c", "wide ? 0 : generator->position", "generator->position / 4"),
    Plant("one key of cuRAND for all fills of doubles", "toolbox/later_fills_*",
          "toolbox/random.c", "wide ? key_for_doubles(generator) :", ""),
    Plant("an init that starts again", "blocking/an_init_outlasts_*",
          "nccl/launch.c", "history = communicator ?",
          "history = communicator && communicator->connected ?"),
    Plant("driver calls under the lock", "blocking/no_call_of_staging_*",
          "examine.c", "ask_driver_unlocked(op, found);", "ask_driver(found);"),
    Plant("NCCL 2.26 without blocking", "blocking/nccl_2_26_*",
          "nccl/communicator.c", "nccl_has_fault(FAULT_NONBLOCKING_HANGS)", "false"),
    Plant("a blocking launch that nobody interrupts", "blocking/a_blocking_launch_*",
          "nccl/communicator.c", "loop_now(NULL) >= deadline", "false"),
    Plant("a launch after the call", "nccl/launches_keep_their_place_*",
          "nccl/launch.c", " || keeps_launch_order()", ""),
    Plant("a captured stream that waits for an event", "graphs/a_captured_stream_waits_*",
          "futures.c", "captured ? TUTTI_PENDING :", ""),
    Plant("no limit on pinned memory", "staging/past_the_limit_work_*",
          "cuda/pinned.c", "used + wanted <= limit", "true"),
    Plant("a stalled group that waits for memory", "staging/past_the_limit_the_first_*",
          "staging/pipeline.c", "!stalled && ", ""),
    Plant("NCCL's own maximum of floats", "nccl/minimum_and_maximum_*",
          "nccl/calls.c", "op->group->size > 1;", "false;"),
    Plant("an init in place of a shrink", "nccl/survivors_shrink_the_*",
          "nccl/build.c", "find_parent(launch);", ""),
    Plant("messages through the host", "messages/they_go_through_nccl_*",
          "bypass/bypass.c", "pace->bypass = BYPASS_POSSIBLE;", "{}"),
]  # fmt: skip


def passes(build: Path, case: str, library: Path, seconds: int = SECONDS) -> bool:
    environment = os.environ | {
        "LD_LIBRARY_PATH": f"{library}:{build}/tests/gpu/sim",
        "GPU_TESTS_SECONDS": str(seconds),
    }
    run = subprocess.run(
        [build / "tests/gpu/gpu_tests", case], env=environment, capture_output=True, text=True
    )
    return run.returncode == 0 and " 0 skipped" in run.stdout


def build_with(plant: Plant, build: Path, folder: Path) -> None:
    """Compiles the changed file, and links it with the build's other objects."""
    source = ROOT / "gpu" / plant.file
    right = r"\s+".join(re.escape(word) for word in plant.right.split())
    text, count = re.subn(right, plant.wrong, source.read_text())
    if count != 1:
        sys.exit(f"{source} must have this once, for '{plant.name}': {plant.right}")
    (folder / "planted.c").write_text(text)

    objects = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words[words.index("-o") + 1]
        if Path(entry["file"]) == source:
            compiler = [*words[: words.index("-o")], "-w", "-O0", "-g0", "-s"]
        elif "tutti_objects" in output:
            objects.append(output)
    command = [*compiler, "-shared", "-o", str(folder / "libtutti.so.1"), str(folder / "planted.c")]
    subprocess.run(
        [*command, *objects, "-luring", "-lssl", "-lcrypto", "-lm"], cwd=build, check=True
    )


def verdict(plant: Plant, build: Path) -> str:
    start = time.monotonic()
    if not passes(build, plant.case, build):
        return "FAILS WITHOUT IT"
    seconds = LEAST_SECONDS + round(SLOWDOWN * (time.monotonic() - start))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_with(plant, build, folder)
        if not passes(build, "strictness/the_host_faults*", folder):
            return "BREAKS EVERYTHING"
        return "MISSED" if passes(build, plant.case, folder, seconds) else "caught"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    verdicts = set()
    for plant in PLANTS:
        if any(part in plant.name for part in sys.argv[2:] or [""]):
            verdicts.add(result := verdict(plant, Path(sys.argv[1]).resolve()))
            print(f"{result}: {plant.name} ({plant.case})", flush=True)
    sys.exit(verdicts != {"caught"})


if __name__ == "__main__":
    main()
