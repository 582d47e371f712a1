/* Runs small collectives inside their calls. */
#include "coll/run/fast_collective.h"

#include "coll/op/check.h"
#include "coll/op/thresholds.h"
#include "coll/order.h"
#include "coll/run/fast_path.h"
#include "coll/run/submit.h"
#include "runtime/progress.h"

#define CATCH_UP_PASSES 8 /* more than one, or a backlog would never shrink */
#define POST_YIELDS 4     /* they take a quarter off small allreduces of 4 or 8 ranks on 2 cores */
#define PREFETCH_BYTES (2 * KIB) /* larger buffers gain nothing from a prefetch */

/* What an uneven form adds to its plan. */
struct uneven_run {
	struct signature signature;
	const size_t *in_counts, *out_counts;
	/* Where each rank's block starts, and where the last one ends. */
	size_t in_at[DIRECT_RANKS + 1], out_at[DIRECT_RANKS + 1];
};

/* One run of a plan. The functions below are compiled once for each caller of run_exchange, where
 * `size` or `uneven` is a constant. */
struct fast_run {
	tutti_group *group;
	const struct cached_plan *plan;
	int size;
	struct span in, out;
	const struct uneven_run *uneven; /* or NULL */
	/* Copies, which the compiler need not load again after each store. */
	int rank;
	struct peer **peers; /* by distance; run_exchange fills it in */
};

/* The rank `distance` places after this one, round the ring. */
static inline int rank_at(const struct fast_run *self, int distance)
{
	int rank = self->rank + distance;

	return rank < self->size ? rank : rank - self->size;
}

static inline struct span block_of(const struct fast_run *self, struct span side, size_t stride,
				   const size_t *at, int rank)
{
	if (!self->uneven)
		return span_slice(side, (size_t)rank * stride, self->plan->block_bytes);
	return stride ? span_slice(side, at[rank], at[rank + 1] - at[rank]) : side;
}

static inline struct span block_for(const struct fast_run *self, int to)
{
	return block_of(self, self->in, self->plan->in_stride,
			self->uneven ? self->uneven->in_at : NULL, to);
}

static inline struct span block_from(const struct fast_run *self, int from)
{
	return block_of(self, self->out, self->plan->out_stride,
			self->uneven ? self->uneven->out_at : NULL, from);
}

/* Makes the frame describe one block of an uneven form. */
static inline void fit_frame(struct frame *frame, struct span block, const size_t *counts, int rank)
{
	frame->total = (uint32_t)block.size;
	if (frame->signature.pairwise)
		frame->signature.count = counts[rank];
}

static inline bool has_sound_buffers(const struct fast_run *self)
{
	size_t in = span_offset(self->in), out = span_offset(self->out);
	int rank = self->rank;

	return buffer_is_sound(self->in.data, self->in.size, self->plan->plan.element) &&
	       buffer_is_sound(self->out.data, self->out.size, self->plan->plan.element) &&
	       (!self->in.size || !self->out.size || in + self->in.size <= out ||
		out + self->out.size <= in ||
		(!(self->uneven && self->uneven->signature.pairwise) &&
		 block_for(self, rank).data == block_from(self, rank).data));
}

static inline bool send_all(const struct fast_run *self, struct frame *frame, unsigned *sent)
{
	bool repeats = false;

	*sent = 1U << self->rank;
	for (int distance = 1; distance < self->size; distance++) {
		int to = rank_at(self, distance);

		if (!(self->plan->sends >> to & 1))
			continue;
		if (self->uneven)
			fit_frame(frame, block_for(self, to), self->uneven->in_counts, to);
		if (UNLIKELY(!send_at_once(self->peers[distance], frame, block_for(self, to).data,
					   POST_MORE, repeats)))
			return false;
		*sent |= 1U << to;
		repeats = !self->plan->in_stride;
	}
	return true;
}

/* If cores are short but the missing ranks run on other cores, sleeping would only make room for a
 * rank that waits for them too. Spinning takes a quarter off with 4 ranks on 2 cores. */
static inline unsigned spins_for(const tutti_group *group)
{
	const tutti_runtime *runtime = group->runtime;

	if (!list_empty(&group->collectives))
		return 0;
	if (UNLIKELY(runtime->oversubscription.present) && runtime_awaits_each(runtime) &&
	    !receive_needs_core(group->context))
		return POST_SPIN_POLLS;
	return runtime_spin_in_post(runtime);
}

/* Lets the ranks that share this core run, if the caller would do the same in its wait. Returns
 * false if it has not, or if the fast path is no longer possible. */
