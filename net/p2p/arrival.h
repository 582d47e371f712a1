/* An arrival is a message that this rank keeps in its own memory until a receive takes it. It is
 * either an eager message that came before its receive, or one that a failed receive gave back. */
#ifndef NET_P2P_ARRIVAL_H
#define NET_P2P_ARRIVAL_H

#include "net/peer/peer.h"

/* Whether a piece of a message may follow the bytes that are `done`. What is combined may be cut
 * only between elements, of which the largest has 8 bytes. */
static inline bool piece_fits(size_t done, size_t length, size_t total, bool combines)
{
	return length == total - done || (length < total - done && (!combines || length % 8 == 0));
}

struct arrival {
	struct list link;   /* in its mailbox */
	struct list in_tag; /* if it is tagged, in the tag's mailbox for any source too */
	struct peer *peer;
	struct signature signature;
	uint32_t step;
	bool on_credit;  /* freeing it repays its sender's credit */
	bool given_back; /* a receive had matched it, and has failed */
	size_t total, filled;
	char *data;
	/* Points at a pace's `given_back` until its owner has copied the first bytes from a device.
	 */
	struct arrival **restorer;
};

/* An empty arrival in no list. Without memory it returns NULL and this rank drops out of the job,
 * because the sender may already count the message as delivered. */
struct arrival *arrival_new(struct peer *peer, const struct signature *signature, uint32_t step,
			    size_t total);

/* Appends a frame's payload. False if that does not fit the message. */
bool arrival_fill(struct arrival *arrival, const struct frame *frame, const void *payload);

static inline bool arrival_is_whole(const struct arrival *arrival)
{
	return arrival->filled == arrival->total && !arrival->restorer;
}

/* Takes it out of its mailboxes, which the caller has to tidy. */
void arrival_free(struct arrival *arrival);

#endif
