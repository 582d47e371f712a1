/* Creates, splits and joins groups. A new group's context id is a hash of values that all its
 * members know, so they need no message to agree on it. */
#include "coll/api/subgroups.h"

#include "coll/sort.h"
#include "net/fault/membership.h"
#include "net/fault/quorum.h"

#include <errno.h>
#include <stdio.h>

/* Returns the context id of the group that a create or a split makes. */
static uint64_t id_of_collective(const struct op *op)
{
	const struct making *making = op->state;

	return context_child(op->group->context,
			     hash_mix(hash_mix(0, op->call.sequence), (uint64_t)making->color));
}

/* A create or a split that fails here may have succeeded on other ranks. Declining the context
 * tells them not to wait for this rank. */
static void on_end(struct op *op, tutti_status status)
{
	const struct making *making = op->state;

	if (status != TUTTI_OK && op->call.sequence && !making->made)
		context_decline(&op->group->world->net, id_of_collective(op));
	*making->out = making->made;
}

void making_refused(tutti_group *parent, const struct request *request)
{
	tutti_group **out = ((const struct making_request *)request)->out;

	(void)parent;
	if (out)
		*out = NULL;
}

bool making_begin(struct op *op, const struct request *request, size_t bytes)
{
	tutti_group **out = ((const struct making_request *)request)->out;

	if (!out)
		return op_invalid("out is NULL");

	struct making *making = op->state = op_alloc(op, 1, bytes);
	if (!making)
		return false;
	memset(making, 0, bytes);
	making->out = out;
	making->members = op_alloc(op, (size_t)op->group->size + NEWCOMERS_MAX, sizeof(int));
	op->on_end = on_end;
	return making->members && check_type(&op->plan, TUTTI_U8) && ranges_begin(op, 0);
}

void making_finish(struct op *op, uint64_t id, uint64_t number)
{
	struct making *making = op->state;
	const tutti_group *parent = op->group;
	char name[TUTTI_NAME_MAX + 1];
	int rank = -1;

	for (int i = 0; i < making->count; i++) {
		rank = making->members[i] == parent->rank ? i : rank;
		making->members[i] = context_member(parent->context, making->members[i]);
	}
	if (rank < 0)
		return;
	(void)snprintf(name, sizeof(name), "%.40s.%llu", parent->name, (unsigned long long)number);

	const char *inherited = making->succeeds_parent ? parent->name : name;
	struct context *context = context_open(parent->context->net, id, making->members,
					       making->count + making->newcomers, rank,
					       making->succeeds_parent ? NULL : parent->context);
	tutti_group *made = context ? group_new(parent->world,
						op->future.name == op->name ? op->name : inherited,
						parent->timeout_ms)
				    : NULL;
	if (made && op->future.name != op->name)
		memcpy(made->label, parent->label, sizeof(made->label));
	if (made && group_set_context(made, context)) {
		made->needs_quorum = parent->needs_quorum;
		made->launches_unchecked = parent->launches_unchecked;
		made->backend = parent->backend;
		made->compression = parent->compression;
		making->made = made;
		membership_opened(context);
		return;
	}
	if (made)
		group_free(made);
	call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	if (context)
		context_release(context);
}

/* Create and join. */

/* The barrier's signature check compares the ranks' lists. */
static co_result create(struct op *op)
{
	struct making *making = op->state;

	CO_BEGIN(making);
	op_run(op, TUTTI_KIND_BARRIER);
	CO_PAUSE(making);
	making_finish(op, id_of_collective(op), op->call.sequence);
	CO_END(making);
}

/* Finds or adds the counter for one list of ranks and name. Returns NULL if memory has run out. */
static struct join_count *joins_of(tutti_group *parent, uint64_t identity)
{
	struct join_count *joins =
		(struct join_count *)table_find(&parent->join_counts, identity, 0);

	if (!joins && (joins = memory_zalloc(1, sizeof(*joins))))
		table_add(&parent->join_counts, &joins->entry, identity, 0);
	return joins;
}

static co_result join(struct op *op)
{
	const struct making *making = op->state;
	uint64_t identity = hash_text(0, op->future.name);

	for (int i = 0; i < making->count; i++)
		identity = hash_mix(identity, (uint64_t)making->members[i]);

	struct join_count *joins = joins_of(op->group, identity);
	if (joins)
		making_finish(op,
			      context_child(op->group->context, hash_mix(identity, joins->count)),
			      identity % 100000);
	else
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	if (joins && making->made)
		joins->count++;
	return CO_DONE;
}

