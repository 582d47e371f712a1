/* Turns a trial into the public call of its form. The arrays that describe buffers are wiped and
 * freed straight after, since the library promises to copy them. */
#include "tests/coll/model/model.h"

#include <stdlib.h>
#include <string.h>

/* One side, in every shape that some form takes. */
struct view {
	void *packed;         /* the first part */
	size_t count;         /* of its first block */
	size_t *counts;       /* by block */
	tutti_buffer *blocks; /* of all parts */
	void **parts;
};

struct arguments {
	tutti_group *group;
	struct view in, out;
	tutti_part *parts;
	size_t n, count, root_index;
	tutti_type type;
	tutti_op op;
	int root;
	const tutti_options *options;
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	CHECK(memory);
	return memory;
}

static void wipe(void *memory, size_t count, size_t size)
{
	explicit_bzero(memory, count * size);
	free(memory);
}

/* Without spare buffers, one that is unused or empty is NULL. */
static void *address(const struct trial *trial, const struct side *side, size_t first,
		     size_t blocks)
{
	size_t count = 0;

	for (size_t i = first; i < first + blocks; i++)
		count += side->places[i].count;
	if (!side->present || (count == 0 && !trial->call.spare))
		return NULL;
	return trial->posted + side->places[first].offset;
}

static struct view view_of(const struct trial *trial, const struct side *side)
{
	size_t parts = trial->call.parts, blocks = parts * side->blocks;
	struct view view = {.count = side->places[0].count,
			    .counts = allocate(blocks, sizeof(size_t)),
			    .blocks = allocate(blocks, sizeof(tutti_buffer)),
			    .parts = allocate(parts, sizeof(void *))};

	for (size_t i = 0; i < blocks; i++) {
		view.counts[i] = side->places[i].count;
		view.blocks[i] = (tutti_buffer){address(trial, side, i, 1), view.counts[i]};
	}
	for (size_t part = 0; part < parts; part++)
		view.parts[part] = address(trial, side, part * side->blocks, side->blocks);
	view.packed = view.parts[0];
	return view;
}

static void view_wipe(struct view *view, size_t parts, size_t blocks)
{
	wipe(view->counts, parts * blocks, sizeof(size_t));
	wipe(view->blocks, parts * blocks, sizeof(tutti_buffer));
	wipe(view->parts, parts, sizeof(void *));
}

static tutti_future *post_plain(tutti_kind kind, const struct arguments *a)
{
	void *in = a->in.packed, *out = a->out.packed;

	switch (kind) {
	case TUTTI_KIND_ALLREDUCE:
		return tutti_allreduce(a->group, in, out, a->count, a->type, a->op, a->options);
	case TUTTI_KIND_REDUCE:
		return tutti_reduce(a->group, in, out, a->count, a->type, a->op, a->root,
				    a->options);
	case TUTTI_KIND_SCAN:
		return tutti_scan(a->group, in, out, a->count, a->type, a->op, a->options);
	case TUTTI_KIND_EXSCAN:
		return tutti_exscan(a->group, in, out, a->count, a->type, a->op, a->options);
	case TUTTI_KIND_BROADCAST:
		return tutti_broadcast(a->group, out, a->count, a->type, a->root, a->options);
	case TUTTI_KIND_ALLGATHER:
		return tutti_allgather(a->group, in, out, a->count, a->type, a->options);
	case TUTTI_KIND_GATHER:
		return tutti_gather(a->group, in, out, a->count, a->type, a->root, a->options);
	case TUTTI_KIND_SCATTER:
		return tutti_scatter(a->group, in, out, a->count, a->type, a->root, a->options);
	case TUTTI_KIND_REDUCE_SCATTER:
		return tutti_reduce_scatter(a->group, in, out, a->count, a->type, a->op,
					    a->options);
	case TUTTI_KIND_ALLTOALL:
		return tutti_alltoall(a->group, in, out, a->count, a->type, a->options);
	default:
		return tutti_barrier(a->group, a->options);
	}
}

static tutti_future *post_uneven(tutti_kind kind, const struct arguments *a)
{
	void *in = a->in.packed, *out = a->out.packed;

	switch (kind) {
	case TUTTI_KIND_ALLGATHER:
		return tutti_allgatherv(a->group, in, out, a->out.counts, a->type, a->options);
	case TUTTI_KIND_GATHER:
		return tutti_gatherv(a->group, in, out, a->out.counts, a->type, a->root,
				     a->options);
	case TUTTI_KIND_SCATTER:
		return tutti_scatterv(a->group, in, out, a->in.counts, a->type, a->root,
				      a->options);
	case TUTTI_KIND_REDUCE_SCATTER:
		return tutti_reduce_scatterv(a->group, in, out, a->in.counts, a->type, a->op,
					     a->options);
	default:
		return tutti_alltoallv(a->group, in, a->in.counts, out, a->out.counts, a->type,
				       a->options);
	}
}

