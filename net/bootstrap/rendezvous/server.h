/* Rank 0's side of the rendezvous. It runs the store to which all ranks connect, and keeps it open
 * until they have read the outcome. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_SERVER_H
#define NET_BOOTSTRAP_RENDEZVOUS_SERVER_H

#include "net/bootstrap/kvs/kvs.h"
#include "net/store/store_server.h"

struct rendezvous_server {
	/* The owner sets these, and leaves the rest zero. */
	struct loop *loop;
	const struct settings *settings;
	struct credentials *credentials;
	/* `store.serving` tells whether the port was free. */
	void (*tried_port)(struct rendezvous_server *);
	void (*failed)(struct rendezvous_server *, const struct error *);
	/* A member of a running elastic job has found this store, and admits processes there. */
	void (*redirected)(struct rendezvous_server *, const union address *member);
	/* It is scheduled after rendezvous_server_drain, when no rank needs this one. */
	struct task *finish;

	bool has_yielded; /* see rendezvous_server_yield */
	bool draining, awaits_late_ranks, warned_of_version;
	struct store_server store;
	struct timer listen_again, linger;
	struct error refusal; /* why the last refused process was refused */
	/* A refused process that claimed to be a rank of this job. */
	struct {
		struct timer grace;
		struct error error;
		int rank;
		size_t clients; /* the store's client_count at that time */
	} missed;
};

/* Listens on MASTER_PORT. While the port is busy, the `listen_again` timer keeps trying it. */
void rendezvous_server_listen(struct rendezvous_server *server);
/* Listens on any free port, which is then published through a KVS. */
void rendezvous_server_listen_any(struct rendezvous_server *server, struct root_listener *root);
/* Gives up starting a job, because one is running. It frees the port, and ends the round with
 * TUTTI_ABORTED, which makes the other processes connect again. */
void rendezvous_server_yield(struct rendezvous_server *server);
/* Every rank calls this with its outcome. Rank 0 may add to the text, and shares a failure. */
void rendezvous_server_drain(struct rendezvous_server *server, struct error *outcome);
void rendezvous_server_close(struct rendezvous_server *server);

#endif
