/* Draws a scenario. Each seed has only some kinds of trouble, so that one does not hide another. */
#include "coll/op/thresholds.h"
#include "net/transport/tcp/tuning.h"
#include "net/wire/credit.h"
#include "tests/standalone/sim/scenario.h"

#define MESSAGE_BYTES_MAX (4 * EAGER_TAGGED_BYTES)
#define BLOCK_BYTES_MAX (6 * CHUNK_NETWORK_BYTES)
#define STOP_LONGEST (8 * SECOND) /* beyond the time after which a silent host is lost */

struct scenario scenario;

static uint64_t chance;

static int below(int n)
{
	return (int)draw(&chance, (uint64_t)n);
}

/* Mostly 0, and otherwise a frequency. */
static unsigned sometimes(unsigned rarest)
{
	return below(3) ? 0 : 1 + (unsigned)draw_scale(&chance, rarest);
}

static void draw_machines(void)
{
	scenario.size = 2 + below(below(8) ? 4 : RANKS_MAX - 1);

	int hosts = scenario.host_count = below(2) ? scenario.size : 1 + below(scenario.size);
	scenario.transport = hosts == 1 && below(2) ? TUTTI_TRANSPORT_SHM
			     : below(8)             ? TUTTI_TRANSPORT_AUTO
						    : TUTTI_TRANSPORT_TCP;
	for (int rank = 0; rank < scenario.size; rank++)
		scenario.hosts[rank] = rank % hosts;
	scenario.cut_off = (unsigned)below(1 << hosts);
	scenario.conditions.tick = draw_scale(&chance, 4 * MICROSECOND) + MICROSECOND;
	scenario.conditions.latency = draw_scale(&chance, 2000) * MICROSECOND;
	scenario.conditions.socket_bytes =
		512 + (size_t)draw_scale(&chance, 32) * TCP_FRAME_BYTES / 2;
	scenario.conditions.short_every = below(2) ? 0 : 2 + (unsigned)below(16);
	scenario.conditions.cpus = below(2 * RANKS_MAX);
	scenario.conditions.cpus_per_cache = 1 + below(4);
	scenario.conditions.cpus_per_node = scenario.conditions.cpus_per_cache * (1 + below(3));
}

static void draw_side_group(void)
{
	for (int rank = 0; rank < scenario.size; rank++) {
		if (below(3) == 0)
			continue;

		int place = below(++scenario.side_size);
		scenario.side[scenario.side_size - 1] = scenario.side[place];
		scenario.side[place] = rank;
	}
}

static void draw_collective(struct step *step, unsigned mismatch_every)
{
	int algorithms = 0;

	step->kind = TUTTI_KIND_BARRIER + below(TUTTI_KIND_ALLTOALL);
	step->count = (size_t)draw_scale(&chance, BLOCK_BYTES_MAX / sizeof(uint32_t)) - 1;
	step->root = (unsigned)below(RANKS_MAX);
	step->in_place = below(2);
	while (tutti_algorithm_name(step->kind, (size_t)algorithms))
		algorithms++;
	step->algorithm = tutti_algorithm_name(step->kind, (size_t)below(2 * algorithms));
	if (one_in(&chance, mismatch_every))
		step->odd_rank = below(scenario.size);
}

static void draw_messages(struct step *step)
{
	step->kind = TUTTI_KIND_SEND;
	step->count = (size_t)draw_scale(&chance, MESSAGE_BYTES_MAX / sizeof(uint32_t));
	if (below(2))
		step->count = MAX(step->count, EAGER_TAGGED_BYTES / sizeof(uint32_t));
	step->from = below(scenario.size);
	step->to = below(scenario.size);
	step->messages = 1 + below(MESSAGES_MAX);
	step->from_any = below(3) == 0;
}

static struct step *add_step(tutti_kind kind)
{
	struct step *step = &scenario.steps[scenario.step_count++];

	*step = (struct step){.kind = kind, .odd_rank = -1};
	return step;
}

static void draw_round(unsigned mismatch_every)
{
	for (int steps = 1 + below(6); steps > 0; steps--) {
		struct step *step = add_step(TUTTI_KIND_AGREE);
		int choice = below(8);

		step->aside = below(4) == 0;
		if (choice < 5)
			draw_collective(step, mismatch_every);
		else if (choice < 7)
			draw_messages(step);
	}
	scenario.steps[scenario.step_count - 1].ends_round = below(4) != 0;
	if (below(2))
		add_step(TUTTI_KIND_GROUP_SHRINK)->ends_round = true;
}

