/* Joining a job and leaving it. This module puts the parts of net/ together. */
#ifndef NET_JOIN_H
#define NET_JOIN_H

#include "net/net.h"

/* Reads and checks the settings, from `config`, which may be NULL, and from the environment. */
tutti_status net_configure(struct settings *settings, const tutti_config *config,
			   struct error *error);

/* Loads the libraries that net_join needs. It may block, so no lock is held. */
tutti_status net_prepare(struct settings *settings, struct error *error);

/* Exchanges addresses with the other ranks, and opens the links to this rank's neighbours in the
 * world's overlay (see context.h). `done` may be called before this returns. */
void net_join(struct net *net, struct loop *loop, struct pool *pool,
	      const struct settings *settings, const struct negotiator *negotiator,
	      void (*done)(struct net *, const struct error *));

/* Sends a goodbye to every peer. No call may be open. The data of operations that have succeeded
 * gets `timeout_ms` to reach its peers. */
void net_leave(struct net *net, int64_t timeout_ms);

/* Frees everything but the settings, at any time after net_join. */
void net_free(struct net *net);

#endif
