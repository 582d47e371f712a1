/* Allocates, fills and frees the messages that wait for their receives. */
#include "net/p2p/arrival.h"

#include <errno.h>

NOINLINE struct arrival *arrival_new(struct peer *peer, const struct signature *signature,
				     uint32_t step, size_t total)
{
	struct net *net = peer->net;
	struct arrival *arrival = pool_take(net->pool, sizeof(*arrival));
	char *data = arrival ? pool_take(net->pool, total) : NULL;

	if (!data) {
		pool_return(net->pool, arrival, sizeof(*arrival));
		net_fail(net, ENOMEM);
		return NULL;
	}
	*arrival = (struct arrival){
		.peer = peer, .signature = *signature, .step = step, .total = total, .data = data};
	list_init(&arrival->link);
	list_init(&arrival->in_tag);
	return arrival;
}

bool arrival_fill(struct arrival *arrival, const struct frame *frame, const void *payload)
{
	if (!piece_fits(arrival->filled, frame->length, arrival->total, !frame->tagged))
		return false;
	span_copy(span_of(arrival->data + arrival->filled, frame->length),
		  span_of(payload, frame->length));
	arrival->filled += frame->length;
	return true;
}

NOINLINE void arrival_free(struct arrival *arrival)
{
	struct pool *pool = arrival->peer->net->pool;

	if (arrival->on_credit)
		peer_return_credit(arrival->peer, eager_cost(arrival->total));
	if (arrival->restorer)
		*arrival->restorer = NULL;
	list_remove(&arrival->link);
	list_remove(&arrival->in_tag);
	pool_return(pool, arrival->data, arrival->total);
	pool_return(pool, arrival, sizeof(*arrival));
}
