/* Runs small collectives and messages inside their calls. */
#include "coll/run/fast_path.h"

#include "coll/op/check.h"
#include "coll/op/thresholds.h"
#include "coll/run/submit.h"
#include "net/p2p/match.h"
#include "runtime/progress.h"

#define CATCH_UP_PASSES 8 /* more than one, or a backlog would never shrink */
#define POST_YIELDS 4     /* they take a quarter off small allreduces of 4 or 8 ranks on 2 cores */
#define PREFETCH_BYTES (2 * KIB) /* larger buffers gain nothing from a prefetch */

struct named_future {
	tutti_future future;
	char name[TUTTI_NAME_MAX + 1];
};

static inline bool options_allow(const tutti_options *options)
{
	return !options ||
	       (options->size == sizeof(*options) && options->timeout_ms >= TUTTI_FOREVER &&
		!options->after && !options->algorithm && !options->precise && !options->timing &&
		!options->stream &&
		(!options->name || strnlen(options->name, TUTTI_NAME_MAX + 1) <= TUTTI_NAME_MAX));
}

/* A group that insists on NCCL refuses host memory, which only the general path can report. */
static inline bool is_on_host(const tutti_group *group, const void *buffer, size_t bytes)
{
	return group->backend != TUTTI_BACKEND_NCCL &&
	       (!bytes || group->world->backend->is_host_memory(buffer));
}

/* The debug log has a line for each call before it starts, which only the general path writes. */
static inline bool begin(const tutti_group *group, const tutti_options *options,
			 struct slice *slice)
{
	const struct world *world = group->world;

	*slice = (struct slice){0};
	if (UNLIKELY(world->journal.watcher)) {
		if (log_wants(&world->net.settings.log, TUTTI_LOG_DEBUG))
			return false;
		slice->called_at = loop_now(world->net.loop);
	}
	return world->state == WORLD_OPEN && options_allow(options);
}

static inline tutti_future *future_for(tutti_runtime *runtime, tutti_kind kind,
				       const tutti_options *options)
{
	const char *name = options ? options->name : NULL;
	tutti_future *future = future_succeeded(
		runtime, name ? sizeof(struct named_future) : sizeof(*future), shapes[kind].name);

	if (UNLIKELY(!future))
		return NULL;
	future->kind = kind;
	if (name)
		future->name =
			memcpy(((struct named_future *)future)->name, name, strlen(name) + 1);
	return future;
}

/* `message` is NULL for a collective. */
static inline tutti_future *end(tutti_group *group, tutti_future *future,
				const struct signature *signature, const tutti_message *message,
				const struct slice *slice)
{
	struct journal *journal = &group->world->journal;
	struct journal_entry *entry =
		journal_add(journal, group->name, future->sequence, signature, 0);
	bool named = future->bytes > sizeof(*future);

	if (message || named || journal->watcher)
		entry_annotate(entry, future, named ? future->name : NULL, message);
	if (UNLIKELY(journal->watcher))
		journal->watcher->ended(group->world, slice, entry, NULL);
	group->runtime->posts++;
	if (!list_empty(&group->runtime->loop.tasks))
		loop_run_tasks(&group->runtime->loop);
	return future;
}

static inline struct peer *member(const tutti_group *group, int rank)
{
	return group->world->net.peers[context_member(group->context, rank)];
}

/* One run of a plan. `size` is a constant in the copy of this code for two ranks. */
struct fast_run {
	tutti_group *group;
	const struct cached_plan *plan;
	int size;
	struct span in, out;
};

/* The rank `distance` places after this one, round the ring. */
static inline int rank_at(const struct fast_run *self, int distance)
{
	int rank = self->group->rank + distance;

	return rank < self->size ? rank : rank - self->size;
}

static inline struct span block_for(const struct fast_run *self, int to)
{
	return span_slice(self->in, (size_t)to * self->plan->in_stride, self->plan->block_bytes);
}

