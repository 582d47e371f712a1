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

static const struct hosts *hosts_of(const struct chunk *chunk)
{
	return chunk->op->group->hosts;
}

static bool leads(const struct chunk *chunk)
{
	return hosts_of(chunk)->place == 0;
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

/* Gives the chunk the ranks and buffers of `view`, and returns its previous ones. */
static struct view swap_view(struct chunk *chunk, struct view view)
{
	struct view before = {chunk->members,
			      chunk->rank,
			      chunk->size,
			      {.in = chunk->in, .out = chunk->out, .root = chunk->root}};

	chunk->members = view.members;
	chunk->rank = view.rank;
	chunk->size = view.size;
	chunk->in = view.phase.in;
	chunk->out = view.phase.out;
	chunk->root = view.phase.root;
	chunk->partial = view.phase.partial;
	return before;
}

/* Runs an ordinary algorithm on the ranks in the phase's scope. No two phases have the same sender
 * and receiver, so all phases can number their steps from the same start. */
static co_result run(struct co *co, struct chunk *chunk, struct phase phase)
{
	const struct hosts *hosts = hosts_of(chunk);
	const int *start = &hosts->starts[hosts->own];
	struct view within = {hosts->ranks + start[0], hosts->place, start[1] - start[0], phase};
	struct view across = {hosts->leaders, hosts->own, hosts->count, phase};

	if (phase.scope == ACROSS && !leads(chunk))
		return CO_DONE;
	if (!co[1].line)
		co->first_step = chunk->step;

	struct view group = swap_view(chunk, phase.scope == WITHIN ? within : across);
	co_result result =
		chunk->op->plan.algorithm
			->choose_phase(chunk->op, phase.kind, chunk->size, phase.scope == WITHIN)
			->run(co + 1, chunk);
	swap_view(chunk, group);
	if (result == CO_DONE)
		chunk->step = co->first_step;
	return result;
}

#define PHASE(co, chunk, scope, kind, ...) \
	CO_CALL(co, run(co, chunk, (struct phase){scope, TUTTI_KIND_##kind, __VA_ARGS__}))

co_result hierarchy_barrier(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	PHASE(co, chunk, WITHIN, GATHER, .root = 0);
	PHASE(co, chunk, ACROSS, BARRIER, .root = 0);
	PHASE(co, chunk, WITHIN, BROADCAST, .root = 0);
	CO_END(co);
}

co_result hierarchy_allreduce(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	PHASE(co, chunk, WITHIN, REDUCE, chunk->in, chunk->out, .partial = true);
	PHASE(co, chunk, ACROSS, ALLREDUCE, chunk->out, chunk->out, .root = 0);
	PHASE(co, chunk, WITHIN, BROADCAST, .out = chunk->out);
	CO_END(co);
}

co_result hierarchy_broadcast(struct co *co, struct chunk *chunk)
{
	int place, host = hosts_find(hosts_of(chunk), chunk->root, &place);
	bool first = host == hosts_of(chunk)->own;

	CO_BEGIN(co);
	if (first)
		PHASE(co, chunk, WITHIN, BROADCAST, .out = chunk->out, .root = place);
	PHASE(co, chunk, ACROSS, BROADCAST, .out = chunk->out, .root = host);
	if (!first)
		PHASE(co, chunk, WITHIN, BROADCAST, .out = chunk->out);
	CO_END(co);
}

co_result hierarchy_reduce(struct co *co, struct chunk *chunk)
{
	int place, host = hosts_find(hosts_of(chunk), chunk->root, &place);
	int leader = hosts_of(chunk)->leaders[host];

	CO_BEGIN(co);
	co->sum = visible(&chunk->out);
	if (leads(chunk) && chunk->rank != chunk->root &&
	    !chunk_scratch(chunk, &co->sum, visible(&chunk->in).size))
		return CO_WAITING;
	PHASE(co, chunk, WITHIN, REDUCE, chunk->in, whole(co->sum), .partial = true);
	PHASE(co, chunk, ACROSS, REDUCE, whole(co->sum), whole(co->sum), .root = host);
	if (place > 0 && chunk->rank == leader)
		chunk_send(chunk, chunk->root, co->sum);
	if (place > 0 && chunk->rank == chunk->root)
		chunk_recv(chunk, leader, co->sum);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

/* Allocates room for every rank's block, packed host by host. The table of offsets has those of the
 * ranks, followed by those of the hosts. */
static bool pack_by_host(struct co *co, struct chunk *chunk, const struct blocks *like)
{
	const struct hosts *hosts = hosts_of(chunk);
	struct span table;

	if (!chunk_scratch(chunk, &table,
			   (size_t)(chunk->size + hosts->count + 2) * sizeof(size_t)))
		return false;

	size_t *offsets = (size_t *)(void *)table.data;
	offsets[0] = 0;
	for (int i = 0; i < chunk->size; i++)
		offsets[i + 1] = offsets[i] + block(like, hosts->ranks[i]).size;
	for (int host = 0; host <= hosts->count; host++)
		offsets[chunk->size + 1 + host] = offsets[hosts->starts[host]];
	co->packed = blocks_even(span_of(NULL, 0), offsets[chunk->size]);
	co->packed.offsets = offsets;
	return chunk_scratch(chunk, &co->packed.all, offsets[chunk->size]);
}

/* Returns the packed blocks of a phase: one for each host, or one for each rank of this host. */
static struct blocks packed_for(const struct co *co, const struct chunk *chunk, enum scope scope)
{
	struct blocks blocks = co->packed;

	blocks.offsets +=
		scope == ACROSS ? chunk->size + 1 : hosts_of(chunk)->starts[hosts_of(chunk)->own];
	return blocks;
}

static struct blocks own_hosts(const struct co *co, const struct chunk *chunk)
{
	struct blocks by_host = packed_for(co, chunk, ACROSS);

	return whole(block(&by_host, hosts_of(chunk)->own));
}

co_result hierarchy_allgather(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (!pack_by_host(co, chunk, &chunk->out))
		return CO_WAITING;
	PHASE(co, chunk, WITHIN, GATHER, chunk->in, packed_for(co, chunk, WITHIN), .root = 0);
	PHASE(co, chunk, ACROSS, ALLGATHER, own_hosts(co, chunk), packed_for(co, chunk, ACROSS),
	      .root = 0);
	PHASE(co, chunk, WITHIN, BROADCAST, .out = whole(co->packed.all));
	for (int i = 0; i < chunk->size; i++)
		span_copy(block(&chunk->out, hosts_of(chunk)->ranks[i]), block(&co->packed, i));
	CO_END(co);
}

co_result hierarchy_reduce_scatter(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	if (!pack_by_host(co, chunk, &chunk->in))
		return CO_WAITING;
	for (int i = 0; i < chunk->size; i++)
		span_copy(block(&co->packed, i), block(&chunk->in, hosts_of(chunk)->ranks[i]));
	PHASE(co, chunk, WITHIN, REDUCE, whole(co->packed.all), whole(co->packed.all),
	      .partial = true);
	PHASE(co, chunk, ACROSS, REDUCE_SCATTER, packed_for(co, chunk, ACROSS),
	      own_hosts(co, chunk), .root = 0);
	PHASE(co, chunk, WITHIN, SCATTER, packed_for(co, chunk, WITHIN), chunk->out, .root = 0);
	CO_END(co);
}
