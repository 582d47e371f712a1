/* A proxy is the master's end of its conversation with one worker. Call these functions with the
 * master's lock held. */
#ifndef WORKERS_PROXY_H
#define WORKERS_PROXY_H

#include "workers/command.h"

/* A request with its own copy of the payload. It is freed when its send completes. */
struct outgoing_request {
	struct list link;
	struct worker_proxy *proxy;
	tutti_future *send;
	struct worker_request request;
	char payload[];
};

struct worker_proxy {
	tutti_master *master;
	int worker;
	struct list requests, replies; /* oldest first */
	int line;                      /* of the coroutine that takes the replies */
	tutti_future *step; /* the receive or delivery in progress for the oldest reply */
	struct worker_reply reply;
	void *payload;
	struct error failure; /* why the proxy is closed; TUTTI_OK while it is open */
};

/* Sends the request and takes ownership of it. command_answer is called exactly once for
 * `expected`, possibly during this call. */
void proxy_post(struct worker_proxy *proxy, struct outgoing_request *outgoing,
		struct expected_reply *expected);
/* Closes the proxy, which fails its pending and later commands, and tells the worker. It does
 * nothing if the proxy is closed already. */
void proxy_hang_up(struct worker_proxy *proxy, tutti_status status, const char *why);

#endif