static tutti_future *post_list(const struct trial *trial, const struct arguments *a)
{
	bool equal = trial->call.spread == EQUAL;
	const tutti_buffer *in = equal && !trial->in.present ? NULL : a->in.blocks;
	const tutti_buffer *out = equal && !trial->out.present ? NULL : a->out.blocks;

	switch (trial->call.kind) {
	case TUTTI_KIND_ALLGATHER:
		return tutti_allgather_list(a->group, a->in.packed, a->in.count, out, a->type,
					    a->options);
	case TUTTI_KIND_GATHER:
		return tutti_gather_list(a->group, a->in.packed, a->in.count, out, a->type, a->root,
					 a->options);
	case TUTTI_KIND_SCATTER:
		return tutti_scatter_list(a->group, in, a->out.packed, a->out.count, a->type,
					  a->root, a->options);
	case TUTTI_KIND_REDUCE_SCATTER:
		return tutti_reduce_scatter_list(a->group, in, a->out.packed, a->out.count, a->type,
						 a->op, a->options);
	default:
		return tutti_alltoall_list(a->group, in, out, a->type, a->options);
	}
}

static tutti_future *post_coalesced(tutti_kind kind, const struct arguments *a)
{
	if (kind == TUTTI_KIND_ALLREDUCE)
		return tutti_allreduce_coalesced(a->group, a->parts, a->n, a->type, a->op,
						 a->options);
	if (kind == TUTTI_KIND_ALLGATHER)
		return tutti_allgather_coalesced(a->group, a->parts, a->n, a->type, a->options);
	return tutti_reduce_scatter_coalesced(a->group, a->parts, a->n, a->type, a->op, a->options);
}

static tutti_future *post_multi(tutti_kind kind, const struct arguments *a)
{
	switch (kind) {
	case TUTTI_KIND_ALLREDUCE:
		return tutti_allreduce_multi(a->group, a->out.parts, a->n, a->count, a->type, a->op,
					     a->options);
	case TUTTI_KIND_REDUCE:
		return tutti_reduce_multi(a->group, a->out.parts, a->n, a->count, a->type, a->op,
					  a->root, a->root_index, a->options);
	case TUTTI_KIND_BROADCAST:
		return tutti_broadcast_multi(a->group, a->out.parts, a->n, a->count, a->type,
					     a->root, a->root_index, a->options);
	default:
		return tutti_allgather_multi(a->group, a->in.parts, a->out.parts, a->n, a->count,
					     a->type, a->options);
	}
}

/* Each rank lists its messages in an order of its own. Those for one peer share a tag, so they must
 * match in the order of the list. */
static tutti_future *post_batch(const struct trial *trial, const struct arguments *a)
{
	size_t size = (size_t)trial->size, n = 2 * size * a->n;
	size_t turn = mix(trial->call.seed, trial->rank) >> 1;
	tutti_message *messages = allocate(n, sizeof(*messages));

	for (size_t i = 0; i < n; i++) {
		size_t part = i / (2 * size), slot = (i + turn) % (2 * size), peer = slot % size;
		bool sends = slot < size;
		tutti_buffer buffer = (sends ? a->in : a->out).blocks[part * size + peer];

		messages[i] = (tutti_message){sends ? TUTTI_KIND_SEND : TUTTI_KIND_RECV,
					      buffer.data,
					      buffer.count,
					      a->type,
					      (int)peer,
					      trial->call.seed};
	}

	tutti_future *future = tutti_batch(a->group, messages, n, a->options);
	wipe(messages, n, sizeof(*messages));
	return future;
}

static tutti_future *post_form(const struct trial *trial, const struct arguments *a)
{
	tutti_kind kind = trial->call.kind;

	switch (trial->call.form) {
	case PLAIN:
		return post_plain(kind, a);
	case UNEVEN:
		return post_uneven(kind, a);
	case LIST:
		return post_list(trial, a);
	case MIXED:
		return trial->rank % 2 ? post_list(trial, a) : post_uneven(kind, a);
	case COALESCED:
		return post_coalesced(kind, a);
	case MULTI:
		return post_multi(kind, a);
	case DYNAMIC:
		return tutti_allgather_dynamic(a->group, a->in.packed, a->in.count, a->type,
					       a->options);
	default:
		return post_batch(trial, a);
	}
}

tutti_future *trial_post(const struct trial *trial, tutti_op op, const tutti_options *options)
{
	const struct call *call = &trial->call;
	struct arguments a = {.group = trial->group,
			      .in = view_of(trial, &trial->in),
			      .out = view_of(trial, &trial->out),
			      .parts = allocate(call->parts, sizeof(tutti_part)),
			      .n = call->parts,
			      .count = call->count,
			      .root_index = call->root_index,
			      .type = call->type,
			      .op = op,
			      .root = call->root,
			      .options = options};

	for (size_t i = 0; i < a.n; i++)
		a.parts[i] = (tutti_part){a.in.parts[i], a.out.parts[i],
					  a.in.counts[i * trial->in.blocks]};

	tutti_future *future = post_form(trial, &a);
	view_wipe(&a.in, a.n, trial->in.blocks);
	view_wipe(&a.out, a.n, trial->out.blocks);
	wipe(a.parts, a.n, sizeof(tutti_part));
	return future;
}