static bool describe_list(struct op *op, const struct request *request)
{
	const struct making_request *list = (const struct making_request *)request;
	size_t size = (size_t)op->group->size;

	if (!making_begin(op, request, sizeof(struct making)) ||
	    !check_entries("ranks", list->ranks, list->n, 1, WORLD_SIZE_MAX))
		return false;

	struct making *making = op->state;
	size_t *ranks = op_alloc(op, size, sizeof(*ranks));
	bool *listed = op_alloc(op, size, sizeof(*listed));
	if (!ranks || !listed)
		return false;
	memset(listed, 0, size * sizeof(*listed));
	for (size_t i = 0; i < list->n; i++) {
		int rank = list->ranks[i];

		if (rank < 0 || rank >= op->group->size)
			return op_invalid("ranks[%zu] is %d, and the group has ranks 0 to %zu", i,
					  rank, size - 1);
		if (listed[rank])
			return op_invalid("ranks lists rank %d twice", rank);
		listed[rank] = true;
		ranks[i] = (size_t)rank;
		making->members[making->count++] = rank;
	}
	op->plan.extras = (struct extras){"ranks", ranks, list->n};
	op->script = request->local ? join : create;
	return !request->local || listed[op->group->rank] ||
	       op_invalid("ranks does not list this rank, %d; only members join", op->group->rank);
}

static tutti_future *from_list(tutti_group *parent, bool local, const int *ranks, size_t n,
			       tutti_group **out, const tutti_options *options)
{
	struct making_request list = {
		{TUTTI_KIND_GROUP_CREATE, local, describe_list, making_refused, options},
		out,
		.ranks = ranks,
		.n = n};

	return op_submit(parent, &list.request);
}

tutti_future *tutti_group_create(tutti_group *parent, const int *ranks, size_t n, tutti_group **out,
				 const tutti_options *options)
{
	return from_list(parent, false, ranks, n, out, options);
}

tutti_future *tutti_group_join(tutti_group *parent, const int *ranks, size_t n, tutti_group **out,
			       const tutti_options *options)
{
	return from_list(parent, true, ranks, n, out, options);
}

/* Split. */

struct choice {
	int32_t color, key;
};

struct split {
	struct making making;
	struct choice own, *all;
	struct pair *order;
};

static void finish_split(struct op *op, struct split *split)
{
	size_t count = 0;

	for (int rank = 0; rank < op->group->size; rank++)
		if (split->all[rank].color == split->own.color)
			split->order[count++] =
				(struct pair){(uint64_t)((int64_t)split->all[rank].key - INT32_MIN),
					      (uint64_t)rank};

	const struct pair *order = sort_pairs(split->order, count);
	for (size_t i = 0; i < count; i++)
		split->making.members[split->making.count++] = (int)order[i].value;
	making_finish(op, id_of_collective(op), op->call.sequence);
}

static co_result split(struct op *op)
{
	struct split *split = op->state;

	CO_BEGIN(&split->making);
	op_run(op, TUTTI_KIND_ALLGATHER);
	CO_PAUSE(&split->making);
	if (split->own.color != TUTTI_NO_COLOR)
		finish_split(op, split);
	CO_END(&split->making);
}

static bool describe_split(struct op *op, const struct request *request)
{
	const struct making_request *given = (const struct making_request *)request;
	size_t size = (size_t)op->group->size, each = sizeof(struct choice);

	if (!making_begin(op, request, sizeof(struct split)))
		return false;
	if (given->color < TUTTI_NO_COLOR)
		return op_invalid("color is %d; it must be 0 or more, or TUTTI_NO_COLOR",
				  given->color);

	struct split *state = op->state;
	state->own = (struct choice){given->color, given->key};
	state->making.color = given->color;
	state->all = op_alloc(op, size, each);
	state->order = op_alloc(op, 2 * size, sizeof(struct pair));
	op->in = blocks_even(span_of(&state->own, each), each);
	op->out = blocks_even(span_of(state->all, size * each), each);
	op->script = split;
	return state->all && state->order;
}

tutti_future *tutti_group_split(tutti_group *parent, int color, int key, tutti_group **out,
				const tutti_options *options)
{
	struct making_request call = {
		{TUTTI_KIND_GROUP_SPLIT, false, describe_split, making_refused, options},
		out,
		.color = color,
		.key = key};

	return op_submit(parent, &call.request);
}
