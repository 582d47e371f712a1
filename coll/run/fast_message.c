/* Sends and receives small messages inside their calls.
 *
 * Programs often post their receives before the matching sends, and wait soon afterwards. Such a
 * receive is deferred (see struct deferred): it is only noted in a list, and the wait takes its
 * message straight from the link. If that fails, it starts like any other operation. */
#include "coll/run/fast_message.h"

#include "coll/op/check.h"
#include "coll/op/thresholds.h"
#include "coll/run/fast_path.h"
#include "net/p2p/match.h"

#define DEFERRED_MAX 64 /* it bounds the search for the receive that a frame matches */

/* It is allocated with the size of a struct op, and is turned into one in place when it starts. */
struct deferred_recv {
	tutti_future future;
	struct list link;
	tutti_group *group;
	struct peer *peer;
	tutti_message message;
	describe_fn *describe;
	int64_t posted_at; /* 0 if a progress thread will start it soon */
};

static inline size_t bytes_of(const tutti_message *message)
{
	return message->count * tutti_type_size(message->type);
}

/* The message's peer, or NULL if the fast path cannot take the message. */
static inline struct peer *peer_for(const tutti_group *group, const tutti_message *message,
				    bool devices)
{
	size_t element = tutti_type_size(message->type), bytes = bytes_of(message);

	if (UNLIKELY(message->count > FAST_PATH_BYTES || bytes > FAST_PATH_BYTES || !element ||
		     (unsigned)message->peer >= (unsigned)group->size ||
		     !buffer_is_sound(message->buffer, bytes, element) ||
		     group->world->net.dropped_out.cause || group->context->revoked || devices))
		return NULL;
	return group_peer(group, message->peer);
}

static inline struct frame frame_for(const tutti_group *group, const tutti_message *message)
{
	return (struct frame){.type = FRAME_EAGER,
			      .tagged = true,
			      .total = (uint32_t)bytes_of(message),
			      .context = context_id(group->context),
			      .key = message->tag,
			      .signature = {.count = message->count,
					    .kind = message->kind,
					    .type = message->type}};
}

HOT tutti_future *fast_send(tutti_group *group, const tutti_message *message,
			    const tutti_options *options, bool devices)
{
	struct slice slice;
	struct peer *peer =
		fast_begin(group, options, &slice) ? peer_for(group, message, devices) : NULL;
	tutti_future *future = peer ? fast_future(group->runtime, TUTTI_KIND_SEND, options) : NULL;

	if (UNLIKELY(!future))
		return NULL;

	struct frame frame = frame_for(group, message);
	if (UNLIKELY(!send_at_once(peer, &frame, message->buffer, 0, false))) {
		future_drop(future);
		return NULL;
	}
	fast_record(group, future, &frame.signature, message, frame.total, &slice);
	return fast_end(group->runtime, future);
}

static inline void take(tutti_group *group, tutti_future *future, const tutti_message *message,
			struct peer *peer, const struct peeked *seen, const struct slice *slice)
{
	span_copy(span_of(message->buffer, seen->frame.length),
		  span_of(seen->payload, seen->frame.length));
	receive_consume(peer, seen);
	future->source = message->peer;
	future->count = seen->frame.signature.count;
	fast_record(group, future, &seen->frame.signature, message, seen->frame.length, slice);
}

static inline struct deferred_recv *recv_at(const struct list *link)
{
	return OWNER(link, struct deferred_recv, link);
}

static inline void undefer(tutti_runtime *runtime, struct deferred_recv *recv)
{
	list_remove(&recv->link);
	if (--runtime->deferred.count == 0)
		list_remove(&runtime->deferred.source.link);
}

static void start_oldest(tutti_runtime *runtime)
{
	struct deferred_recv *oldest = recv_at(runtime->deferred.work.next), copy = *oldest;
	struct batch_request batch = {
		{.kind = TUTTI_KIND_RECV, .local = true, .describe = copy.describe},
		&copy.message,
		1};

	undefer(runtime, oldest);
	op_submit_deferred(copy.group, &batch.request, &oldest->future, copy.posted_at);
	group_drop(copy.group);
}

static bool start_all(struct source *source)
{
	tutti_runtime *runtime = OWNER(source, tutti_runtime, deferred.source);

	while (runtime->deferred.count)
		start_oldest(runtime);
	return true;
}

static bool forbid_sleep(struct source *source, bool armed)
{
	(void)source;
	return !armed;
}

static void abort_deferred(tutti_future *future)
{
	runtime_start_deferred(future->runtime);
	future_abort(future);
}

