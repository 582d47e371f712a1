/* Messages between two ranks of a group. They match by peer and tag, first in, first out. Buffers
 * are as for collectives. */
#ifndef TUTTI_MESSAGES_H
#define TUTTI_MESSAGES_H

#include <tutti/base.h>

/* Sends `count` elements to `peer`, which may be this rank. It is done when the buffer is free
 * again: for a large message after its recv was posted, and for a small one perhaps before. */
TUTTI_API tutti_future *tutti_send(tutti_group *group, const void *buffer, size_t count,
				   tutti_type type, int peer, uint64_t tag,
				   const tutti_options *options);

/* As a recv's peer: whoever sends with its tag. No slip in a rank's arithmetic gives this value. */
#define TUTTI_ANY_SOURCE (-100000)

/* Receives up to `count` elements from `peer`, which may be TUTTI_ANY_SOURCE; tutti_future_count
 * and tutti_future_source tell what came. By default it has no timeout. A message that is too large
 * (TUTTI_INVALID) or of another type (TUTTI_MISMATCH) writes nothing and is used up, so later
 * messages still meet their own receives; its send fails too, unless it has finished. A recv that
 * is aborted or times out consumes nothing: the next one gets its message. One from any source
 * outlives a lost rank. TUTTI_NO_RANK as the peer is TUTTI_INVALID. */
TUTTI_API tutti_future *tutti_recv(tutti_group *group, void *buffer, size_t count, tutti_type type,
				   int peer, uint64_t tag, const tutti_options *options);

/* One entry of a batch, with the arguments of tutti_send or tutti_recv. */
typedef struct tutti_message {
	tutti_kind kind; /* TUTTI_KIND_SEND or TUTTI_KIND_RECV */
	void *buffer;
	size_t count;
	tutti_type type;
	int peer;
	uint64_t tag;
} tutti_message;

/* Posts up to 2^24 messages at once, so that no order of them can deadlock, and is done when all
 * are. They match single messages too. The first failure ends the rest, and what a failed batch has
 * received goes to later receives. TUTTI_INVALID, with nothing
 * posted, if an entry is bad or the buffer of a recv overlaps another. */
TUTTI_API tutti_future *tutti_batch(tutti_group *group, const tutti_message *messages, size_t n,
				    const tutti_options *options);

#endif
