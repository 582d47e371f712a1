/* Finds, adds and gives back the entries of the peer table. */
#include "net/peer/peer_table.h"

#include <errno.h>
#include <sys/param.h>

int net_rank_of(const struct net *net, uint64_t identity)
{
	if (identity < (uint64_t)net->size && net_identity(net, (int)identity) == (int32_t)identity)
		return (int)identity;
	for (int rank = 0; rank < net->table_size; rank++)
		if (net->tenancies[rank].state && (uint64_t)net_identity(net, rank) == identity)
			return rank;
	return -1;
}

bool peer_table_open(struct net *net, const struct member *members)
{
	net->peers = memory_zalloc((size_t)net->size, sizeof(struct peer *));
	if (!net->peers || !settings_are_elastic(&net->settings))
		return net->peers;
	net->tenancies = memory_zalloc((size_t)net->size, sizeof(*net->tenancies));
	if (!net->tenancies)
		return false;
	for (int rank = 0; rank < net->size; rank++)
		net->tenancies[rank] =
			(struct tenancy){.identity = members ? members[rank].identity : rank,
					 .state = TENANT_ADMITTED};
	net->table_size = net->size;
	return true;
}

static bool grow(struct net *net)
{
	size_t old = (size_t)net->table_size, size = old + old / 8 + 8;
	struct endpoint *endpoints = memory_resize(net->endpoints, size * sizeof(*endpoints));
	struct peer **peers = memory_resize((void *)net->peers, size * sizeof(struct peer *));
	struct tenancy *tenancies = memory_resize(net->tenancies, size * sizeof(*tenancies));

	net->endpoints = endpoints ? endpoints : net->endpoints;
	net->peers = peers ? peers : net->peers;
	net->tenancies = tenancies ? tenancies : net->tenancies;
	if (!endpoints || !peers || !tenancies)
		return false;
	for (size_t rank = old; rank < size; rank++) {
		peers[rank] = NULL;
		tenancies[rank] = (struct tenancy){.state = TENANT_NONE};
	}
	net->table_size = (int)size;
	return true;
}

int peer_table_add(struct net *net, const struct member *newcomer, int sponsor)
{
	int rank = net_rank_of(net, (uint64_t)newcomer->identity);

	if (rank >= 0)
		return rank;
	for (rank = net->size; rank < net->table_size && net->tenancies[rank].state;)
		rank++;
	if (rank == net->table_size && !grow(net)) {
		net_fail(net, ENOMEM);
		return -1;
	}
	net->tenancies[rank] =
		(struct tenancy){.identity = newcomer->identity, .state = TENANT_PROPOSED};
	net->endpoints[rank] = newcomer->endpoint;
	if (address_is_wildcard(&newcomer->endpoint.tcp))
		endpoint_set_host(&net->endpoints[rank], net->endpoints[sponsor].tcp);
	return rank;
}

void peer_table_hold(struct net *net, int rank)
{
	if (rank < net->size)
		return;
	net->tenancies[rank].contexts++;
	net->tenancies[rank].state = MAX(net->tenancies[rank].state, TENANT_ADMITTED);
}

void peer_table_release(struct net *net, int rank)
{
	if (rank >= net->size && --net->tenancies[rank].contexts == 0)
		task_schedule(net->loop, &net->sweep);
}

/* The identity and the endpoint stay until the next tenant comes, since an old error may name the
 * rank. */
void peer_table_vacate(struct net *net, int rank)
{
	net->peers[rank] = NULL;
	net->tenancies[rank].state = TENANT_NONE;
}

void peer_table_free(struct net *net)
{
	memory_free(net->endpoints);
	memory_free((void *)net->peers);
	memory_free(net->tenancies);
}
