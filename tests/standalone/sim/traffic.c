/* One host with two NUMA nodes, eight CPUs for each cache, and a rank on each CPU. The links'
 * counters tell how much each allreduce algorithm sends, and how far. */
#include "tests/standalone/sim/traffic.h"

#include "tests/standalone/sim/sim.h"

#include <stdio.h>
#include <tutti/tutti.h>

enum {
	CPUS_PER_CACHE = 8,
	LINE = 64,
	CELL_HEADER = 56
};

static struct traffic {
	const char *algorithm;
	size_t bytes, lines, across_caches, across_nodes; /* the last two in lines */
} counts[] = {{.algorithm = NULL},       {.algorithm = "direct"},  {.algorithm = "doubling"},
	      {.algorithm = "topology"}, {.algorithm = "halving"}, {.algorithm = "split"},
	      {.algorithm = "ring"}};
static size_t count;

static uint64_t sent_to(tutti_group *world, int peer)
{
	tutti_link_counters link = {.size = sizeof(link)};

	return tutti_link_counters_read(world, peer, &link) == TUTTI_OK ? link.bytes_sent : 0;
}

/* It counts one header for each link that is used, which is exact for a single chunk. */
static void add(struct traffic *traffic, int from, int to, size_t bytes)
{
	size_t lines = bytes ? (CELL_HEADER + bytes + LINE - 1) / LINE : 0;

	traffic->bytes += bytes;
	traffic->lines += lines;
	traffic->across_caches += from / CPUS_PER_CACHE != to / CPUS_PER_CACHE ? lines : 0;
	traffic->across_nodes += 2 * from / sim.size != 2 * to / sim.size ? lines : 0;
}

static void program(struct process *self)
{
	float *data = sim_alloc(count * sizeof(*data));
	uint64_t *before = sim_alloc((size_t)sim.size * sizeof(*before));
	tutti_group *world;

	if (tutti_init(TUTTI_CONFIG(.rank = self->rank, .world_size = sim.size,
				    .master_addr = "10.0.0.1", .master_port = 29500,
				    .token = "the simulated hosts have no key file",
				    .loop = TUTTI_LOOP_EPOLL, .progress = TUTTI_PROGRESS_CALLER),
		       &world) != TUTTI_OK)
		violation("init works", "%s", tutti_last_error());
	for (struct traffic *traffic = counts; traffic < counts + LENGTH(counts); traffic++) {
		for (size_t i = 0; i < count; i++)
			data[i] = 1;
		for (int peer = 0; peer < sim.size; peer++)
			before[peer] = sent_to(world, peer);
		if (tutti_await(tutti_allreduce(world, data, data, count, TUTTI_F32, TUTTI_SUM,
						TUTTI_OPTIONS(.algorithm = traffic->algorithm))) !=
			    TUTTI_OK ||
		    data[count - 1] != (float)sim.size)
			violation("a large job works", "%s", tutti_last_error());
		for (int peer = 0; peer < sim.size; peer++)
			add(traffic, self->rank, peer, sent_to(world, peer) - before[peer]);
	}
	sim_free(before);
	sim_free(data);
	tutti_finalize(world);
}

bool traffic_run(int size, size_t bytes)
{
	sim_begin(1, size,
		  (struct conditions){.tick = 2 * MICROSECOND,
				      .latency = MICROSECOND,
				      .socket_bytes = 64 * KIB,
				      .cpus = size,
				      .cpus_per_cache = CPUS_PER_CACHE,
				      .cpus_per_node = size / 2});
	for (int rank = 0; rank < size; rank++)
		sim.processes[rank].host = 0;
	count = bytes / sizeof(float);
	sim_run(program);
	sim_end();
	printf("%d simulated ranks on a host, %zu bytes:\n%-10s %10s %12s %14s %14s\n", size, bytes,
	       "algorithm", "copies", "cache lines", "across caches", "across nodes");
	for (const struct traffic *at = counts; at < counts + LENGTH(counts); at++)
		printf("%-10s %10.0f %12zu %14zu %14zu\n",
		       at->algorithm ? at->algorithm : "default", (double)at->bytes / (double)bytes,
		       at->lines, at->across_caches, at->across_nodes);

	/* Every rank but one must send its data and get the result, and likewise every node. Each
	 * rank may add a header and a partly filled line to that. */
	size_t least = 2 * ((size_t)size - 1) * count * sizeof(float);
	size_t across = bytes <= LINE - CELL_HEADER ? 2 : 2 * bytes / LINE + 2 * (size_t)size;
	return !sim.failed && counts[0].bytes == least && counts[0].across_nodes <= across;
}
