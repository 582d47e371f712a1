/* Creates and frees contexts and mailboxes, fails calls, and sends errors over the overlay. */
#include "net/p2p/context.h"

#include "net/p2p/arrival.h"
#include "net/p2p/tuning.h"
#include "net/tuning.h"
#include "runtime/loop/copy_batch.h"

#include <errno.h>

static struct context *context_new(struct net *net, uint64_t id)
{
	struct context *context = memory_zalloc(1, sizeof(*context));

	if (!context)
		return NULL;
	context->net = net;
	list_init(&context->link);
	list_init(&context->mailboxes);
	list_init(&context->calls);
	list_init(&context->in_overlays);
	table_add(&net->contexts, &context->entry, id, 0);
	net->early_errors++;
	return context;
}

static struct context *find_or_make(struct net *net, uint64_t id)
{
	struct context *context = context_find(net, id);

	return context ? context : context_new(net, id);
}

struct context *context_expect(struct net *net, uint64_t id)
{
	return net->early_errors < EARLY_ERRORS_MAX ? find_or_make(net, id) : context_find(net, id);
}

static struct mailbox *mailbox_new(struct context *context, uint64_t first_key, uint64_t second_key,
				   struct peer *peer)
{
	struct mailbox *mailbox = pool_take(context->net->pool, sizeof(*mailbox));

	if (!mailbox)
		return NULL;
	mailbox->call = NULL;
	mailbox->error_info = NULL;
	mailbox->peer = peer;
	list_init(&mailbox->receives);
	list_init(&mailbox->arrivals);
	list_init(&mailbox->sends);
	list_append(&context->mailboxes, &mailbox->in_context);
	table_add(&context->net->mailboxes, &mailbox->entry, first_key, second_key);
	return mailbox;
}

struct mailbox *mailbox_new_tagged(struct context *context, uint64_t tag, struct peer *peer)
{
	return mailbox_new(context, tagged_key(context_id(context), peer), tag, peer);
}

struct mailbox *mailbox_expect(struct net *net, uint64_t id, uint64_t sequence)
{
	struct context *context = find_or_make(net, id);

	return context ? mailbox_new(context, id, sequence, NULL) : NULL;
}

struct mailbox *mailbox_open_tagged(struct net *net, uint64_t id, uint64_t tag, struct peer *peer)
{
	struct mailbox *mailbox = mailbox_find_tagged(net, id, tag, peer);
	struct context *context = mailbox ? NULL : find_or_make(net, id);

	return context ? mailbox_new_tagged(context, tag, peer) : mailbox;
}

static inline void mailbox_free(struct net *net, struct mailbox *mailbox)
{
	list_remove(&mailbox->in_context);
	table_remove(&net->mailboxes, &mailbox->entry);
	pool_return(net->pool, mailbox, sizeof(*mailbox));
}

void mailbox_tidy(struct net *net, struct mailbox *mailbox)
{
	if (!mailbox->call && !mailbox->error_info && list_empty(&mailbox->receives) &&
	    list_empty(&mailbox->arrivals) && list_empty(&mailbox->sends))
		mailbox_free(net, mailbox);
}

void mailbox_clear(struct net *net, struct mailbox *mailbox)
{
	LIST_EACH(at, &mailbox->arrivals)
		arrival_free(mailbox_is_for_any(mailbox) ? OWNER(at, struct arrival, in_tag)
							 : OWNER(at, struct arrival, link));
	if (mailbox->error_info) {
		memory_free(mailbox->error_info);
		net->early_errors--;
	}
	mailbox_free(net, mailbox);
}