static inline struct span block_from(const struct fast_run *self, int from)
{
	return span_slice(self->out, (size_t)from * self->plan->out_stride,
			  self->plan->block_bytes);
}

static inline bool has_sound_buffers(const struct fast_run *self)
{
	size_t in = span_offset(self->in), out = span_offset(self->out);
	int rank = self->group->rank;

	return buffer_is_sound(self->in.data, self->in.size, self->plan->plan.element) &&
	       buffer_is_sound(self->out.data, self->out.size, self->plan->plan.element) &&
	       (!self->in.size || !self->out.size || in + self->in.size <= out ||
		out + self->out.size <= in ||
		block_for(self, rank).data == block_from(self, rank).data);
}

static inline bool send_all(const struct fast_run *self, struct frame *frame, unsigned *sent)
{
	bool repeats = false;

	*sent = 1U << self->group->rank;
	for (int distance = 1; distance < self->size; distance++) {
		int to = rank_at(self, distance);

		if (!(self->plan->sends >> to & 1))
			continue;
		if (UNLIKELY(!send_at_once(member(self->group, to), frame, block_for(self, to).data,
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
static inline bool peek_all(const struct fast_run *self, const struct frame *like,
			    struct peeked *seen, unsigned spins)
{
	seen[0].payload = block_for(self, self->group->rank).data;
	for (int distance = 1; distance < self->size; distance++) {
		int from = rank_at(self, distance);

		if (self->plan->receives >> from & 1 &&
		    UNLIKELY(!receive_peek(member(self->group, from), like, &seen[distance],
					   &spins)))
			return false;
	}
	return true;
}

/* Sums in rank order, which does not matter for two operands. Only the last addition writes `out`,
 * because that may be this rank's own input. */
static inline void reduce_all(const struct fast_run *self, const struct peeked *seen)
{
	_Alignas(16) char partial[DIRECT_BYTES];
	int rank = self->group->rank,
	    distance = self->size == 2 || rank == 0 ? 0 : self->size - rank;
	const void *sum = seen[distance].payload;

	for (int terms = 2; terms <= self->size; terms++) {
		char *next = terms == self->size ? self->out.data : partial;

		distance = distance + 1 < self->size ? distance + 1 : 0;
		self->plan->plan.kernel(next, sum, seen[distance].payload, self->plan->block_bytes);
		sum = next;
	}
}

static inline void consume_all(const struct fast_run *self, const struct peeked *seen)
{
	const struct cached_plan *plan = self->plan;
	bool keeps_own = plan->receives >> self->group->rank & 1, reduces = plan->plan.kernel;

	if (keeps_own && reduces && plan->block_bytes)
		reduce_all(self, seen);
	for (int distance = 1; distance < self->size; distance++) {
		int from = rank_at(self, distance);

		if (!(plan->receives >> from & 1))
			continue;
		if (!reduces)
			span_copy(block_from(self, from),
				  span_of(seen[distance].payload, plan->block_bytes));
		receive_consume(member(self->group, from), &seen[distance]);
	}
	if (keeps_own && !reduces)
		span_copy(block_from(self, self->group->rank), block_for(self, self->group->rank));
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

static inline tutti_future *run_exchange(const struct fast_run *self, const tutti_options *options,
					 unsigned *sent)
{
	tutti_group *group = self->group;
	const struct cached_plan *plan = self->plan;
	struct peeked seen[DIRECT_RANKS];
	struct slice slice;

	for (size_t at = 0; plan->block_bytes <= PREFETCH_BYTES && at < plan->block_bytes;
	     at += 64) {
		__builtin_prefetch(span_slice(self->in, at, 0).data);
		__builtin_prefetch(span_slice(self->out, at, 0).data, 1);
	}
	if (UNLIKELY(!has_sound_buffers(self) || !may_start(group, plan->key.kind) ||
		     !begin(group, options, &slice)))
		return NULL;

	struct frame frame = {.type = FRAME_EAGER,
			      .length = (uint32_t)plan->block_bytes,
			      .total = (uint32_t)plan->block_bytes,
			      .context = context_id(group->context),
			      .key = group->context->sequence + 1,
			      .signature = plan->signature};
	unsigned spins = spins_for(group);
	bool all_sent = send_all(self, &frame, sent);
	bool complete = all_sent && peek_all(self, &frame, seen, spins);
	net_push(&group->world->net);
	for (int i = 0; UNLIKELY(!complete) && all_sent && i < POST_YIELDS && yield_to_peers(group);
	     i++)
		complete = peek_all(self, &frame, seen, spins_for(group));

	tutti_future *future =
		complete ? future_for(group->runtime, plan->key.kind, options) : NULL;
	if (UNLIKELY(!future))
		return NULL;
	consume_all(self, seen);
	future->sequence = context_remember_next(group->context, &plan->signature);
	return end(group, future, &plan->signature, NULL, &slice);
}

HOT tutti_future *fast_collective(tutti_group *group, const struct cached_plan *plan,
				  const void *in, void *out, const tutti_options *options,
				  bool devices, unsigned *sent)
{
	struct span from =
		span_of(plan->key.kind == TUTTI_KIND_BROADCAST ? out : in, plan->in_bytes);
	struct span to = span_of(out, plan->out_bytes);

	if (UNLIKELY(devices) &&
	    !(is_on_host(group, from.data, from.size) && is_on_host(group, out, to.size)))
		return NULL;
	if (group->size == 2)
		return run_exchange(&(struct fast_run){group, plan, 2, from, to}, options, sent);
	return run_exchange(&(struct fast_run){group, plan, group->size, from, to}, options, sent);
}

/* Finds a recv's message, if it is next in its link and no earlier message or recv goes first. */
static inline bool peek_message(tutti_runtime *runtime, struct peer *peer, const struct frame *like,
				struct peeked *seen, unsigned *sent)
{
	unsigned allowed = runtime_spin_if_awaited(runtime), spins = allowed;
	bool found = peer && match_is_idle(peer, like) && receive_peek(peer, like, seen, &spins);

	*sent = spins < allowed;
	return found;
}

HOT tutti_future *fast_message(tutti_group *group, const tutti_message *message,
			       const tutti_options *options, bool devices, unsigned *sent)
{
	size_t element = tutti_type_size(message->type), bytes = message->count * element;
	bool sends = message->kind == TUTTI_KIND_SEND;
	struct peeked seen;
	struct slice slice;

	if (UNLIKELY(!begin(group, options, &slice) || message->count > FAST_PATH_BYTES ||
		     bytes > FAST_PATH_BYTES || !element ||
		     (unsigned)message->peer >= (unsigned)group->size ||
		     !buffer_is_sound(message->buffer, bytes, element) ||
		     group->world->net.dropped_out.cause ||
		     (devices && !is_on_host(group, message->buffer, bytes))))
		return NULL;

	struct peer *peer = member(group, message->peer);
	struct frame frame = {.type = FRAME_EAGER,
			      .tagged = true,
			      .total = (uint32_t)bytes,
			      .context = context_id(group->context),
			      .key = message->tag,
			      .signature = {.count = message->count,
					    .kind = message->kind,
					    .type = message->type}};
	if (!sends && !peek_message(group->runtime, peer, &frame, &seen, sent))
		return NULL;

	tutti_future *future = future_for(group->runtime, message->kind, options);
	if (UNLIKELY(!future))
		return NULL;
	if (!sends) {
		span_copy(span_of(message->buffer, bytes),
			  span_of(seen.payload, seen.frame.length));
		receive_consume(peer, &seen);
		future->source = message->peer;
		future->count = seen.frame.signature.count;
	} else if (UNLIKELY(!send_at_once(peer, &frame, message->buffer, 0, false))) {
		future_drop(future);
		return NULL;
	}
	return end(group, future, &frame.signature, message, &slice);
}
