/* The default transport. It opens a link by a handshake on a socket, which then either carries the
 * frames (tcp/) or hands over shared memory for them (shm/). */
#include "net/transport/connect/dial.h"
#include "net/transport/connect/listener.h"
#include "net/transport/shm/shm_link.h"
#include "net/transport/tcp/tcp_link.h"

/* Fails init if this rank has only IPv4 and a peer only IPv6, or the reverse, with no route. Links
 * open on first use, which would find that out too late. Checking one such peer is enough. */
static tutti_status check_families(const struct net *net, struct error *error)
{
	const struct endpoint *own = &net->endpoints[net->rank];
	union address from;

	for (int rank = 0; rank < net->size && own->tcp_other.any.sa_family == AF_UNSPEC; rank++) {
		const struct endpoint *endpoint = &net->endpoints[rank];

		if (net_same_host(net, net->rank, rank) ||
		    endpoint->tcp_other.any.sa_family != AF_UNSPEC ||
		    endpoint->tcp.any.sa_family == own->tcp.any.sa_family)
			continue;

		int code = address_route(&endpoint->tcp, &from);
		if (!code)
			break;
		return error_system(error, code,
				    "all hosts need IPv4 or all need IPv6: rank %d (%s) has no way "
				    "to rank %d (%s) at %s",
				    net->rank, own->hostname, rank, endpoint->hostname,
				    address_text(&endpoint->tcp).text);
	}
	return TUTTI_OK;
}

static tutti_status start(struct net *net, struct error *error)
{
	if (!net->listener)
		return TUTTI_OK;
	if (check_families(net, error) != TUTTI_OK)
		return error->status;

	int code = shm_prepare(net);
	if (!code)
		code = acceptor_start(&net->listener->acceptor);
	return code ? error_system(error, code, "init cannot prepare for links") : TUTTI_OK;
}

static bool reaches(const struct net *net, int rank)
{
	return net_same_host(net, net->rank, rank) ||
	       (net->endpoints[net->rank].tcp.any.sa_family != AF_UNSPEC &&
		net->endpoints[rank].tcp.any.sa_family != AF_UNSPEC);
}

static void stop_listening(struct net *net)
{
	if (net->listener)
		acceptor_close(&net->listener->acceptor);
}

static void free_all(struct net *net)
{
	stop_listening(net);
	memory_free(net->listener);
	shm_free(net->shm);
	tcp_free(net->tcp);
}

const struct transport socket_transport = {.listen = listener_open,
					   .start = start,
					   .reaches = reaches,
					   .dial = dial_start,
					   .stop_dial = dial_stop,
					   .flush = tcp_send_batches,
					   .stop_listening = stop_listening,
					   .free = free_all};