struct context *context_open(struct net *net, uint64_t id, const int *members, int size, int rank,
			     const struct context *parent)
{
	struct context *context = find_or_make(net, id);

	if (!context)
		return NULL;

	struct history_entry *history = memory_zalloc(HISTORY, sizeof(*history));
	int *copy = members ? memory_zalloc((size_t)size, sizeof(*copy)) : NULL;
	if (!history || (members && !copy)) {
		memory_free(history);
		memory_free(copy);
		return NULL;
	}
	context->state = CONTEXT_OPEN;
	context->users = 1;
	context->size = size;
	context->rank = rank;
	context->history = history;
	context->members = copy;
	for (int i = 0; members && i < size; i++) {
		struct peer *peer = net->peers[copy[i] = members[i]];

		if (peer && peer->lost && !context->lost)
			context->lost = peer;
		peer_table_hold(net, members[i]);
	}
	context->overlay = parent ? parent->overlay : context;
	if (parent)
		context->overlay->users++;
	else
		list_append(&net->overlays, &context->in_overlays);
	list_append(&net->open_contexts, &context->link);
	net->early_errors--;
	return context;
}

/* Frees everything that a tombstone does not need. */
static void context_empty(struct context *context)
{
	LIST_EACH(at, &context->mailboxes)
		mailbox_clear(context->net, OWNER(at, struct mailbox, in_context));
	timer_stop(context->net->loop, &context->details_timer);
	list_remove(&context->link);
	list_remove(&context->in_overlays);
	for (int i = 0; context->members && i < context->size; i++)
		peer_table_release(context->net, context->members[i]);
	memory_free(context->members);
	memory_free(context->departed);
	context->departed = NULL;
	memory_free(context->history);
	memory_free(context->details);
	context->details = NULL;
	context->members = NULL;
	context->history = NULL;
	context->state = CONTEXT_CLOSED;
}

static void context_free(struct table_entry *entry, void *net)
{
	struct context *context = (struct context *)entry;

	context->net->handlers->context_freed(context);
	context_empty(context);
	table_remove(&((struct net *)net)->contexts, entry);
	memory_free(context->broken);
	memory_free(context->revoked);
	memory_free(context);
}

static void context_close(struct context *context)
{
	struct net *net = context->net;

	context_empty(context);
	list_append(&net->tombstones, &context->link);
	if (net->tombstone_count < TOMBSTONES)
		net->tombstone_count++;
	else
		context_free(&OWNER(net->tombstones.next, struct context, link)->entry, net);
	net->handlers->context_closed(context);
}

NOINLINE static void close_unused(struct context *context)
{
	struct context *overlay = context->overlay == context ? NULL : context->overlay;

	context_close(context);
	if (overlay && --overlay->users == 0)
		context_close(overlay);
}

void context_release(struct context *context)
{
	if (--context->users == 0)
		close_unused(context);
}

void context_decline(struct net *net, uint64_t id)
{
	struct context *context = find_or_make(net, id);

	if (context && context->state == CONTEXT_UNBORN) {
		net->early_errors--;
		context_close(context);
	}
}

int context_rank_of(const struct context *context, int world_rank)
{
	if (!context->members)
		return world_rank < context->size ? world_rank : -1;
	for (int rank = 0; rank < context->size; rank++)
		if (context->members[rank] == world_rank)
			return rank;
	return -1;
}

int context_neighbour(const struct context *context, struct neighbours *walk)
{
	int size = context->size;

	for (int distance; (distance = 1 << walk->turn / 2) < size;) {
		bool back = walk->turn++ % 2;
		int offset = back ? size - distance : distance;

		/* Skip ranks that a forward step also reaches. */
		if (!back || offset & (offset - 1))
			return context_member(context, (context->rank + offset) % size);
	}
	return -1;
}

void context_spread(struct context *context, const struct frame *frame, const void *payload)
{
	struct neighbours walk = {0};

	if (context->state != CONTEXT_OPEN || context->net->state > NET_RUNNING)
		return;
	for (int rank; (rank = context_neighbour(context, &walk)) >= 0;)
		peer_try_notify(peer_of(context->net, rank), frame, payload);
}

