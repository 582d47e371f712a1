/* The shortcut: a small collective of one step, among ranks of one host, is tried inside its call
 * and without a record. It sends the very frames that its algorithm would, and succeeds if all that
 * it needs is next in the links within a moment. Otherwise it has consumed and written nothing, and
 * a record takes over from the sends that were made. So it never waits, fails or words a message.
 *
 * It is a header so that each public call gets a copy in which the kind is a constant. */
#ifndef COLL_OP_SHORTCUT_H
#define COLL_OP_SHORTCUT_H

#include "coll/api/collectives.h"
#include "coll/kernels/kernels.h"
#include "coll/op/thresholds.h"
#include "diag/observe.h"
#include "net/p2p/receive.h"
#include "net/p2p/send.h"
#include "net/transport/shm/tuning.h"
#include "runtime/tuning.h"

_Static_assert(SHORTCUT_BYTES <= MIN(WINDOW_HOST_BYTES, WINDOW_LEAST_BYTES / 2),
	       "the algorithm would have one window");
_Static_assert(DIRECT_BYTES <= SHORTCUT_BYTES, "a link sends it in one frame");
_Static_assert(DIRECT_RANKS <= 8 * sizeof(((struct op *)0)->sent), "a bit for each");

/* What coll/api/messages.c asks too, for the shortcut of a single message. */
static inline bool shortcut_is_open(const tutti_group *group, const tutti_options *options)
{
	return group->world->state == WORLD_OPEN && !group->world->journal.watching &&
	       (!options ||
		(options->size == sizeof(*options) && options->timeout_ms >= TUTTI_FOREVER &&
		 !options->after && !options->name && !options->algorithm && !options->precise &&
		 !options->timing && !options->stream));
}

/* Ends a call that has taken it. */
static inline tutti_future *shortcut_end(tutti_runtime *runtime, tutti_future *future)
{
	runtime->posts++;
	if (!list_empty(&runtime->loop.tasks))
		loop_run_tasks(&runtime->loop);
	return future;
}

struct shortcut {
	const struct shape *shape;
	struct context *context;
	int rank, size, root;
	size_t bytes; /* in a block */
	const char *in;
	char *out;
	combine_fn *kernel;
};

/* Whether a block goes from the one rank to the other, or stays on it if they are the same. No
 * scan comes here. */
static inline bool flows(const struct shortcut *self, int from, int to)
{
	return !self->shape->rooted || (self->shape->out.root_only ? to : from) == self->root;
}

/* A buffer that this rank does not use may be NULL. */
static inline char *offset_by(const void *data, size_t bytes)
{
	return span_after(span_of(data, bytes), bytes).data;
}

static inline const char *block_for(const struct shortcut *self, int to)
{
	return self->shape->in.cut ? offset_by(self->in, (size_t)to * self->bytes) : self->in;
}

static inline char *block_from(const struct shortcut *self, int from)
{
	return self->shape->out.cut ? offset_by(self->out, (size_t)from * self->bytes) : self->out;
}

/* The rank `distance` places on, round the ring. */
static inline int rank_at(const struct shortcut *self, int distance)
{
	int rank = self->rank + distance;

	return rank < self->size ? rank : rank - self->size;
}

static inline struct peer *shortcut_peer(const struct shortcut *self, int rank)
{
	return self->context->net->peers[context_member(self->context, rank)];
}

static inline size_t side_bytes(const struct shortcut *self, struct side_shape side)
{
	return side.root_only && self->rank != self->root
		       ? 0
		       : self->bytes * (side.cut ? (size_t)self->size : 1);
}

static inline bool has_sound_buffers(const struct shortcut *self, size_t element)
{
	size_t in_bytes = side_bytes(self, self->shape->in);
	size_t out_bytes = side_bytes(self, self->shape->out);
	uintptr_t in = (uintptr_t)self->in, out = (uintptr_t)self->out;

	return buffer_is_sound(self->in, in_bytes, element) &&
	       buffer_is_sound(self->out, out_bytes, element) &&
	       (!in_bytes || !out_bytes || in + in_bytes <= out || out + out_bytes <= in ||
		block_for(self, self->rank) == block_from(self, self->rank));
}

/* False unless the call is plainly valid, and small. An average of more than two is staged. */
static inline bool shortcut_describe(struct shortcut *self, const tutti_group *group,
				     const struct collective *call)
{
	tutti_kind kind = call->request.kind;
	size_t element = tutti_type_size(call->type), below = group->shortcut_below[kind];

	self->shape = &shapes[kind];
	self->context = group->context;
	self->rank = group->rank;
	self->root = call->root;
	self->bytes = call->count * element;
	self->in = kind == TUTTI_KIND_BROADCAST ? call->out : call->in;
	self->out = call->out;
	self->kernel = self->shape->reduces ? kernel_find(call->type, call->op) : NULL;
	return call->count < below && self->bytes < below && element &&
	       (!self->shape->reduces ||
		(self->kernel && (self->size == 2 || call->op != TUTTI_AVG))) &&
	       (unsigned)self->root < (unsigned)self->size && has_sound_buffers(self, element);
}

