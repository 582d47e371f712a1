/* One rank on each of many hosts: init, allreduce, barrier, an abort, the death of rank 0, shrink.
 * An elastic job recovers in place of the shrink, and admits a process that has another member's
 * address. The ranks begin each phase together, and its traffic is counted until the next begins.
 */
#include "tests/standalone/sim/scale.h"

#include "net/bootstrap/rendezvous/rendezvous.h"
#include "net/transport/tcp/tuning.h"
#include "tests/standalone/sim/sim.h"

#include <stdio.h>
#include <string.h>
#include <tutti/tutti.h>

#define PHASE_TIME (10 * SECOND)

/* Limits for each doubling of the ranks, with room to spare. */
#define SOCKET_BYTES (64 * KIB) /* a relay passes on the roster in writes of this size */
#define LINKS_PER_DOUBLING 6
#define SENDS_PER_DOUBLING 32
#define BYTES_PER_DOUBLING (LINKS_PER_DOUBLING * (TCP_BUFFER_BYTES + 8 * KIB))
/* For each rank: under 4 copies of its endpoint, and replies. */
#define STORE_BYTES_PER_DOUBLING (6 * sizeof(struct endpoint) + 64)

static bool elastic; /* the last process is then the newcomer */

static void expect(tutti_future *future, tutti_status wanted, const char *words)
{
	tutti_status status = tutti_await(future);

	if (status != wanted || (status && !strstr(tutti_last_error(), words)))
		violation("a large job works", "%s, and not %s: %s", tutti_status_name(status),
			  tutti_status_name(wanted), status ? tutti_last_error() : "");
}

static tutti_group *allreduce(tutti_group *group)
{
	int64_t sum = tutti_rank(group), size = tutti_size(group);

	expect(tutti_allreduce(group, &sum, &sum, 1, TUTTI_I64, TUTTI_SUM, NULL), TUTTI_OK, "");
	if (sum != size * (size - 1) / 2)
		violation("never wrong data with OK", "the sum is %ld", (long)sum);
	return group;
}

static tutti_group *barrier(tutti_group *group)
{
	expect(tutti_barrier(group, NULL), TUTTI_OK, "");
	return group;
}

static tutti_group *abort_barrier(tutti_group *group)
{
	if (tutti_rank(group) == 1)
		expect(tutti_barrier(group, TUTTI_OPTIONS(.timeout_ms = -2)), TUTTI_INVALID, "");
	else
		expect(tutti_barrier(group, NULL), TUTTI_ABORTED, "rank 1 (");
	return group;
}

static void kill_first(struct timer *timer)
{
	(void)timer;
	process_kill(&sim.processes[0]);
}

static tutti_group *lose_first(tutti_group *group)
{
	static struct timer death;

	if (tutti_rank(group) == 0) {
		sim_after(&death, 0, kill_first);
		process_pause(SECOND);
	}
	expect(tutti_barrier(group, NULL), TUTTI_PEER_LOST, "rank 0 (");
	return group;
}

static tutti_group *shrink(tutti_group *group)
{
	tutti_group *survivors;

	expect((elastic ? tutti_group_recover : tutti_group_shrink)(group, &survivors, NULL),
	       TUTTI_OK, "");
	if (tutti_size(survivors) != sim.size - 1)
		violation("survivors get one answer", "%d are left", tutti_size(survivors));
	return survivors;
}

struct cost {
	size_t sum, most;
};

enum {
	SHRINK_PHASE = 5
};

static struct phase {
	const char *name;
	tutti_group *(*run)(tutti_group *);
	int ranks;
	int64_t time;
	struct cost links, sends, sent, memory;
} phases[] = {
	{.name = "init"},
	{.name = "allreduce", .run = allreduce},
	{.name = "barrier", .run = barrier},
	{.name = "abort", .run = abort_barrier},
	{.name = "loss", .run = lose_first},
	[SHRINK_PHASE] = {.name = "shrink", .run = shrink},
	{.name = "allreduce", .run = allreduce},
};

static int64_t dawn;
static size_t sent_by_the_store; /* bytes from rank 0 during init */

static void add(struct cost *cost, size_t value)
{
	cost->sum += value;
	cost->most = MAX(cost->most, value);
}

/* The rank serves its peers until the phase is over. Rank 0 is left out of init's traffic, as it
 * serves the store to all. */
