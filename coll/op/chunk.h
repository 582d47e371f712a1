/* The functions that algorithms are written with. An algorithm is a coroutine that turns
 * `chunk->in` into `chunk->out`. It knows ranks and spans, and nothing of links, deadlines or
 * aborts: when its operation fails, it is simply not resumed. */
#ifndef COLL_OP_CHUNK_H
#define COLL_OP_CHUNK_H

#include "coll/kernels/codec.h"
#include "coll/kernels/wide.h"
#include "coll/op/op.h"

enum chunk_shape {
	CHUNK_PLAIN,  /* a message is one block's chunk */
	CHUNK_SPLIT,  /* the algorithm cuts the chunk into a piece for each rank */
	CHUNK_PACKED, /* the algorithm holds the chunks of all ranks at once */
};

/* Picks the algorithm for one phase of a hierarchy, among this many ranks. */
typedef const struct algorithm *choose_phase_fn(const struct op *, tutti_kind, int ranks,
						bool one_host);

struct algorithm {
	const char *name;
	co_result (*run)(struct co *, struct chunk *);
	choose_phase_fn *choose_phase; /* NULL unless it is a hierarchy */
	enum chunk_shape shape;
	bool reorders;    /* it swaps operands, so the reduction must be commutative */
	bool needs_even;  /* it cannot serve pairwise counts */
	int direct_ranks; /* up to this many ranks, it is a single step that suits the fast path */
};

static inline void chunk_address(struct message *message, struct chunk *chunk, int rank,
				 struct span data, const struct blocks *side)
{
	struct op *op = chunk->op;

	message->call = &op->call;
	message->waiter = &chunk->waiter;
	span_assign(&message->data, data);
	message->key = op->call.sequence;
	message->step = chunk->step;
	message->rank = chunk->members ? chunk->members[rank] : rank;
	message->signature = op->call.signature;
	message->combine = NULL;
	message->repeats = message->streams = false;
	if (op->plan.pairwise)
		message->signature.count = block_size(side, rank) / op->plan.element;
}

/* At most one message goes from one rank to another in a step. `again` says that the previous send
 * had the same data, so that the ranks of a host can read it from one copy. */
static inline void chunk_send_again(struct chunk *chunk, int to, struct span data, bool again)
{
	struct message message;

	if (chunk->op->sent && chunk->op->sent >> to & 1)
		return;
	chunk_address(&message, chunk, to, data, &chunk->op->in);
	message.repeats = again;
	transfer_send(&message);
}

static inline void chunk_send(struct chunk *chunk, int to, struct span data)
{
	chunk_send_again(chunk, to, data, false);
}

/* A result that this rank does not read again need not pass through its cache. A phase of a
 * hierarchy cannot know that. */
static inline bool chunk_streams(const struct chunk *chunk)
{
	return chunk->op->streams && !chunk->members;
}

static inline void chunk_recv_result(struct chunk *chunk, int from, struct span data, bool last_use)
{
	struct message message;

	chunk_address(&message, chunk, from, data, &chunk->op->out);
	message.streams = last_use && chunk_streams(chunk);
	transfer_receive(&message);
}

static inline void chunk_recv(struct chunk *chunk, int from, struct span data)
{
	chunk_recv_result(chunk, from, data, false);
}

/* A span_transfer that may be left to a batch of copies. So until the next CO_FLUSH, `from` and
 * `operand` must not change, and only another such call of the same size may use `to`: a smaller
 * one would run at once, and overtake this one. */
static inline void chunk_transfer(struct chunk *chunk, combine_fn *combine, bool streams,
				  struct span to, struct span operand, struct span from)
{
	struct loop *loop = op_loop(chunk->op);

	if (copy_batch_takes(loop, from.size) && !chunk->in.all.layout && !chunk->out.all.layout &&
	    !call_failed(&chunk->op->call))
		copy_batch_add(loop, context_id(chunk->op->call.context),
			       &(struct copy){to, operand, from, combine, streams,
					      .waiter = &chunk->waiter});
	else
		span_transfer(combine, streams, to, operand, from);
}

static inline void chunk_copy_result(struct chunk *chunk, struct span to, struct span from)
{
	if (to.data != from.data || to.layout != from.layout)
		chunk_transfer(chunk, NULL, chunk_streams(chunk), to, from, from);
}

/* Whether the peers on this host read the data in place, so that this rank need not read it to send
 * it. */
bool chunk_is_zero_copy(const struct chunk *chunk, struct span data);

void chunk_recv_reduce_later(struct chunk *chunk, int from, struct span out, struct span own);

/* Receives data and reduces it with `own` into `out`, with the lower rank's operand on the left. A
 * chunk may have only one such receive pending. */
static inline void chunk_recv_reduce(struct chunk *chunk, int from, struct span out,
				     struct span own)
{
	struct message message;

	if (!chunk->op->plan.kernel) {
		chunk_recv_reduce_later(chunk, from, out, own);
		return;
	}
	chunk_address(&message, chunk, from, out, &chunk->op->out);
	message.combine = chunk->op->plan.kernel;
	message.streams = chunk_streams(chunk) && chunk_is_zero_copy(chunk, out);
	span_assign(&message.operand, own);
	transfer_receive(&message);
}

/* Waits until all of the chunk's sends and receives have finished. */
#define CO_FLUSH(co, chunk) CO_AWAIT(co, chunk_idle(chunk))

/* Does the same, and goes on to the next step. All ranks take the same number of steps. */
#define CO_STEP(co, chunk) \
	do { \
		(chunk)->step++; \
		CO_FLUSH(co, chunk); \
	} while (0)

bool chunk_settle(struct chunk *chunk);

static inline bool chunk_idle(struct chunk *chunk)
{
	/* chunk_run adds 1 to `pending` while the algorithm runs. */
	return chunk->waiter.pending == 1 && !call_failed(&chunk->op->call) &&
	       (!chunk->defers || chunk_settle(chunk));
}

/* Bytes in an element as the algorithm sees it. */
static inline size_t chunk_element(const struct chunk *chunk)
{
	const struct op *op = chunk->op;

	return (op->plan.precise ? sizeof(float) : op->plan.element) *
	       (chunk->wide ? wide_scale(plan_working_type(&op->plan)) : 1);
}

/* The rank that is `distance` places after this one in the ring. `distance` may be as low as -size.
 */
static inline int chunk_peer(const struct chunk *chunk, int distance)
{
	int rank = chunk->rank + distance;

	return rank < 0 ? rank + chunk->size : rank >= chunk->size ? rank - chunk->size : rank;
}

/* These fail the operation if memory has run out, and the algorithm then returns CO_WAITING. Their
 * memory lasts until the end of the chunk. */

bool chunk_scratch(struct chunk *chunk, struct span *scratch, size_t bytes);
/* Allocates packed copies of `count` blocks of `like`, starting at block `first` and wrapping
 * around. Each is `scale` times as large as its original.
 */
bool chunk_pack(struct chunk *chunk, struct blocks *packed, const struct blocks *like, int first,
		int count, size_t scale);
/* out = left op right, where `out` may be either. */
bool chunk_combine(struct chunk *chunk, struct span out, struct span left, struct span right);

/* Turns a complete sum into the result, which matters only for an average. staging.c does that for
 * a sum of wide terms. */
void chunk_average(struct chunk *chunk, struct span sum, uint32_t terms);

static inline void chunk_finish(struct chunk *chunk, struct span sum)
{
	if (chunk->op->plan.divisor > 1 && !chunk->partial)
		chunk_average(chunk, sum, chunk->op->plan.divisor);
}

#endif
