/* One rank on each host, with 10 us between any two and 25 Gbit/s out of each. A system call takes
 * up to 0.2 us; copies and sums take no time, and nothing else contends. */
#include "tests/standalone/sim/speed.h"

#include "tests/standalone/sim/scale.h"

#include <stdio.h>
#include <tutti/tutti.h>

enum {
	ALL_ALGORITHMS_RANKS = 256
};

static const char *const algorithms[] = {NULL, "doubling", "halving", "split", "ring"};
static int64_t dawn, took[LENGTH(algorithms)];
static size_t count;

static size_t algorithm_count(void)
{
	return sim.size <= ALL_ALGORITHMS_RANKS ? LENGTH(algorithms) : 1;
}

static void sum(tutti_group *world, float *data, const char *algorithm)
{
	for (size_t i = 0; i < count; i++)
		data[i] = 1;
	if (tutti_await(tutti_allreduce(world, data, data, count, TUTTI_F32, TUTTI_SUM,
					TUTTI_OPTIONS(.algorithm = algorithm))) != TUTTI_OK)
		violation("a large job works", "%s", tutti_last_error());
	for (size_t i = 0; i < count; i++)
		if (data[i] != (float)sim.size)
			violation("never wrong data with OK", "the sum is %g", data[i]);
}

static void program(struct process *self)
{
	tutti_group *world = scale_join(self);
	float *data = sim_alloc(count * sizeof(*data));

	for (size_t i = 0; i < algorithm_count(); i++) {
		int64_t start = dawn + (int64_t)(i + 1) * 10 * SECOND;

		sum(world, data, algorithms[i]); /* opens its links */
		tutti_await(tutti_timer(world, (start - sim.now - SECOND) / MILLISECOND));
		process_pause(start - sim.now);
		sum(world, data, algorithms[i]);
		took[i] = MAX(took[i], sim.now - start);
	}
	sim_free(data);
	tutti_finalize(world);
}

bool speed_run(int size, size_t bytes)
{
	sim_begin(1, size,
		  (struct conditions){.tick = 200,
				      .byte_ps = 320,
				      .latency = 10 * MICROSECOND,
				      .socket_bytes = 4 * MIB});
	dawn = sim.now;
	count = bytes / sizeof(float);
	sim_run(program);
	printf("%d simulated ranks, %zu bytes, in virtual us:", size, bytes);
	for (size_t i = 0; i < algorithm_count(); i++)
		printf(" %s %ld", i ? algorithms[i] : "default", (long)(took[i] / MICROSECOND));
	putchar('\n');
	sim_end();
	return !sim.failed;
}