void context_tell_successor(struct context *context, const struct frame *frame, const void *payload)
{
	if (context->state != CONTEXT_OPEN || context->net->state > NET_RUNNING ||
	    context->net->dropped_out.cause)
		return;
	for (int distance = 1; distance < context->size; distance++) {
		int member = context_member(context, (context->rank + distance) % context->size);
		struct peer *peer = peer_of(context->net, member);

		if (!peer || !peer->cause) {
			peer_notify(peer, frame, payload);
			return;
		}
	}
}

static int32_t identity_of(const void *net, int32_t rank)
{
	return net_identity(net, rank);
}

/* Returns the frame for an error, whose ranks it turns into identities. */
static struct frame error_info_frame(const struct net *net, uint64_t context, uint64_t sequence,
				     struct error_info *error_info)
{
	error_info_map(error_info, identity_of, net);
	return (struct frame){.type = FRAME_ERROR_INFO,
			      .length = (uint32_t)error_info_size(error_info->cause),
			      .context = context,
			      .key = sequence};
}

void context_spread_error(struct context *context, uint64_t sequence,
			  const struct error_info *error_info)
{
	struct error_info sent = *error_info;
	struct frame frame = error_info_frame(context->net, context_id(context), sequence, &sent);

	/* The other ranks will see this one as lost, or the context as revoked, instead. */
	if (!context->net->dropped_out.cause && !context->revoked)
		context_spread(context, &frame, &sent);
}

void peer_tell_error(struct peer *peer, uint64_t context, uint64_t sequence,
		     const struct error_info *error_info)
{
	struct error_info sent = *error_info;
	struct frame frame = error_info_frame(peer->net, context, sequence, &sent);

	peer_try_notify(peer, &frame, &sent);
}

struct details *context_details(struct context *context, uint64_t sequence)
{
	if (!context->details)
		context->details = memory_zalloc(HISTORY, sizeof(*context->details));
	return context->details ? &context->details[sequence % HISTORY] : NULL;
}

static void forget_arrivals(struct table_entry *entry, void *arg)
{
	struct mailbox *mailbox = (struct mailbox *)entry;
	const struct peer *peer = arg;
	bool is_spent = peer_is_spent(peer);

	if (mailbox_is_for_any(mailbox))
		return;
	LIST_EACH(at, &mailbox->arrivals) {
		struct arrival *arrival = OWNER(at, struct arrival, link);

		if (arrival->peer == peer && (is_spent || arrival->filled < arrival->total))
			arrival_free(arrival);
	}
}

static void tidy_entry(struct table_entry *entry, void *net)
{
	mailbox_tidy(net, (struct mailbox *)entry);
}

void contexts_forget_peer(const struct peer *peer)
{
	table_visit(&peer->net->mailboxes, forget_arrivals, (void *)peer);
	table_visit(&peer->net->mailboxes, tidy_entry, peer->net);
}

void contexts_free(struct net *net)
{
	table_visit(&net->contexts, context_free, net);
	table_free(&net->mailboxes);
	table_free(&net->contexts);
}

struct mailbox *call_register(struct call *call)
{
	if (!call->mailbox)
		call->mailbox =
			mailbox_new(call->context, context_id(call->context), call->sequence, NULL);
	if (call->mailbox)
		call->mailbox->call = call;
	else
		call_fail_here(call, CAUSE_SYSTEM, ENOMEM);
	return call->mailbox;
}

void call_fail(struct call *call, const struct error_info *error_info)
{
	if (call_failed(call) || call->context->net->negotiator->outlives(call, error_info))
		return;
	copy_batches_finish(call->context->net->loop); /* its buffers are about to be given up */
	call->error_info = *error_info;
	if (call->sequence && call->context->lost && error_info_is_absence(error_info))
		call->error_info = peer_error_info(call->context->lost); /* report the root cause */
	if (call->sequence)
		context_spread_error(call->context, call->sequence, &call->error_info);
	task_schedule(call->context->net->loop, &call->failed);
}

void call_fail_here(struct call *call, enum cause cause, int code)
{
	call_fail(call, &(struct error_info){
				.cause = cause, .rank = call->context->net->rank, .code = code});
}
