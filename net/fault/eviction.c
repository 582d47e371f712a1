/* Words the reason for an eviction, and chooses whom a recovery evicts. */
#include "net/fault/eviction.h"

#include "net/fault/loss.h"
#include "net/fault/membership.h"
#include "net/fault/stragglers.h"

void evict_member(const struct context *context, int rank, const char *reason)
{
	struct net *net = context->net;
	const struct endpoint *own = &net->endpoints[net->rank];
	struct error text;

	error_set(&text, TUTTI_OK, "it was evicted by rank %d (%s, pid %d)", context->rank,
		  own->hostname, own->pid);
	if (reason && reason[0])
		error_append(&text, ": %s", reason);
	loss_evict(net, context_member(context, rank), text.text);
}

/* The voter's buffer for the outcome is free until the decision, so it holds the count. */
bool evict_stragglers(const struct context *context, struct voter *voter, uint32_t query,
		      bool needs_quorum, const char *reason)
{
	struct tally *absent = memset(voter->outcome, 0, tally_size(context));

	for (int rank = 0; rank < context->size; rank++)
		if (membership_has_lost(context, rank) ||
		    !straggler_has_voted(context, rank, query, voter->number))
			tally_set_gone(absent, rank);
	if (needs_quorum && !quorum_holds(context, absent))
		return false;
	for (int rank = 0; rank < context->size; rank++)
		if (tally_gone(absent, rank) && !membership_has_lost(context, rank))
			evict_member(context, rank, reason);
	return true;
}
