/* The quorum rule, by which at most one side of a network partition continues. */
#ifndef NET_FAULT_QUORUM_H
#define NET_FAULT_QUORUM_H

#include "net/p2p/context.h"

enum purpose {
	FOR_AGREE,
	FOR_SHRINK,
	PURPOSES
};

/* One rank's vote, or several votes combined. Ranks are context ranks, and -1 means none. */
struct tally {
	int32_t called[PURPOSES]; /* the lowest rank that called agree, and shrink */
	int32_t spoiler;          /* the lowest rank that passed an invalid argument */
	int32_t abandoned_by;     /* the lowest rank that stopped waiting for its shrink */
	uint8_t dissent;          /* the flag of some rank was false */
	uint8_t needs_quorum;
	uint8_t lacks_quorum; /* in a vote: an earlier agreement of the group had no quorum */
	uint8_t unused;
	uint32_t number; /* of the agreement; set in an outcome */
	uint8_t gone[];  /* a bit for each rank */
};

static inline size_t tally_size(const struct context *context)
{
	return sizeof(struct tally) + ((size_t)context->size + 7) / 8;
}

static inline bool tally_gone(const struct tally *tally, int rank)
{
	return tally->gone[rank / 8] >> rank % 8 & 1;
}

/* Counts the silent ranks: those that are gone in the tally but not proven dead. */
int quorum_silent(const struct context *context, const struct tally *tally);

/* Whether the remaining ranks outnumber the silent ones. In a tie, the side that has the lowest
 * rank wins. */
bool quorum_holds(const struct context *context, const struct tally *tally);

/* Calls peer_disown on the silent ranks. A rank must do that before it counts towards a quorum. */
void quorum_disown_silent(struct context *context, const struct tally *tally);

/* Tells a peer which members this rank knows to be dead, unless the peer is disowned. */
void quorum_tell_dead(const struct context *context, struct peer *to);

#endif