/* In the order of the algorithms. `sent` is for op_submit_locked. */
static inline bool shortcut_send(const struct shortcut *self, struct frame *frame, unsigned *sent)
{
	bool repeats = false;

	*sent = 1U << self->rank;
	for (int distance = 1; distance < self->size; distance++) {
		int to = rank_at(self, distance);

		if (!flows(self, self->rank, to))
			continue;
		if (UNLIKELY(!send_at_once(shortcut_peer(self, to), frame, block_for(self, to),
					   POST_MORE, repeats)))
			return false;
		*sent |= 1U << to;
		repeats = !self->shape->in.cut;
	}
	return true;
}

/* `seen` is by distance, here and below. */
static inline bool shortcut_peek(const struct shortcut *self, const struct frame *like,
				 struct peeked *seen, unsigned spins)
{
	seen[0].payload = block_for(self, self->rank);
	for (int distance = 1; distance < self->size; distance++) {
		int from = rank_at(self, distance);

		if (flows(self, from, self->rank) &&
		    UNLIKELY(!receive_peek(shortcut_peer(self, from), like, &seen[distance],
					   &spins)))
			return false;
	}
	return true;
}

/* Sums in rank order, which two operands do not have. Only the last addition writes `out`, which
 * may be this rank's own block. */
static inline void shortcut_reduce(const struct shortcut *self, const struct peeked *seen)
{
	_Alignas(16) char partial[DIRECT_BYTES];
	int distance = self->size == 2 || self->rank == 0 ? 0 : self->size - self->rank;
	const void *sum = seen[distance].payload;

	for (int terms = 2; terms <= self->size; terms++) {
		char *next = terms == self->size ? self->out : partial;

		distance = distance + 1 < self->size ? distance + 1 : 0;
		self->kernel(next, sum, seen[distance].payload, self->bytes);
		sum = next;
	}
}

static inline void shortcut_copy(const struct shortcut *self, int from, const struct peeked *seen)
{
	if (!self->shape->reduces)
		span_copy(span_of(block_from(self, from), self->bytes),
			  span_of(seen->payload, self->bytes));
}

static inline void shortcut_take(const struct shortcut *self, const struct peeked *seen)
{
	bool keeps_own = flows(self, self->rank, self->rank);

	if (keeps_own && self->shape->reduces && self->bytes)
		shortcut_reduce(self, seen);
	for (int distance = 1; distance < self->size; distance++) {
		int from = rank_at(self, distance);

		if (flows(self, from, self->rank)) {
			shortcut_copy(self, from, &seen[distance]);
			receive_consume(shortcut_peer(self, from), &seen[distance]);
		}
	}
	if (keeps_own)
		shortcut_copy(self, self->rank, seen);
}

/* Buffers that are not in the cache come while the frames go, or while a record is made. */
static inline void shortcut_warm(const struct shortcut *self)
{
	for (size_t at = 0; self->bytes <= SHM_CELL_BYTES && at < self->bytes; at += 64) {
		__builtin_prefetch(offset_by(self->in, at));
		__builtin_prefetch(offset_by(self->out, at), 1);
	}
}

/* If cores are short but the missing ranks are on others, a yield would only run a rank that is
 * waiting for those too. Spinning takes a quarter off with 4 ranks on 2 cores. */
static inline unsigned shortcut_spin(const struct shortcut *self, const tutti_runtime *runtime)
{
	if (UNLIKELY(runtime->oversubscription.present) && runtime_awaits_each(runtime) &&
	    !receive_needs_core(self->context))
		return POST_SPIN_POLLS;
	return runtime_spin_in_post(runtime);
}

static inline tutti_future *shortcut_among(int size, tutti_group *group,
					   const struct collective *call, unsigned *sent)
{
	tutti_runtime *runtime = group->runtime;
	tutti_kind kind = call->request.kind;
	struct shortcut self = {.size = size};
	struct peeked seen[DIRECT_RANKS];

	bool fit = shortcut_describe(&self, group, call);
	shortcut_warm(&self);
	if (UNLIKELY(!fit))
		return NULL;

	bool alone = list_empty(&group->collectives) || op_catch_up(group);
	if (UNLIKELY(!shortcut_is_open(group, call->request.options) ||
		     (kind == TUTTI_KIND_BARRIER && !alone) || !context_is_quiet(self.context)))
		return NULL;

	struct frame frame = {.type = FRAME_EAGER,
			      .length = (uint32_t)self.bytes,
			      .total = (uint32_t)self.bytes,
			      .context = context_id(self.context),
			      .key = self.context->sequence + 1,
			      .signature = {.count = call->count,
					    .root = (uint16_t)call->root,
					    .kind = kind,
					    .type = call->type,
					    .op = call->op}};

	unsigned spins = alone ? shortcut_spin(&self, runtime) : 0;
	bool all_sent = shortcut_send(&self, &frame, sent);
	bool complete = all_sent && shortcut_peek(&self, &frame, seen, spins);
	net_push(self.context->net);

	tutti_future *future = complete ? future_succeeded(runtime, self.shape->name) : NULL;
	if (UNLIKELY(!future))
		return NULL;
	shortcut_take(&self, seen);
	future->kind = kind;
	future->sequence = context_remember_next(self.context, &frame.signature);
	observe_ended(group, future->sequence, &frame.signature, 0);
	return shortcut_end(runtime, future);
}

/* A future that has succeeded, or NULL. Called under the lock. */
static inline tutti_future *shortcut(tutti_group *group, const struct collective *call,
				     unsigned *sent)
{
	return group->size == 2 ? shortcut_among(2, group, call, sent)
				: shortcut_among(group->size, group, call, sent);
}

#endif
