/* What a send, a recv or a batch keeps as its operation's state. */
#ifndef COLL_API_MESSAGES_H
#define COLL_API_MESSAGES_H

#include <tutti/messages.h>

struct batch {
	size_t n;       /* not counting the messages whose peer is TUTTI_NULL_PEER */
	bool allocates; /* it is a tutti_recv_dynamic */
	tutti_message messages[];
};

#endif