NOINLINE static bool yield_to_peers(tutti_group *group)
{
	if (!list_empty(&group->collectives) || !runtime_awaits_each(group->runtime))
		return false;
	group->yielding = true;

	bool yielded = progress_yield(group->runtime);
	group->yielding = false;
	return yielded && group->world->state == WORLD_OPEN && context_is_quiet(group->context);
}

/* `seen` is indexed by distance, here and below. */
static inline bool peek_all(const struct fast_run *self, struct frame *like, struct peeked *seen,
			    unsigned spins)
{
	seen[0].payload = block_for(self, self->rank).data;
	for (int distance = 1; distance < self->size; distance++) {
		int from = rank_at(self, distance);

		if (self->uneven)
			fit_frame(like, block_from(self, from), self->uneven->out_counts, from);
		if (self->plan->receives >> from & 1 &&
		    UNLIKELY(!receive_peek(self->peers[distance], like, &seen[distance], &spins)))
			return false;
	}
	return true;
}

/* Sums in the order of order.h, which does not matter for two operands. Only the last addition
 * writes `out`, because that may be this rank's own input. */
static inline void reduce_all(const struct fast_run *self, const struct peeked *seen)
{
	_Alignas(64) char partial[DIRECT_RANKS / 2][DIRECT_BYTES];
	const void *sums[DIRECT_RANKS];
	int firsts[DIRECT_RANKS], depth = 0, size = self->size;
	combine_fn *kernel = self->plan->plan.kernel;

	if (size == 2) {
		kernel(self->out.data, seen[0].payload, seen[1].payload, self->out.size);
		return;
	}
	for (int rank = 0; rank < size; rank++) {
		int distance = rank - self->rank;

		firsts[depth] = rank;
		sums[depth++] = seen[distance < 0 ? distance + size : distance].payload;
		while (depth > 1 &&
		       order_joins(size, firsts[depth - 2], firsts[depth - 1], rank + 1)) {
			char *to = --depth == 1 && rank + 1 == size ? self->out.data
								    : partial[depth - 1];

			kernel(to, sums[depth - 1], sums[depth], self->out.size);
			sums[depth - 1] = to;
		}
	}
}

static inline void consume_all(const struct fast_run *self, const struct peeked *seen)
{
	const struct cached_plan *plan = self->plan;
	bool keeps_own = plan->receives >> self->rank & 1, reduces = plan->plan.kernel;

	if (keeps_own && reduces && self->out.size)
		reduce_all(self, seen);
	for (int distance = 1; distance < self->size; distance++) {
		int from = rank_at(self, distance);

		if (!(plan->receives >> from & 1))
			continue;
		if (!reduces)
			span_copy(block_from(self, from),
				  span_of(seen[distance].payload, block_from(self, from).size));
		receive_consume(self->peers[distance], &seen[distance]);
	}
	if (keeps_own && !reduces)
		span_copy(block_from(self, self->rank), block_for(self, self->rank));
}

/* Earlier collectives that fell off the fast path would keep this one off it too, so it first gives
 * them a moment to finish. A barrier must not overtake any. */
static inline bool may_start(tutti_group *group, tutti_kind kind)
{
	const struct list *pending = &group->collectives;

	if (!list_empty(pending) && OWNER(pending->prev, struct op, in_group)->sent)
		group_drain(group, CATCH_UP_PASSES);
	return (kind != TUTTI_KIND_BARRIER || list_empty(pending)) &&
	       context_is_quiet(group->context);
}

static inline __attribute__((always_inline)) tutti_future *
run_exchange(const struct fast_run *self, const tutti_options *options, unsigned *sent)
{
	tutti_group *group = self->group;
	const struct cached_plan *plan = self->plan;
	const struct signature *signature =
		self->uneven ? &self->uneven->signature : &plan->signature;
	struct peeked seen[DIRECT_RANKS];
	struct slice slice;

	for (size_t at = 0; plan->block_bytes <= PREFETCH_BYTES && at < plan->block_bytes;
	     at += 64) {
		__builtin_prefetch(span_slice(self->in, at, 0).data);
		__builtin_prefetch(span_slice(self->out, at, 0).data, 1);
	}
	if (UNLIKELY(!has_sound_buffers(self) || !may_start(group, plan->key.kind) ||
		     !fast_begin(group, options, &slice)))
		return NULL;

	for (int distance = 1; distance < self->size; distance++)
		self->peers[distance] = group_peer(group, rank_at(self, distance));

	struct frame frame = {.type = FRAME_EAGER,
			      .length = (uint32_t)plan->block_bytes,
			      .total = (uint32_t)plan->block_bytes,
			      .context = context_id(group->context),
			      .key = group->context->sequence + 1,
			      .signature = *signature};
	unsigned spins = spins_for(group);
	bool all_sent = send_all(self, &frame, sent);
	bool complete = all_sent && peek_all(self, &frame, seen, spins);
	net_push(&group->world->net);
	for (int i = 0; UNLIKELY(!complete) && all_sent && i < POST_YIELDS && yield_to_peers(group);
	     i++)
		complete = peek_all(self, &frame, seen, spins_for(group));

	tutti_future *future =
		complete ? fast_future(group->runtime, plan->key.kind, options) : NULL;
	if (UNLIKELY(!future))
		return NULL;
	consume_all(self, seen);
	future->sequence = context_remember_next(group->context, signature);
	fast_record(group, future, signature, NULL, MAX(self->in.size, self->out.size), &slice);
	return fast_end(group->runtime, future);
}

