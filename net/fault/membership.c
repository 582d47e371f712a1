/* Spreads the news of waiting processes, tells whether a context has changed, and frees the peers
 * that are gone. */
#include "net/fault/membership.h"

#include "net/fault/agreement.h"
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

/* Gives back an entry of the peer table. */
static void forget(struct net *net, int world_rank)
{
	struct peer *peer = net->peers[world_rank];

	if (peer) {
		net->tenancies[world_rank].state = TENANT_LEFT_OUT; /* so that it counts as spent */
		peer_end(peer, CAUSE_GONE);
		contexts_forget_peer(peer);
		pings_forget(peer);
		peer_free(peer);
	}
	peer_table_vacate(net, world_rank);
}

/* This rank may hear nothing more of a member that a new group has left out. An open link may still
 * bring messages for other groups, so that is closed only when no context has the member. */
static void give_up_on(struct net *net, int world_rank)
{
	struct peer *peer = world_rank >= net->size ? peer_of(net, world_rank) : NULL;

	if (peer)
		net->tenancies[world_rank].state = TENANT_LEFT_OUT;
	if (peer && peer->state != PEER_OPEN)
		peer_end(peer, CAUSE_GONE);
}

/* Newcomers that were proposed and not admitted are forgotten, unless an agreement may still have
 * them. */
void membership_supersede(struct context *context, const struct tally *outcome)
{
	struct net *net = context->net;

	for (int rank = 0; rank < context->size; rank++)
		if (tally_gone(outcome, rank))
			give_up_on(net, context_member(context, rank));
	for (int rank = net->size; rank < net->table_size; rank++)
		if (net->tenancies[rank].state == TENANT_PROPOSED && agreements_are_idle(net))
			forget(net, rank);
	context->is_settled = true;
	context->is_outgrown = true;
	net_notify_subscribers(net);
}

/* The peer may have ended before it passed on a flood. */
void membership_note_end(const struct peer *peer)
{
	LIST_EACH(at, &peer->net->open_contexts) {
		struct context *context = OWNER(at, struct context, link);
		struct frame frame = waiting_frame(context);

		if (context->is_settled || (!context->revoked && !context->is_outgrown) ||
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

	for (int rank = net->size; rank < net->table_size; rank++)
		if ((net->peers[rank] && peer_is_spent(net->peers[rank])) ||
		    (net->tenancies[rank].state == TENANT_LEFT_OUT &&
		     !net->tenancies[rank].contexts))
			forget(net, rank);
}
