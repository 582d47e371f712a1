/* Counts a group's ranks as present, silent or dead. loss.h says what proves a death. */
#include "net/quorum.h"

#include "net/loss.h"

static const struct peer *member(const struct channel *channel, int rank)
{
	return channel->net->peers[channel_member(channel, rank)];
}

static bool is_silent(const struct channel *channel, const struct tally *tally, int rank)
{
	const struct peer *peer = member(channel, rank);

	return tally_gone(tally, rank) && !(peer && peer->dead);
}

int quorum_silent(const struct channel *channel, const struct tally *tally)
{
	int silent = 0;

	for (int rank = 0; rank < channel->size; rank++)
		silent += is_silent(channel, tally, rank);
	return silent;
}

/* When most ranks of a host are killed, some have had no link to any survivor. They cannot have
 * gone on by themselves, since a partition would have left some rank lost and not dead. */
static bool all_silent_have_exited(const struct channel *channel, const struct tally *tally)
{
	for (int rank = 0; rank < channel->size; rank++)
		if (is_silent(channel, tally, rank) &&
		    !(member(channel, rank) && loss_has_exited(member(channel, rank))))
			return false;
	return true;
}

bool quorum_holds(const struct channel *channel, const struct tally *tally)
{
	int present = 0, silent = 0;
	bool has_lowest = false;

	for (int rank = 0; rank < channel->size; rank++) {
		has_lowest |= !silent && !tally_gone(tally, rank);
		present += !tally_gone(tally, rank);
		silent += is_silent(channel, tally, rank);
	}
	return present > silent || (present == silent && has_lowest) ||
	       all_silent_have_exited(channel, tally);
}

void quorum_disown_silent(struct channel *channel, const struct tally *tally)
{
	for (int rank = 0; rank < channel->size; rank++) {
		struct peer *peer = rank != channel->rank && is_silent(channel, tally, rank)
					    ? peer_of(channel->net, channel_member(channel, rank))
					    : NULL;

		if (peer)
			peer_disown(peer);
	}
}

void quorum_tell_dead(const struct channel *channel, struct peer *to)
{
	for (int rank = 0; to && !to->disowned && rank < channel->size; rank++) {
		const struct peer *peer = member(channel, rank);

		if (peer && peer->dead)
			peer_notify(
				to,
				&(struct frame){.type = FRAME_DEAD, .key = (uint64_t)peer->rank},
				NULL);
	}
}