HOT tutti_future *fast_collective(tutti_group *group, const struct cached_plan *plan,
				  const void *in, void *out, const tutti_options *options,
				  bool devices, unsigned *sent)
{
	struct span from =
		span_of(plan->key.kind == TUTTI_KIND_BROADCAST ? out : in, plan->in_bytes);
	struct span to = span_of(out, plan->out_bytes);
	struct peer *peers[DIRECT_RANKS];

	if (UNLIKELY(devices))
		return NULL;
	if (group->size == 2) {
		struct fast_run pair = {group, plan, 2, from, to, NULL, group->rank, peers};

		return run_exchange(&pair, options, sent);
	}

	struct fast_run run = {group, plan, group->size, from, to, NULL, group->rank, peers};
	return run_exchange(&run, options, sent);
}

/* Fills in the offsets of a side's blocks, and returns the side's size on this rank. */
static size_t lay_out(const tutti_group *group, const struct cached_plan *plan, bool cut,
		      const size_t *counts, size_t *at)
{
	if (!cut)
		return counts[group->rank] * plan->plan.element;
	at[0] = 0;
	for (int rank = 0; rank < group->size; rank++)
		at[rank + 1] = at[rank] + counts[rank] * plan->plan.element;
	return at[group->size];
}

HOT tutti_future *fast_uneven(tutti_group *group, struct plan_key key, const void *in,
			      const size_t *in_counts, void *out, const size_t *out_counts,
			      const tutti_options *options, bool devices, unsigned *sent)
{
	const struct shape *shape = &shapes[key.kind];
	size_t size = (size_t)group->size, total = 0;

	if (size > DIRECT_RANKS || !in_counts || !out_counts || group->world->state != WORLD_OPEN ||
	    in_counts[group->rank] != out_counts[group->rank])
		return NULL;
	for (size_t rank = 0; rank < size; rank++) {
		key.count = MAX(key.count, MAX(in_counts[rank], out_counts[rank]));
		total += in_counts[rank];
	}

	const struct cached_plan *plan =
		key.count <= FAST_PATH_BYTES ? plan_find(group, key) : NULL;
	if (!plan || !plan->fast)
		return NULL;

	struct uneven_run uneven;
	struct peer *peers[DIRECT_RANKS];
	size_t in_bytes = lay_out(group, plan, shape->in.cut, in_counts, uneven.in_at);
	size_t out_bytes = lay_out(group, plan, shape->out.cut, out_counts, uneven.out_at);
	struct span from = span_of(in, plan->in_bytes ? in_bytes : 0),
		    to = span_of(out, plan->out_bytes ? out_bytes : 0);
	struct extras counts = {"counts", in_counts, size};

	uneven.in_counts = in_counts;
	uneven.out_counts = out_counts;
	uneven.signature = plan->signature;
	if (shape->in.cut && shape->out.cut) {
		uneven.signature.pairwise = true;
		uneven.signature.count = 0;
	} else if (total != key.count * size) { /* else the even form's signature stays */
		uneven.signature.count = total;
		uneven.signature.digest = plan_digest(&plan->plan, &counts);
	}
	if (UNLIKELY(devices))
		return NULL;

	struct fast_run run = {group, plan, group->size, from, to, &uneven, group->rank, peers};
	tutti_future *future = run_exchange(&run, options, sent);
	struct details *details = future && uneven.signature.digest
					  ? context_details(group->context, future->sequence)
					  : NULL;
	if (details)
		plan_details(&plan->plan, &counts, details);
	return future;
}
