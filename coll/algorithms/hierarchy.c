/* Hierarchical collectives, for hosts that have several ranks. Each runs ordinary algorithms in
 * phases: within every host through shared memory, and across the hosts.
 *
 * A carrier is a rank that takes a chunk across the network for its host. An allreduce cuts a large
 * chunk into shares, each with a carrier of its own. The ranks of a host take turns from chunk to
 * chunk, so all their cores and interfaces work, however many ranks each host has. A host's sum is
 * the same whoever carries it. */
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

static int ranks_on(const struct hosts *hosts, int host)
{
	return hosts->starts[host + 1] - hosts->starts[host];
}

/* The place within `host` of the rank that carries this share of the chunk. The shares go to the
 * ranks whose turn it is, in rising order. */
static int carrier_on(const struct chunk *chunk, int host, int share)
{
	const struct plan *plan = &chunk->op->plan;
	int ranks = ranks_on(hosts_of(chunk), host);

	if (!chunk->from)
		return share;

	int first = (int)(chunk->from / plan->chunk_bytes * (size_t)plan->shares % (size_t)ranks);
	int wrapped = MAX(first + plan->shares - ranks, 0);
	return share < wrapped ? share : first + share - wrapped;
}

static int own_carrier(const struct chunk *chunk, int share)
{
	return carrier_on(chunk, hosts_of(chunk)->own, share);
}

/* Sets chunk->carriers to the ranks that carry the same share as this one, by host, or to NULL if
 * this rank carries none. Returns false if memory has run out. */
static bool find_carriers(struct chunk *chunk)
{
	const struct hosts *hosts = hosts_of(chunk);
	int shares = chunk->op->plan.shares, share = 0;
	struct span table;

	while (share < shares && own_carrier(chunk, share) != hosts->place)
		share++;
	chunk->carriers = share < shares ? hosts->leaders : NULL;
	if (share == shares || (!share && !chunk->from))
		return true;
	if (!chunk_scratch(chunk, &table, (size_t)hosts->count * sizeof(int)))
		return false;

	int *carriers = (int *)(void *)table.data;
	for (int host = 0; host < hosts->count; host++)
		carriers[host] = hosts->ranks[hosts->starts[host] + carrier_on(chunk, host, share)];
	chunk->carriers = carriers;
	return true;
}

static struct blocks whole(struct span span)
{
	return blocks_even(span, span.size);
}

