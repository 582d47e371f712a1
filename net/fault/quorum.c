/* Counts a group's ranks as present, silent or dead. loss.h says what proves a death. */
#include "net/fault/quorum.h"

#include "net/fault/departures.h"

static const struct peer *member(const struct context *context, int rank)
{
	return context->net->peers[context_member(context, rank)];
}

static bool is_silent(const struct context *context, const struct tally *tally, int rank)
{
	const struct peer *peer = member(context, rank);

	return tally_gone(tally, rank) && !(peer && peer->dead);
}

int quorum_silent(const struct context *context, const struct tally *tally)
{
	int silent = 0;

	for (int rank = 0; rank < context->size; rank++)
		silent += is_silent(context, tally, rank);
	return silent;
}

/* An exit proves a death only for a peer that never had a link to this rank, and that has not been
 * declared lost. In an elastic job it proves nothing: that peer may have evicted this rank, and
 * been replaced. */
static bool has_exited(const struct peer *peer)
{
	return !peer->linked && !peer->lost && !peer->net->tenancies &&
	       departures_has_exited(peer->net, peer->rank);
}

bool quorum_holds(const struct context *context, const struct tally *tally)
{
	int present = 0, silent = 0;
	bool has_lowest = false;

	for (int rank = 0; rank < context->size; rank++) {
		has_lowest |= !silent && !tally_gone(tally, rank);
		present += !tally_gone(tally, rank);
		silent += is_silent(context, tally, rank);
	}
	if (present > silent || (present == silent && has_lowest))
		return true;
	/* When most ranks of a host are killed, some had no link to any survivor, so nothing proves
	 * them dead. They cannot have continued alone: a partition would have left a rank lost but
	 * not dead. */
	for (int rank = 0; rank < context->size; rank++)
		if (is_silent(context, tally, rank) &&
		    !(member(context, rank) && has_exited(member(context, rank))))
			return false;
	return true;
}

void quorum_disown_silent(struct context *context, const struct tally *tally)
{
	for (int rank = 0; rank < context->size; rank++) {
		struct peer *peer = rank != context->rank && is_silent(context, tally, rank)
					    ? peer_of(context->net, context_member(context, rank))
					    : NULL;

		if (peer)
			peer_disown(peer);
	}
}

void quorum_tell_dead(const struct context *context, struct peer *to)
{
	for (int rank = 0; to && !to->disowned && rank < context->size; rank++) {
		const struct peer *peer = member(context, rank);
		int32_t identity = net_identity(context->net, context_member(context, rank));
		struct frame frame = {.type = FRAME_DEAD, .key = (uint64_t)identity};

		if (peer && peer->dead)
			peer_notify(to, &frame, NULL);
	}
}
