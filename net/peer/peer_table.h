/* The peer table has the endpoint and the peer of each process that this one knows. Its index is
 * called the world rank. The members of this process's world come first, and stay. In an elastic
 * job a later newcomer takes a free entry after those, and gives it back once it has ended and no
 * context has it as a member.
 *
 * World ranks therefore differ between processes, and frames name a process by its identity. That
 * is its rank if it has helped to start the job, and otherwise a random number that it has drawn.
 */
#ifndef NET_PEER_PEER_TABLE_H
#define NET_PEER_PEER_TABLE_H

#include "net/net.h"

/* Who has an entry of the table. */
struct tenancy {
	int32_t identity;
	unsigned contexts; /* the open contexts of which it is a member, apart from the world */
	enum {
		TENANT_NONE,
		TENANT_PROPOSED, /* an agreement may admit it */
		TENANT_ADMITTED,
		TENANT_LEFT_OUT /* a later group has gone on without it */
	} state;
};

static inline int32_t net_identity(const struct net *net, int rank)
{
	return net->tenancies ? net->tenancies[rank].identity : rank;
}

/* Whether a number from a peer could be the identity of a process of this job. */
static inline bool net_is_identity(const struct net *net, uint64_t number)
{
	return number <= (uint64_t)(net->tenancies ? INT32_MAX : net->size - 1);
}

/* Orders two processes in the same way on every rank. */
static inline bool net_precedes(const struct net *net, int a, int b)
{
	return net_identity(net, a) < net_identity(net, b);
}

/* The world rank of a process, or -1 if it is unknown here or its entry has been given back. */
int net_rank_of(const struct net *net, uint64_t identity);

/* Makes the table, once net->endpoints has the world's. `members` has their identities, or is NULL
 * if they have started the job. Returns false if memory has run out. */
bool peer_table_open(struct net *net, const struct member *members);

/* Returns the world rank of a newcomer, which is added unless it is known. `sponsor` is a world
 * rank. Without memory, this rank drops out of the job, and the result is -1. */
int peer_table_add(struct net *net, const struct member *newcomer, int sponsor);

/* A context calls these for each member, when it opens and when it closes. */
void peer_table_hold(struct net *net, int rank);
void peer_table_release(struct net *net, int rank);

/* Gives the entry back, once its peer is freed. */
void peer_table_vacate(struct net *net, int rank);

void peer_table_free(struct net *net);

#endif
