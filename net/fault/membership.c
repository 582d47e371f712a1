/* Spreads the news of waiting processes, tells whether a context has changed, and frees the peers
 * that are gone. */
#include "net/fault/membership.h"

#include "net/fault/departures.h"
#include "net/fault/loss.h"
#include "net/fault/ping.h"
#include "net/fault/revocation.h"

static struct frame waiting_frame(const struct context *overlay)
{
	return (struct frame){.type = FRAME_WAITING, .context = context_id(overlay)};
}

static void spread_waiting(struct context *overlay)
{
	struct frame frame = waiting_frame(overlay);

	context_spread(overlay, &frame, NULL);
	context_tell_successor(overlay, &frame, NULL);
}

void membership_announce_waiting(struct context *overlay)
{
	if (overlay->is_outgrown)
		return;
	overlay->is_outgrown = true;
	spread_waiting(overlay);
	net_notify_subscribers(overlay->net);
}

bool membership_on_waiting(struct peer *peer, const struct frame *frame, const void *payload)
{
	(void)payload;
	if (frame->context & 1)
		return false;

	struct context *overlay = context_expect(peer->net, frame->context);
	if (overlay)
		membership_announce_waiting(overlay);
	return true;
}

void membership_opened(struct context *context)
{
	if (context->overlay == context) {
		loss_announce_all(context);
		net_notify_subscribers(context->net);
	}
	if (context->is_outgrown)
		spread_waiting(context);
	revocation_spread(context);
}

/* No more news of the members that are left out may come, so this ends their peers, which can then
 * be freed. An open link brings such news itself. */
void membership_supersede(struct context *context, const struct tally *outcome)
{
	struct net *net = context->net;

	for (int rank = 0; rank < context->size; rank++) {
		int member = context_member(context, rank);
		struct peer *peer = tally_gone(outcome, rank) && member >= net->size
					    ? peer_of(net, member)
					    : NULL;

		if (peer && peer->state != PEER_OPEN)
			peer_end(peer, CAUSE_GONE);
	}
	context->is_outgrown = true;
	net_notify_subscribers(net);
}

/* The peer may have ended before it passed on a flood. */
void membership_note_end(const struct peer *peer)
{
	LIST_EACH(at, &peer->net->open_contexts) {
		struct context *context = OWNER(at, struct context, link);
		struct frame frame = waiting_frame(context);

		if ((!context->revoked && !context->is_outgrown) ||
		    context_rank_of(context, peer->rank) < 0)
			continue;
		revocation_repeat(context);
		if (context->is_outgrown)
			context_tell_successor(context, &frame, NULL);
	}
	net_notify_subscribers(peer->net);
}

bool membership_has_lost(const struct context *context, int rank)
{
	const struct peer *peer = context->net->peers[context_member(context, rank)];

	return peer && (peer->lost || peer->state == PEER_ENDED);
}

bool membership_has_changed(const struct context *context)
{
	const struct net *net = context->net;

	if (context->revoked || context->is_outgrown || context->overlay->is_outgrown ||
	    net->dropped_out.cause)
		return true;
	for (int rank = 0; rank < context->size; rank++)
		if (membership_has_lost(context, rank) ||
		    departures_have(net, context_member(context, rank)))
			return true;
	return false;
}

void membership_sweep(struct task *task)
{
	struct net *net = OWNER(task, struct net, sweep);

	for (int rank = net->size; rank < net->table_size; rank++) {
		struct peer *peer = net->peers[rank];

		if (!peer_table_is_spent(net, rank))
			continue;
		contexts_forget_peer(peer);
		pings_forget(peer);
		peer_free(peer);
		peer_table_vacate(net, rank);
	}
}
