/* What algorithms are written with. An algorithm is a coroutine over one window of `lane->in` and
 * `lane->out`. It knows ranks and spans, and nothing of links, deadlines or aborts: when its
 * operation fails, it is simply not resumed. */
#ifndef COLL_OP_LANE_H
#define COLL_OP_LANE_H

#include "coll/kernels/wide.h"
#include "coll/op/op.h"

enum window_shape {
	WINDOW_PLAIN,  /* a message is a window of one block */
	WINDOW_SPLIT,  /* the algorithm cuts the window into a piece for each rank */
	WINDOW_PACKED, /* it holds a window of every rank's at once */
};

/* Picks the algorithm for one phase of a hierarchy, among this many ranks. */
typedef const struct algorithm *choose_phase_fn(const struct op *, tutti_kind, int ranks,
						bool one_host);

struct algorithm {
	const char *name;
	co_result (*run)(struct co *, struct lane *);
	choose_phase_fn *choose_phase; /* NULL unless it is a hierarchy */
	enum window_shape shape;
	bool reorders;    /* so its reduction must be commutative */
	bool needs_even;  /* it cannot serve pairwise counts */
	int direct_ranks; /* up to this many, it is one step that the fast path can take */
};

static inline void lane_address(struct message *message, struct lane *lane, int rank,
				struct span data, const struct blocks *side)
{
	struct op *op = lane->op;

	message->call = &op->call;
	message->waiter = &lane->waiter;
	span_assign(&message->data, data);
	message->key = op->call.sequence;
	message->step = lane->step;
	message->rank = lane->members ? lane->members[rank] : rank;
	message->signature = op->call.signature;
	message->combine = NULL;
	message->repeats = message->streams = false;
	if (op->plan.pairwise)
		message->signature.count = block_size(side, rank) / op->plan.element;
}

/* At most one message goes from one rank to another in a step. With `again`, the data is that of
 * the send just before, and the ranks of a host read it from one copy. */
static inline void lane_send_again(struct lane *lane, int to, struct span data, bool again)
{
	struct message message;

	if (lane->op->sent && lane->op->sent >> to & 1)
		return;
	lane_address(&message, lane, to, data, &lane->op->in);
	message.repeats = again;
	transfer_send(&message);
}

static inline void lane_send(struct lane *lane, int to, struct span data)
{
	lane_send_again(lane, to, data, false);
}

/* A result that this rank does not read again need not pass through its cache. A phase of a
 * hierarchy cannot know that. */
static inline bool lane_streams(const struct lane *lane)
{
	return lane->op->streams && !lane->members;
}

static inline void lane_recv_result(struct lane *lane, int from, struct span data, bool last_use)
{
	struct message message;

	lane_address(&message, lane, from, data, &lane->op->out);
	message.streams = last_use && lane_streams(lane);
	transfer_receive(&message);
}

static inline void lane_recv(struct lane *lane, int from, struct span data)
{
	lane_recv_result(lane, from, data, false);
}

static inline void lane_copy_result(const struct lane *lane, struct span to, struct span from)
{
	if (lane_streams(lane))
		span_stream(to, from);
	else
		span_copy(to, from);
}

/* Whether the peers on this host read the data in place, so that this rank never does. */
bool lane_is_zero_copy(const struct lane *lane, struct span data);

void lane_recv_reduce_later(struct lane *lane, int from, struct span out, struct span own);

/* out = the incoming data and `own` combined, the lower rank's first. One at a time. */
static inline void lane_recv_reduce(struct lane *lane, int from, struct span out, struct span own)
{
	struct message message;

	if (!lane->op->plan.kernel) {
		lane_recv_reduce_later(lane, from, out, own);
		return;
	}
	lane_address(&message, lane, from, out, &lane->op->out);
	message.combine = lane->op->plan.kernel;
	message.streams = lane_streams(lane) && lane_is_zero_copy(lane, out);
	span_assign(&message.operand, own);
	transfer_receive(&message);
}

/* Waits for every message so far. */
#define CO_FLUSH(co, lane) CO_AWAIT(co, lane_idle(lane))

/* Likewise, and goes on to the next step. All ranks take the same number of steps. */
#define CO_STEP(co, lane) \
	do { \
		(lane)->step++; \
		CO_FLUSH(co, lane); \
	} while (0)

bool lane_settle(struct lane *lane);

static inline bool lane_idle(struct lane *lane)
{
	/* The lane counts as pending itself while it runs. */
	return lane->waiter.pending == 1 && !call_failed(&lane->op->call) &&
	       (!lane->defers || lane_settle(lane));
}

/* Bytes in an element as the algorithm sees it. */
static inline size_t lane_element(const struct lane *lane)
{
	const struct op *op = lane->op;

	return (op->plan.precise ? sizeof(float) : op->plan.element) *
	       (lane->wide ? wide_scale(plan_working_type(&op->plan)) : 1);
}

/* The rank `distance` places on, round the ring; it may be negative, down to -size. */
static inline int lane_peer(const struct lane *lane, int distance)
{
	int rank = lane->rank + distance;

	return rank < 0 ? rank + lane->size : rank >= lane->size ? rank - lane->size : rank;
}

/* These fail the operation if memory has run out, and the algorithm then returns CO_WAITING. Their
 * memory lasts until the end of the window. */

bool lane_scratch(struct lane *lane, struct span *scratch, size_t bytes);
/* Room for `count` of the blocks, from `first` on round the ring, packed and `scale` times as wide.
 */
bool lane_pack(struct lane *lane, struct blocks *packed, const struct blocks *like, int first,
	       int count, size_t scale);
/* out = left op right, where `out` may be either. */
bool lane_combine(struct lane *lane, struct span out, struct span left, struct span right);

/* Turns a complete sum into the result, which matters only for an average. A wide sum is left
 * to staging. */
void lane_average(struct lane *lane, struct span sum, uint32_t terms);

static inline void lane_finish(struct lane *lane, struct span sum)
{
	if (lane->op->plan.divisor > 1 && !lane->partial)
		lane_average(lane, sum, lane->op->plan.divisor);
}

#endif
