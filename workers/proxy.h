/* A proxy is the master's end of its conversation with one worker. Call these functions with the
 * master's lock held. */
#ifndef WORKERS_PROXY_H
#define WORKERS_PROXY_H

#include "workers/command.h"

/* A request on its way. It is freed when its send is done. */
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
	tutti_future *step;            /* the next step of the oldest ticket's reply, or NULL */
	void (*after_step)(struct worker_proxy *proxy);
	struct worker_reply reply;
	void *payload;
	struct error failure; /* why the channel is closed; TUTTI_OK while it is open */
};

void proxy_init(struct worker_proxy *proxy, tutti_master *master, int worker);
/* Takes the parcel over. The ticket is answered exactly once, perhaps during this call. */
void proxy_post(struct worker_proxy *proxy, struct outgoing_request *outgoing,
		struct expected_reply *expected);
/* Fails its tickets, now and later, and tells the worker. Harmless if it is closed. */
void proxy_hang_up(struct worker_proxy *proxy, tutti_status status, const char *why);

#endif