static void end_phase(struct phase *phase, tutti_group *world)
{
	struct process *self = sim.current;
	int64_t began = dawn + (phase - phases) * PHASE_TIME;
	size_t table = (size_t)sim.size * (sizeof(struct endpoint) + sizeof(void *));

	phase->time = MAX(phase->time, sim.now - began);
	expect(tutti_timer(world, MAX(began + PHASE_TIME - SECOND - sim.now, 0) / MILLISECOND),
	       TUTTI_OK, "");
	if (phase > phases || self->rank > 0) {
		phase->ranks++;
		add(&phase->links, self->connections);
		add(&phase->sends, self->sends);
		add(&phase->sent, self->bytes_sent);
		add(&phase->memory, self->bytes - table);
	} else {
		sent_by_the_store = self->bytes_sent;
	}
	self->sends = self->bytes_sent = 0;
	process_pause(MAX(began + PHASE_TIME - sim.now, 0));
}

static bool is_newcomer(const struct process *self)
{
	return elastic && self->rank == sim.size - 1;
}

tutti_group *scale_join(const struct process *self)
{
	tutti_group *world;

	if (tutti_init(TUTTI_CONFIG(.rank = self->rank, .world_size = sim.size - elastic,
				    .master_addr = is_newcomer(self) ? "10.0.0.3" : "10.0.0.1",
				    .master_port = 29500,
				    .token = "the simulated hosts have no key file",
				    .transport = TUTTI_TRANSPORT_TCP, .loop = TUTTI_LOOP_EPOLL,
				    .progress = TUTTI_PROGRESS_CALLER, .encrypt = TUTTI_ENCRYPT_OFF,
				    .elastic = elastic ? TUTTI_ELASTIC_ON : TUTTI_ELASTIC_OFF),
		       &world) != TUTTI_OK)
		violation("init works", "%s", tutti_last_error());
	return world;
}

static void program(struct process *self)
{
	struct phase *first = is_newcomer(self) ? &phases[SHRINK_PHASE] : phases;

	if (is_newcomer(self))
		process_pause(SHRINK_PHASE * PHASE_TIME - PHASE_TIME / 2);

	tutti_group *world = scale_join(self), *group = world;
	for (struct phase *phase = first; phase < phases + LENGTH(phases); phase++) {
		group = phase > first ? phase->run(group) : group;
		end_phase(phase, world);
	}
	tutti_finalize(world);
}

static void print_cost(const struct phase *phase, struct cost cost, double unit)
{
	printf(" %9.1f %8.0f", (double)cost.sum / phase->ranks / unit, (double)cost.most / unit);
}

static bool report(int size)
{
	size_t doublings = 64 - (size_t)__builtin_clzl((uint64_t)size - 1);
	bool modest = true;

	printf("%d simulated ranks: the mean and the most for one rank. The address table, %zu "
	       "KiB, "
	       "is left out.\n%-10s %18s %18s %18s %18s %11s\n",
	       size, (size_t)size * (sizeof(struct endpoint) + sizeof(void *)) / KIB, "phase",
	       "links", "socket writes", "KiB sent", "KiB allocated", "virtual ms");
	for (const struct phase *phase = phases; phase < phases + LENGTH(phases); phase++) {
		printf("%-10s", phase->name);
		print_cost(phase, phase->links, 1);
		print_cost(phase, phase->sends, 1);
		print_cost(phase, phase->sent, KIB);
		print_cost(phase, phase->memory, KIB);
		printf(" %11.1f\n", (double)phase->time / MILLISECOND);
		modest &= phase->links.most <= doublings * LINKS_PER_DOUBLING &&
			  phase->sends.most <= doublings * SENDS_PER_DOUBLING +
						       phase->sent.most / SOCKET_BYTES &&
			  phase->memory.most <= doublings * BYTES_PER_DOUBLING;
	}
	printf("During init, rank 0 has sent %zu KiB.\n", sent_by_the_store / KIB);
	modest &= sent_by_the_store <= (size_t)size * doublings * STORE_BYTES_PER_DOUBLING;
	if (!modest)
		puts("Links, writes, memory or rank 0's bytes for each rank grow faster than the "
		     "logarithm of the ranks.");
	return modest;
}

bool scale_run(int size, bool is_elastic)
{
	elastic = is_elastic;
	phases[SHRINK_PHASE].name = elastic ? "recover" : "shrink";
	sim_begin(1, size + elastic,
		  (struct conditions){.tick = 2 * MICROSECOND,
				      .latency = 100 * MICROSECOND,
				      .socket_bytes = SOCKET_BYTES});
	dawn = sim.now;
	sim_run(program);
	sim_end();
	return !sim.failed && report(size);
}
