/* The quorum rule, by which at most one side of a network partition continues. */
#ifndef NET_FAULT_QUORUM_H
#define NET_FAULT_QUORUM_H

#include "net/p2p/context.h"

enum {
	NEWCOMERS_MAX = 32 /* in one tally */
};

enum purpose {
	FOR_AGREE,
	FOR_SHRINK,
	FOR_GROW,
	FOR_RECOVER,
	PURPOSES
};

/* One rank's vote, or several votes combined. Ranks are context ranks, and -1 means none. */
struct tally {
	int32_t called[PURPOSES]; /* for each purpose, the lowest rank that has called for it */
	int32_t spoiler;          /* the lowest rank that passed an invalid argument */
	int32_t abandoned_by;     /* the lowest rank that stopped waiting for a new group */
	uint8_t dissent;          /* the flag of some rank was false */
	uint8_t needs_quorum;
	uint8_t lacks_quorum; /* in a vote: an earlier agreement of the group had no quorum */
	uint8_t newcomer_count;
	uint32_t number; /* of the agreement; set in an outcome */
	uint8_t gone[];  /* a bit for each rank, padded to 8 bytes; the newcomers follow */
};

static inline size_t tally_bitmap_size(const struct context *context)
{
	return ((size_t)context->size + 63) / 64 * 8;
}

/* The size of a tally that has this many newcomers. */
static inline size_t tally_size_with(const struct context *context, size_t newcomers)
{
	return sizeof(struct tally) + tally_bitmap_size(context) +
	       newcomers * sizeof(struct member);
}

/* How many newcomers a tally has room for. It must fit in a frame. */
static inline size_t tally_room(const struct context *context)
{
	size_t fit = (CONTROL_PAYLOAD_MAX - tally_size_with(context, 0)) / sizeof(struct member);
	size_t most = MIN(NEWCOMERS_MAX, WORLD_SIZE_MAX - (size_t)context->size);

	return context->net->tenancies ? MIN(fit, most) : 0;
}

/* The size of a buffer for any tally of the context. */
static inline size_t tally_size(const struct context *context)
{
	return tally_size_with(context, tally_room(context));
}

static inline struct member *tally_newcomers(const struct context *context,
					     const struct tally *tally)
{
	return (struct member *)(void *)(tally->gone + tally_bitmap_size(context));
}

static inline void tally_set_gone(struct tally *tally, int rank)
{
	tally->gone[rank / 8] |= (uint8_t)(1 << rank % 8);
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
