/* Finds a message that no receive has matched, so that a receive which times out can mention it. */
#ifndef NET_P2P_UNMATCHED_H
#define NET_P2P_UNMATCHED_H

#include "net/p2p/context.h"

struct unmatched {
	int rank; /* in the world; -1 if no message was found */
	uint64_t tag;
};

/* Looks for a message from the world rank `from` whose tag is not `*tag`, or else for one with that
 * tag from another rank. A negative `from` stands for every rank, and a NULL `tag` for no tag. */
struct unmatched unmatched_find(const struct context *context, int from, const uint64_t *tag);

#endif
