/* Records where each collective's messages end in their links, until its outcome is known. */
#include "net/p2p/delivery.h"

struct delivery {
	struct delivery *next; /* of the same call */
	const struct call *call;
	struct peer *peer;
	struct link_position end;
};

/* A tagged message may be received even if its call fails, so it advances `peer->due` at once. So
 * does a collective's message if there is no memory for a record. */
NOINLINE void delivery_add(struct call *call, struct peer *peer)
{
	struct delivery *delivery = peer->delivery;

	if (!delivery || delivery->call != call) {
		delivery = call->sequence ? pool_take(peer->net->pool, sizeof(*delivery)) : NULL;
		if (delivery) {
			*delivery = (struct delivery){
				.next = call->deliveries, .call = call, .peer = peer};
			peer->delivery = call->deliveries = delivery;
		}
	}
	peer->link->class->position(peer->link, delivery ? &delivery->end : &peer->due);
}

/* The program's operations end before the rank leaves. Only a measurement that none of them needs
 * any more can succeed after that. */
NOINLINE void delivery_settle(struct call *call)
{
	bool is_owed = !call_failed(call) && call->context->net->state < NET_LEAVING;

	for (struct delivery *delivery; (delivery = call->deliveries);) {
		struct peer *peer = delivery->peer;

		for (size_t i = 0; i < LENGTH(peer->due.at) && is_owed; i++)
			peer->due.at[i] = MAX(peer->due.at[i], delivery->end.at[i]);
		if (peer->delivery == delivery)
			peer->delivery = NULL;
		call->deliveries = delivery->next;
		pool_return(peer->net->pool, delivery, sizeof(*delivery));
	}
}

const struct peer *delivery_failure(const struct net *net)
{
	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);

		if (peer->undelivered || (!peer->lost && peer_has_undelivered(peer)))
			return peer;
	}
	return NULL;
}
