/* Hierarchical collectives, for hosts that have several ranks. Each runs ordinary algorithms in
 * phases: within every host through shared memory, and across the hosts' leaders. Only the leaders
 * use the network. */
#include "coll/algorithms/algorithms.h"

enum scope {
	WITHIN,
	ACROSS
};

struct phase {
	enum scope scope;
	tutti_kind kind;
	struct blocks in, out;
	int root;
	bool partial; /* it sums only some of the ranks, so an average is not divided yet */
};

static const struct hosts *hosts_of(const struct lane *lane)
{
	return lane->op->group->hosts;
}

static bool leads(const struct lane *lane)
{
	return hosts_of(lane)->place == 0;
}

static struct blocks whole(struct span span)
{
	return blocks_even(span, span.size);
}

struct view {
	const int *members;
	int rank, size;
	struct phase phase;
};

/* Gives the lane the ranks and buffers of `view`, and returns its previous ones. */
static struct view swap_view(struct lane *lane, struct view view)
{
	struct view before = {lane->members,
			      lane->rank,
			      lane->size,
			      {.in = lane->in, .out = lane->out, .root = lane->root}};

	lane->members = view.members;
	lane->rank = view.rank;
	lane->size = view.size;
	lane->in = view.phase.in;
	lane->out = view.phase.out;
	lane->root = view.phase.root;
	lane->partial = view.phase.partial;
	return before;
}

/* Runs an ordinary algorithm on the ranks in the phase's scope. No two phases have the same sender
 * and receiver, so all phases can number their steps from the same start. */
static co_result run(struct co *co, struct lane *lane, struct phase phase)
{
	const struct hosts *hosts = hosts_of(lane);
	const int *start = &hosts->starts[hosts->own];
	struct view within = {hosts->ranks + start[0], hosts->place, start[1] - start[0], phase};
	struct view across = {hosts->leaders, hosts->own, hosts->count, phase};

	if (phase.scope == ACROSS && !leads(lane))
		return CO_DONE;
	if (!co[1].line)
		co->first_step = lane->step;

	struct view group = swap_view(lane, phase.scope == WITHIN ? within : across);
	co_result result =
		lane->op->plan.algorithm
			->choose_phase(lane->op, phase.kind, lane->size, phase.scope == WITHIN)
			->run(co + 1, lane);
	swap_view(lane, group);
	if (result == CO_DONE)
		lane->step = co->first_step;
	return result;
}

