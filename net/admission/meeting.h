/* Keeps a running job findable at its meeting address.
 *
 * Every member listens on MASTER_PORT of its own host. The address may name a host that has no
 * member, where a restarted rank 0 would start a second job. So the lowest live rank keeps dialling
 * it, and sends such a rank 0 to itself. If the job meets in a file, that rank keeps its own unique
 * id there. */
#ifndef NET_ADMISSION_MEETING_H
#define NET_ADMISSION_MEETING_H

#include "net/bootstrap/kvs/kvs.h"
#include "net/net.h"
#include "net/socket/connector.h"
#include "net/store/store_client.h"
#include "net/store/store_server.h"

struct meeting {
	/* The owner sets these, and leaves the rest zero. */
	struct net *net;
	struct store_server *server; /* for the listening sockets */

	union address listener; /* AF_UNSPEC while there is none */
	bool has_meeting_port, has_warned;

	/* The rest is for the lowest live rank. */
	bool leads;
	struct connector connector;
	struct store_client probe;
	bool has_redirected; /* `probe` has sent RUNNING_KEY */
	struct kvs *kvs;
	struct timer pause;
};

/* Call this at the start, and whenever the membership has changed. */
void meeting_review(struct meeting *meeting);
void meeting_close(struct meeting *meeting);

#endif