static struct blocks cut_like(const struct blocks *like, struct span span)
{
	return (struct blocks){span, like->offsets, like->widest, like->from, like->most};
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

/* Runs an ordinary algorithm on the ranks in the phase's scope. Phases that have no sender and
 * receiver in common can number their steps from the same start. */
static co_result run(struct co *co, struct chunk *chunk, struct phase phase)
{
	const struct hosts *hosts = hosts_of(chunk);
	const int *start = &hosts->starts[hosts->own];
	struct view within = {hosts->ranks + start[0], hosts->place, start[1] - start[0], phase};
	struct view across = {chunk->carriers, hosts->own, hosts->count, phase};

	if (phase.scope == ACROSS && !chunk->carriers)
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
	if (!find_carriers(chunk))
		return CO_WAITING;
	PHASE(co, chunk, WITHIN, GATHER, .root = 0);
	PHASE(co, chunk, ACROSS, BARRIER, .root = 0);
	PHASE(co, chunk, WITHIN, BROADCAST, .root = 0);
	CO_END(co);
}

/* Sets co->packed to the chunk's output, with a block for each rank of this host: the share that it
 * carries, or nothing. */
static bool cut_shares(struct co *co, struct chunk *chunk)
{
	const struct hosts *hosts = hosts_of(chunk);
	int ranks = ranks_on(hosts, hosts->own), shares = chunk->op->plan.shares;
	struct blocks even = cut_into(chunk, &chunk->out, shares);
	struct span table;

	if (!chunk_scratch(chunk, &table, ((size_t)ranks + 1) * sizeof(size_t)))
		return false;

	size_t *offsets = (size_t *)(void *)table.data;
	for (int place = 0, share = 0; place <= ranks; place++) {
		offsets[place] = block_start(&even, share);
		share += share < shares && own_carrier(chunk, share) == place;
	}
	co->packed = even;
	co->packed.offsets = offsets;
	return true;
}

static co_result allreduce_in_shares(struct co *co, struct chunk *chunk)
{
	const struct hosts *hosts = hosts_of(chunk);

	CO_BEGIN(co);
	if (!find_carriers(chunk) || !cut_shares(co, chunk))
		return CO_WAITING;
	co->sum = block(&co->packed, hosts->place);
	if (chunk->residual)
		chunk->residual += block_start(&co->packed, hosts->place);
	PHASE(co, chunk, WITHIN, REDUCE_SCATTER, cut_like(&co->packed, visible(&chunk->in)),
	      whole(co->sum), .partial = true);
	PHASE(co, chunk, ACROSS, ALLREDUCE, whole(co->sum), whole(co->sum), .root = 0);
	chunk->step += (uint32_t)ranks_on(hosts, hosts->own); /* past those of the first phase */
	PHASE(co, chunk, WITHIN, ALLGATHER, whole(co->sum), co->packed, .root = 0);
	CO_END(co);
}

co_result hierarchy_allreduce(struct co *co, struct chunk *chunk)
{
	if (chunk->op->plan.shares > 1)
		return allreduce_in_shares(co, chunk);

	int carrier = own_carrier(chunk, 0);
	CO_BEGIN(co);
	if (!find_carriers(chunk))
		return CO_WAITING;
	PHASE(co, chunk, WITHIN, REDUCE, chunk->in, chunk->out, carrier, .partial = true);
	PHASE(co, chunk, ACROSS, ALLREDUCE, chunk->out, chunk->out, .root = 0);
	PHASE(co, chunk, WITHIN, BROADCAST, .out = chunk->out, .root = carrier);
	CO_END(co);
}

co_result hierarchy_broadcast(struct co *co, struct chunk *chunk)
{
	int place, host = hosts_find(hosts_of(chunk), chunk->root, &place);
	bool first = host == hosts_of(chunk)->own;

	CO_BEGIN(co);
	if (!find_carriers(chunk))
		return CO_WAITING;
	if (first)
		PHASE(co, chunk, WITHIN, BROADCAST, .out = chunk->out, .root = place);
	PHASE(co, chunk, ACROSS, BROADCAST, .out = chunk->out, .root = host);
	if (!first)
		PHASE(co, chunk, WITHIN, BROADCAST, .out = chunk->out,
		      .root = own_carrier(chunk, 0));
	CO_END(co);
}

co_result hierarchy_reduce(struct co *co, struct chunk *chunk)
{
	const struct hosts *hosts = hosts_of(chunk);
	int place, host = hosts_find(hosts, chunk->root, &place);
	int last = hosts->ranks[hosts->starts[host] + carrier_on(chunk, host, 0)];

	CO_BEGIN(co);
	if (!find_carriers(chunk))
		return CO_WAITING;
	co->sum = visible(&chunk->out);
	if (chunk->carriers && chunk->rank != chunk->root &&
	    !chunk_scratch(chunk, &co->sum, visible(&chunk->in).size))
		return CO_WAITING;
	PHASE(co, chunk, WITHIN, REDUCE, chunk->in, whole(co->sum), own_carrier(chunk, 0),
	      .partial = true);
	PHASE(co, chunk, ACROSS, REDUCE, whole(co->sum), whole(co->sum), .root = host);
	if (last != chunk->root && chunk->rank == last)
		chunk_send(chunk, chunk->root, co->sum);
	if (last != chunk->root && chunk->rank == chunk->root)
		chunk_recv(chunk, last, co->sum);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

/* A compressed sum pads each rank's block, so that it shares no scale with another's. */
static size_t padded(const struct chunk *chunk, size_t bytes)
{
	return chunk->op->plan.codec ? roundup(bytes, CODEC_BLOCK_BYTES) : bytes;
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
		offsets[i + 1] = offsets[i] + padded(chunk, block(like, hosts->ranks[i]).size);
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
	int carrier = own_carrier(chunk, 0);

	CO_BEGIN(co);
	if (!find_carriers(chunk) || !pack_by_host(co, chunk, &chunk->out))
		return CO_WAITING;
	PHASE(co, chunk, WITHIN, GATHER, chunk->in, packed_for(co, chunk, WITHIN), .root = carrier);
	PHASE(co, chunk, ACROSS, ALLGATHER, own_hosts(co, chunk), packed_for(co, chunk, ACROSS),
	      .root = 0);
	PHASE(co, chunk, WITHIN, BROADCAST, .out = whole(co->packed.all), .root = carrier);
	for (int i = 0; i < chunk->size; i++)
		span_copy(block(&chunk->out, hosts_of(chunk)->ranks[i]), block(&co->packed, i));
	CO_END(co);
}

static void copy_padded(struct span to, struct span from)
{
	span_copy(span_slice(to, 0, from.size), from);
	memset(to.data + from.size, 0, to.size - from.size);
}

co_result hierarchy_reduce_scatter(struct co *co, struct chunk *chunk)
{
	int carrier = own_carrier(chunk, 0);
	struct span out = visible(&chunk->out);
	bool has_padding = padded(chunk, out.size) > out.size;

	CO_BEGIN(co);
	if (!find_carriers(chunk) || !pack_by_host(co, chunk, &chunk->in) ||
	    (has_padding && !chunk_scratch(chunk, &co->sum, padded(chunk, out.size))))
		return CO_WAITING;
	for (int i = 0; i < chunk->size; i++)
		copy_padded(block(&co->packed, i), block(&chunk->in, hosts_of(chunk)->ranks[i]));
	PHASE(co, chunk, WITHIN, REDUCE, whole(co->packed.all), whole(co->packed.all), carrier,
	      .partial = true);
	PHASE(co, chunk, ACROSS, REDUCE_SCATTER, packed_for(co, chunk, ACROSS),
	      own_hosts(co, chunk), .root = 0);
	PHASE(co, chunk, WITHIN, SCATTER, packed_for(co, chunk, WITHIN),
	      has_padding ? whole(co->sum) : chunk->out, .root = carrier);
	if (has_padding)
		span_copy(out, span_slice(co->sum, 0, out.size));
	CO_END(co);
}
