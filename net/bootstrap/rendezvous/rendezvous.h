/* The rendezvous, in which each rank contributes its endpoint and gets those of all ranks. Its
 * sockets, including the store on rank 0, are closed when it ends. A process of an
 * elastic job that is already running gets the endpoints from a member instead. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_RENDEZVOUS_H
#define NET_BOOTSTRAP_RENDEZVOUS_RENDEZVOUS_H

#include "net/bootstrap/endpoint.h"
#include "net/secret/auth.h"
#include "runtime/loop/loop.h"

struct rendezvous_client {
	/* Called once, to fill in this rank's endpoint. `local` is the address to listen on, with
	 * port 0. It may be the wildcard, which the others replace. A failure ends the rendezvous.
	 */
	tutti_status (*make_endpoint)(struct rendezvous_client *, const union address *local,
				      struct endpoint *endpoint, struct error *error);
	/* Called once, from the loop and never inside rendezvous_start. Either `error` is NULL, and
	 * the client takes over `endpoints`, one for each rank, or `endpoints` is NULL. It may call
	 * rendezvous_free. */
	void (*done)(struct rendezvous_client *, struct endpoint *endpoints,
		     const struct error *error);

	/* Set for a successful `done`. */
	int rank;                /* the one in the settings, or else by arrival */
	struct auth_key secret;  /* the job's; see net/secret/secret.h */
	struct welcome *welcome; /* for the client to free; NULL unless the job was running */
	/* A descriptor for the client to close when it leaves, or -1. It holds the lock on the
	 * rank, or shows a newcomer's sponsor that the newcomer is alive. */
	int presence;
};

/* For an elastic job, or a world of two or more. `settings` and `client` outlive it. NULL if memory
 * has run out. */
struct rendezvous *rendezvous_start(struct loop *loop, const struct settings *settings,
				    int64_t deadline, struct rendezvous_client *client);

/* Frees it, at any point. NULL is ignored. */
void rendezvous_free(struct rendezvous *rendezvous);

#endif
