/* Between them, the acts make every type of frame. Each buffer is an allocation of its exact size.
 */
#include "tests/fuzz/acts.h"

#include "runtime/base/list.h"
#include "tests/rank.h"

#include <stdlib.h>

enum {
	FEW = 5,
	MANY = 20000, /* more than an eager message or a slot holds */
};

static void *words(struct act *act, size_t count)
{
	CHECK(act->buffer_count < ACT_BUFFERS);
	return act->buffers[act->buffer_count++] = calloc(count, sizeof(uint32_t));
}

static void keep(struct act *act, tutti_future *future)
{
	CHECK(act->future_count < ACT_FUTURES);
	act->futures[act->future_count++] = future;
}

static void sum(struct act *act, void *data, size_t count, const tutti_options *options)
{
	keep(act, tutti_allreduce(act->world, data, data, count, TUTTI_F32, TUTTI_SUM, options));
}

static void small(struct act *act)
{
	sum(act, words(act, FEW), FEW, NULL);
	keep(act, tutti_broadcast(act->world, words(act, FEW), FEW, TUTTI_U32, 0, NULL));
	keep(act, tutti_barrier(act->world, NULL));
}

static void large(struct act *act)
{
	sum(act, words(act, MANY), MANY, NULL);
	keep(act, tutti_broadcast(act->world, words(act, MANY), MANY, TUTTI_U32, 0, NULL));
}

static void lent(struct act *act)
{
	sum(act, tutti_alloc(act->world, 2 * sizeof(float) * MANY), 2 * MANY, NULL);
}

static void scattered(struct act *act)
{
	void *few = words(act, FEW), *more = words(act, MANY / 2);
	tutti_part parts[] = {{few, few, FEW}, {more, more, MANY / 2}};
	size_t counts[ACT_RANKS] = {FEW, FEW, FEW};

	keep(act, tutti_allreduce_coalesced(act->world, parts, 2, TUTTI_U32, TUTTI_MAX, NULL));
	keep(act, tutti_alltoallv(act->world, words(act, ACT_RANKS * FEW), counts,
				  words(act, ACT_RANKS * FEW), counts, TUTTI_U32, NULL));
}

static void pass_on(struct act *act, size_t count, size_t capacity, int from)
{
	int to = (tutti_rank(act->world) + 1) % ACT_RANKS;

	keep(act, tutti_send(act->world, words(act, count), count, TUTTI_U32, to, count, NULL));
	keep(act,
	     tutti_recv(act->world, words(act, capacity), capacity, TUTTI_U32, from, count, NULL));
}

static void messages(struct act *act)
{
	pass_on(act, FEW, FEW + 1, TUTTI_ANY_SOURCE);
	pass_on(act, MANY, MANY, (tutti_rank(act->world) + ACT_RANKS - 1) % ACT_RANKS);
}

static void misfits(struct act *act)
{
	pass_on(act, MANY, FEW, TUTTI_ANY_SOURCE);
}

static void sized_by_peers(struct act *act)
{
	tutti_sparse entry = {1, 1, (size_t[]){9, FEW}, 1, words(act, 2), words(act, FEW)};

	keep(act, tutti_allgather_dynamic(act->world, words(act, FEW), FEW, TUTTI_U32, NULL));
	keep(act, tutti_allreduce_sparse(act->world, &entry, TUTTI_U32, NULL));
}

static void groups(struct act *act)
{
	keep(act, tutti_group_split(act->world, 0, 0, &act->made[0], NULL));
	keep(act, tutti_agree(act->world, &act->flag, NULL));
	keep(act, tutti_group_shrink(act->world, &act->made[1], NULL));
}

static void mismatch(struct act *act)
{
	sum(act, words(act, FEW), FEW,
	    TUTTI_OPTIONS(.algorithm = tutti_rank(act->world) == SUBJECT ? NULL : "ring"));
}

/* The last rank never calls. */
static void timeout(struct act *act)
{
	int rank = tutti_rank(act->world);

	if (rank <= SUBJECT)
		sum(act, words(act, FEW), FEW, TUTTI_OPTIONS(.timeout_ms = rank ? 0 : 50));
}

static void loss(struct act *act)
{
	if (tutti_rank(act->world) == 0)
		kill_rank(0);
	groups(act);
}

void act_begin(struct act *act, tutti_group *world, unsigned number)
{
	static void (*const acts[])(struct act *) = {
		small,          large,  lent,     scattered, messages, misfits,
		sized_by_peers, groups, mismatch, timeout,   loss,
	};

	_Static_assert(LENGTH(acts) == ACTS, "the seeds cover every act");
	act->world = world;
	acts[number % ACTS](act);
}

void act_end(struct act *act)
{
	for (size_t i = 0; i < act->future_count; i++) {
		tutti_abort(act->futures[i]);
		CHECK(tutti_test(act->futures[i]) != TUTTI_PENDING);
		tutti_release(act->futures[i]);
	}
	for (size_t i = 0; i < act->buffer_count; i++)
		free(act->buffers[i]);
}
