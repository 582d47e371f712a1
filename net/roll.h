/* A roll call: before a deadline, a rank finds out how far every rank of a group has come. */
#ifndef NET_ROLL_H
#define NET_ROLL_H

#include "net/channel.h"

/* One rank's answer, as a FRAME_ROLL carries it. */
struct roll_entry {
	uint32_t rank; /* in the channel */
	uint32_t round;
	uint64_t sequence, votes;
};

/* Starts a round, unless one began in the last `fresh_ns`. Returns the round, or 0 without memory.
 */
uint32_t roll_call(struct channel *channel, int64_t fresh_ns);

/* The last collective that `rank` is known to have called. True if it has answered in `round` or
 * since. */
bool roll_answer(const struct channel *channel, int rank, uint32_t round, uint64_t *sequence);

/* Fills in who has held up a call, from the answers since `round`, which may be 0. */
void roll_blame(const struct call *call, uint32_t round, struct verdict *verdict);
/* Likewise for the agreement with that number. */
void roll_blame_voters(const struct channel *channel, uint32_t round, uint64_t number,
		       struct verdict *verdict);

bool roll_on_entries(struct peer *peer, const struct frame *frame, const void *payload);
void roll_free(struct channel *channel);

#endif
