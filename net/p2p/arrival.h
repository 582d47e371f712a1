/* An arrival is a message that is buffered until a receive takes it. It is either an eager message
 * that came before its receive (MPI's unexpected message), or one that a failed receive gave
 * back. */
#ifndef NET_P2P_ARRIVAL_H
#define NET_P2P_ARRIVAL_H

#include "net/peer/peer.h"

/* Whether a piece of `length` bytes may follow the first `done` bytes of a message. A message that
 * is reduced on arrival may be split only between elements, which have at most 16 bytes. */
static inline bool piece_fits(size_t done, size_t length, size_t total, bool combines)
{
	return length == total - done || (length < total - done && (!combines || length % 16 == 0));
}

struct arrival {
	struct list link;   /* in its mailbox */
	struct list in_tag; /* if tagged, also in the tag's any-source mailbox */
	struct peer *peer;
	struct signature signature;
	uint32_t step;
	bool on_credit;  /* freeing it returns credit to the sender */
	bool given_back; /* a receive matched it and then failed */
	size_t total, filled;
	char *data;
	/* Points to a pace's `given_back` until the first bytes are restored from the device. */
	struct arrival **restorer;
};

/* Creates an empty arrival that is in no list. Without memory it returns NULL and this rank drops
 * out of the job, because the sender may already count the message as delivered. */
struct arrival *arrival_new(struct peer *peer, const struct signature *signature, uint32_t step,
			    size_t total);

/* Appends a frame's payload. Returns false if the payload does not fit the message. */
bool arrival_fill(struct arrival *arrival, const struct frame *frame, const void *payload);

static inline bool arrival_is_whole(const struct arrival *arrival)
{
	return arrival->filled == arrival->total && !arrival->restorer;
}

/* Also removes the arrival from its mailboxes. The caller must then call mailbox_tidy on them. */
void arrival_free(struct arrival *arrival);

#endif