/* Half of them strike an agree or a shrink, if there is one. */
static void add_fault(enum fault_kind kind)
{
	struct fault *fault = &scenario.faults[scenario.fault_count++];
	int step = below(scenario.step_count + 1);

	if (below(2))
		while (step < scenario.step_count && scenario.steps[step].kind < TUTTI_KIND_AGREE)
			step++;
	*fault = (struct fault){.kind = kind, .step = step};
	fault->rank = below(4) ? below(scenario.size) : 0;
	fault->delay = draw_scale(&chance,
				  8 * scenario.conditions.latency + 64 * scenario.conditions.tick);
	if (kind == FAULT_KILL && below(16) == 0) {
		fault->step = INIT_STEP;
		fault->delay = (int64_t)draw(
			&chance, (uint64_t)(MILLISECOND + 10 * scenario.conditions.latency));
	}
	fault->duration = draw_scale(&chance, STOP_LONGEST / MILLISECOND) * MILLISECOND;
}

/* With a cut pair, the other ranks stay as witnesses. */
static void draw_faults(void)
{
	static const enum fault_kind cuts[] = {FAULT_SILENT_HOST, FAULT_PARTITION, FAULT_DEAF_HOST};

	if (scenario.host_count >= 3 && below(16) == 0) {
		add_fault(FAULT_PAIR_CUT);
		return;
	}
	for (int kills = below(3) ? 0 : 1 + below(3); kills > 0; kills--)
		add_fault(FAULT_KILL);
	if (below(4) == 0)
		add_fault(FAULT_STOP);
	if (below(6) == 0)
		add_fault(FAULT_QUIT);
	if (below(6) == 0)
		add_fault(cuts[below(LENGTH(cuts))]);
}

/* A link has as many rails as the shorter of two lists. With `spare`, each has two networks. */
static void draw_interfaces(bool spare)
{
	static const char *const lists[] = {"eth0,eth1", "eth0,eth1,eth2", "eth0", "eth0,eth0"};

	for (int rank = 0; rank < scenario.size; rank++)
		scenario.interfaces[rank] = lists[below(spare ? 2 : LENGTH(lists))];
}

static void draw_outage(void)
{
	enum fault_kind kind = FAULT_STALL + below(FAULT_KINDS - FAULT_STALL);
	int64_t longest_ms = kind <= FAULT_FIREWALL ? HOST_TIMEOUT_MS * 7 / 8 : 4 * HOST_TIMEOUT_MS;
	struct fault *fault = &scenario.faults[scenario.fault_count];

	add_fault(kind);
	fault->duration =
		(below(2) ? 1 + below((int)longest_ms) : draw_scale(&chance, longest_ms)) *
		MILLISECOND;
	if (kind == FAULT_RAIL_LOSS) {
		draw_interfaces(true);
		fault->duration = below(2) ? fault->duration : NEVER;
	}
}

/* Encryption is rare, because a real handshake takes as long as a whole run without one. */
static void draw_link_trouble(void)
{
	scenario.encrypts = below(8) == 0;
	if (below(3) == 0)
		draw_interfaces(false);
	if (below(4) == 0)
		draw_outage();
	if (below(3) == 0)
		scenario.reset_every = 1 + (unsigned)draw_scale(&chance, 256);
	if (scenario.encrypts && below(2))
		scenario.flip_every = 1 + (unsigned)draw_scale(&chance, 256);
	if (scenario.reset_every || scenario.flip_every)
		scenario.accidents = (unsigned)draw_scale(&chance, 16);
}

void plan_draw(uint64_t seed)
{
	chance = hash_mix(seed, 2);
	scenario = (struct scenario){0};
	draw_machines();
	draw_side_group();

	unsigned mismatch_every = below(6) ? 0 : 4;
	for (int rounds = 1 + below(4); rounds > 0; rounds--)
		draw_round(mismatch_every);
	draw_faults();
	scenario.needs_quorum = below(4) != 0;
	scenario.abort_every = sometimes(32);
	scenario.timeout_every = sometimes(32);
	scenario.bad_every = below(2) ? 0 : 2 * sometimes(32);
	scenario.nap_every = sometimes(16);
	scenario.embedded_every = (unsigned)below(4);
	scenario.shared_every = (unsigned)below(4);
	draw_link_trouble();
}
