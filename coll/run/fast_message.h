/* The fast path (see fast_path.h) of sends and receives. */
#ifndef COLL_RUN_FAST_MESSAGE_H
#define COLL_RUN_FAST_MESSAGE_H

#include "coll/run/submit.h"

/* The request of a batch. A single send or recv is a batch of one. */
struct batch_request {
	struct request request;
	const tutti_message *messages;
	size_t n;
};

tutti_future *fast_send(tutti_group *group, const tutti_message *message,
			const tutti_options *options, bool devices);

/* If the message has not arrived, this may return a pending future for a deferred receive. Should
 * that have to start, it is submitted with `describe`. */
tutti_future *fast_recv(tutti_group *group, const tutti_message *message,
			const tutti_options *options, describe_fn *describe, bool devices);

#endif