static const struct future_class deferred_class = {.abort = abort_deferred};

/* Gives the next frame from `peer` to the oldest deferred receive with its tag, if they match. */
static inline bool finish_one(tutti_runtime *runtime, struct peer *peer, size_t bytes,
			      unsigned *spins)
{
	struct peeked seen;

	if (peer->net->dropped_out.cause || !receive_peek_any(peer, bytes, &seen, spins))
		return false;
	LIST_EACH(at, &runtime->deferred.work) {
		struct deferred_recv *recv = recv_at(at);
		tutti_group *group = recv->group;

		if (recv->peer != peer || recv->message.tag != seen.frame.key ||
		    context_id(group->context) != seen.frame.context)
			continue;

		struct frame like = frame_for(group, &recv->message);
		if (!receive_matches(peer, &like, &seen) || !match_is_idle(peer, &like))
			return false;
		undefer(runtime, recv);
		take(group, &recv->future, &recv->message, peer, &seen, NULL);
		future_finish(&recv->future, TUTTI_OK, NULL);
		group_drop(group);
		return true;
	}
	return false;
}

/* Finishes deferred receives from their links until `awaited` is done. That is worth a try only if
 * it is one of them, or a composition of futures, which is what has `abort_inputs`. */
HOT static void finish_deferred(tutti_runtime *runtime, const tutti_future *awaited, bool may_spin)
{
	bool direct = awaited->class == &deferred_class;
	unsigned spins = may_spin && !runtime->oversubscription.present ? POST_SPIN_POLLS : 0;

	while (runtime->deferred.count && future_pending(awaited) &&
	       (direct || awaited->class->abort_inputs)) {
		const struct deferred_recv *next = direct ? (const struct deferred_recv *)awaited
							  : recv_at(runtime->deferred.work.next);

		if (!finish_one(runtime, next->peer, bytes_of(&next->message), &spins))
			return;
		if (!direct)
			loop_run_tasks(&runtime->loop);
	}
}

static inline tutti_future *defer(tutti_group *group, const tutti_message *message,
				  struct peer *peer, const char *name, describe_fn *describe)
{
	tutti_runtime *runtime = group->runtime;
	struct deferred *deferred = &runtime->deferred;
	tutti_future *future = future_new(runtime, &deferred_class, sizeof(struct op),
					  shapes[TUTTI_KIND_RECV].name);
	struct deferred_recv *recv = (struct deferred_recv *)future;

	if (UNLIKELY(!future))
		return NULL;
	if (UNLIKELY(deferred->count == DEFERRED_MAX))
		start_oldest(runtime);
	future->kind = TUTTI_KIND_RECV;
	if (name)
		future->name = memcpy(((struct op *)future)->name, name, strlen(name) + 1);
	recv->group = group;
	recv->peer = peer;
	recv->message = *message;
	recv->describe = describe;
	recv->posted_at = runtime->threaded ? 0 : loop_soon(&runtime->loop);
	group->references++;
	list_append(&deferred->work, &recv->link);
	if (deferred->count++ == 0) {
		deferred->source.poll = start_all;
		deferred->source.arm = forbid_sleep;
		deferred->finish = finish_deferred;
		/* This puts the source first. */
		list_append(runtime->loop.sources.next, &deferred->source.link);
	}
	return fast_end(runtime, future);
}

HOT tutti_future *fast_recv(tutti_group *group, const tutti_message *message,
			    const tutti_options *options, describe_fn *describe, bool devices)
{
	tutti_runtime *runtime = group->runtime;
	struct slice slice;
	struct peer *peer =
		fast_begin(group, options, &slice) ? peer_for(group, message, devices) : NULL;

	if (UNLIKELY(!peer || !peer->link || !peer->link->class->peek))
		return NULL;

	struct frame like = frame_for(group, message);
	if (!match_is_idle(peer, &like))
		return NULL;

	/* A deadline or a trace would have to count from now, so they need a started operation. So
	 * does a peer that is lost, or that has sends waiting for a receive to ask for them. */
	bool defers = !(options && options->timeout_ms > 0) && !group->world->journal.watcher &&
		      !peer->lost && !peer->holding;
	struct peeked seen;

	if (runtime->deferred.count || !receive_peek(peer, &like, &seen, &(unsigned){0}))
		return defers ? defer(group, message, peer, options ? options->name : NULL,
				      describe)
			      : NULL;

	tutti_future *future = fast_future(runtime, TUTTI_KIND_RECV, options);
	if (UNLIKELY(!future))
		return NULL;
	take(group, future, message, peer, &seen, &slice);
	return fast_end(runtime, future);
}