#define PHASE(co, lane, scope, kind, ...) \
	CO_CALL(co, run(co, lane, (struct phase){scope, TUTTI_KIND_##kind, __VA_ARGS__}))

co_result hierarchy_barrier(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	PHASE(co, lane, WITHIN, GATHER, .root = 0);
	PHASE(co, lane, ACROSS, BARRIER, .root = 0);
	PHASE(co, lane, WITHIN, BROADCAST, .root = 0);
	CO_END(co);
}

co_result hierarchy_allreduce(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	PHASE(co, lane, WITHIN, REDUCE, lane->in, lane->out, .partial = true);
	PHASE(co, lane, ACROSS, ALLREDUCE, lane->out, lane->out, .root = 0);
	PHASE(co, lane, WITHIN, BROADCAST, .out = lane->out);
	CO_END(co);
}

co_result hierarchy_broadcast(struct co *co, struct lane *lane)
{
	int place, host = hosts_find(hosts_of(lane), lane->root, &place);
	bool first = host == hosts_of(lane)->own;

	CO_BEGIN(co);
	if (first)
		PHASE(co, lane, WITHIN, BROADCAST, .out = lane->out, .root = place);
	PHASE(co, lane, ACROSS, BROADCAST, .out = lane->out, .root = host);
	if (!first)
		PHASE(co, lane, WITHIN, BROADCAST, .out = lane->out);
	CO_END(co);
}

co_result hierarchy_reduce(struct co *co, struct lane *lane)
{
	int place, host = hosts_find(hosts_of(lane), lane->root, &place);
	int leader = hosts_of(lane)->leaders[host];

	CO_BEGIN(co);
	co->sum = window(&lane->out);
	if (leads(lane) && lane->rank != lane->root &&
	    !lane_scratch(lane, &co->sum, window(&lane->in).size))
		return CO_WAITING;
	PHASE(co, lane, WITHIN, REDUCE, lane->in, whole(co->sum), .partial = true);
	PHASE(co, lane, ACROSS, REDUCE, whole(co->sum), whole(co->sum), .root = host);
	if (place > 0 && lane->rank == leader)
		lane_send(lane, lane->root, co->sum);
	if (place > 0 && lane->rank == lane->root)
		lane_recv(lane, leader, co->sum);
	CO_FLUSH(co, lane);
	CO_END(co);
}

/* Allocates room for every rank's block, packed host by host. The table of offsets has those of the
 * ranks, followed by those of the hosts. */
static bool pack_by_host(struct co *co, struct lane *lane, const struct blocks *like)
{
	const struct hosts *hosts = hosts_of(lane);
	struct span table;

	if (!lane_scratch(lane, &table, (size_t)(lane->size + hosts->count + 2) * sizeof(size_t)))
		return false;

	size_t *offsets = (size_t *)(void *)table.data;
	offsets[0] = 0;
	for (int i = 0; i < lane->size; i++)
		offsets[i + 1] = offsets[i] + block(like, hosts->ranks[i]).size;
	for (int host = 0; host <= hosts->count; host++)
		offsets[lane->size + 1 + host] = offsets[hosts->starts[host]];
	co->packed = blocks_even(span_of(NULL, 0), offsets[lane->size]);
	co->packed.offsets = offsets;
	return lane_scratch(lane, &co->packed.all, offsets[lane->size]);
}

/* Returns the packed blocks of a phase: one for each host, or one for each rank of this host. */
static struct blocks packed_for(const struct co *co, const struct lane *lane, enum scope scope)
{
	struct blocks blocks = co->packed;

	blocks.offsets +=
		scope == ACROSS ? lane->size + 1 : hosts_of(lane)->starts[hosts_of(lane)->own];
	return blocks;
}

static struct blocks own_hosts(const struct co *co, const struct lane *lane)
{
	struct blocks by_host = packed_for(co, lane, ACROSS);

	return whole(block(&by_host, hosts_of(lane)->own));
}

co_result hierarchy_allgather(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (!pack_by_host(co, lane, &lane->out))
		return CO_WAITING;
	PHASE(co, lane, WITHIN, GATHER, lane->in, packed_for(co, lane, WITHIN), .root = 0);
	PHASE(co, lane, ACROSS, ALLGATHER, own_hosts(co, lane), packed_for(co, lane, ACROSS),
	      .root = 0);
	PHASE(co, lane, WITHIN, BROADCAST, .out = whole(co->packed.all));
	for (int i = 0; i < lane->size; i++)
		span_copy(block(&lane->out, hosts_of(lane)->ranks[i]), block(&co->packed, i));
	CO_END(co);
}

co_result hierarchy_reduce_scatter(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	if (!pack_by_host(co, lane, &lane->in))
		return CO_WAITING;
	for (int i = 0; i < lane->size; i++)
		span_copy(block(&co->packed, i), block(&lane->in, hosts_of(lane)->ranks[i]));
	PHASE(co, lane, WITHIN, REDUCE, whole(co->packed.all), whole(co->packed.all),
	      .partial = true);
	PHASE(co, lane, ACROSS, REDUCE_SCATTER, packed_for(co, lane, ACROSS), own_hosts(co, lane),
	      .root = 0);
	PHASE(co, lane, WITHIN, SCATTER, packed_for(co, lane, WITHIN), lane->out, .root = 0);
	CO_END(co);
}
