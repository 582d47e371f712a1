/* The rule by which at most one side of a partition goes on. */
#ifndef NET_FAULT_QUORUM_H
#define NET_FAULT_QUORUM_H

#include "net/p2p/context.h"

enum purpose {
	FOR_AGREE,
	FOR_SHRINK,
	PURPOSES
};

/* One rank's vote, or many combined. Ranks are the context's, and -1 is nobody. */
struct tally {
	int32_t called[PURPOSES]; /* the lowest rank that came for each purpose */
	int32_t spoiler;          /* the lowest rank that had a bad argument */
	int32_t quitter;          /* the lowest rank that has stopped waiting for its shrink */
	uint8_t dissent;          /* somebody's flag was false */
	uint8_t needs_quorum;
	uint8_t lacks_quorum; /* in a vote: an earlier agreement of the group did */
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

/* How many of the ranks that a tally counts as gone are not known to be dead. */
int quorum_silent(const struct context *context, const struct tally *tally);

/* Whether the ranks that are left outnumber the silent ones, or equal them and have the lowest rank
 * of both. */
bool quorum_holds(const struct context *context, const struct tally *tally);

/* Disowns the silent ranks. A rank has to do that before it counts towards a quorum. */
void quorum_disown_silent(struct context *context, const struct tally *tally);

/* Tells a peer which of the group's ranks this one knows to be dead. */
void quorum_tell_dead(const struct context *context, struct peer *to);

#endif
