/* Messages between two ranks of a group. They match by (peer, tag), first in, first out. */
#ifndef TUTTI_MESSAGES_H
#define TUTTI_MESSAGES_H

#include <tutti/base.h>

#define TUTTI_ANY_SOURCE (-1)

/* Done when the buffer is free again, which for a large message is after its recv was posted. The
 * peer may be this rank. */
TUTTI_API tutti_future *tutti_send(tutti_group *group, const void *buffer, size_t count,
				   tutti_type type, int peer, uint64_t tag,
				   const tutti_options *options);

/* `count` is a capacity, and the peer may be TUTTI_ANY_SOURCE: see tutti_future_count and
 * tutti_future_source. A message that is too large (TUTTI_INVALID) or of another type
 * (TUTTI_MISMATCH) writes nothing and is used up, so later messages still meet their own receives;
 * its send fails too, unless it has finished. A recv that is aborted before it has matched consumes
 * nothing. */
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

/* Posts all n messages at once, so that no order of them can deadlock. They match single messages
 * too. The first failure ends the rest. The array is copied. */
TUTTI_API tutti_future *tutti_batch(tutti_group *group, const tutti_message *messages, size_t n,
				    const tutti_options *options);

#endif
