"""A user's program, which prints what program.c does."""

from array import array

import tutti

with tutti.init(timeout=60) as world:
    total = array("i", [10 + world.rank])
    world.allreduce(total).wait()
    print(f"rank {world.rank} of {world.size}, version {tutti.__version__}: {total[0]}")
