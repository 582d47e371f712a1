/* A probe is a TCP connection that is closed at once, so only the peer's kernel has to answer. */
#include "net/transport/connect/connectivity.h"

#include "net/tuning.h"

#include <errno.h>
#include <unistd.h>

#define PROBES_AT_ONCE 256

static bool share_a_host(const struct endpoint *a, const struct endpoint *b)
{
	return (a->host && a->host == b->host) || address_is_same_host(&a->tcp, &b->tcp);
}

/* Finds or adds the probe of a host, searching backwards as ranks are mostly placed in order. */
static struct probe *probe_for(struct connectivity *connectivity, const struct endpoint *endpoint)
{
	for (size_t i = connectivity->count; i-- > 0;)
		if (share_a_host(&connectivity->probes[i].endpoint, endpoint))
			return &connectivity->probes[i];

	struct probe *more =
		memory_resize(connectivity->probes, (connectivity->count + 1) * sizeof(*more));
	if (!more)
		return NULL;
	connectivity->probes = more;
	more[connectivity->count] = (struct probe){0};
	return &more[connectivity->count++];
}

/* The nth rank of a host probes the nth rank of each other host, so that all ports are tried. */
static bool choose_listeners(struct connectivity *connectivity, const struct net *net)
{
	const struct endpoint *own = &net->endpoints[net->rank];
	unsigned place = 0;

	for (int rank = 0; rank < net->rank; rank++)
		place += share_a_host(own, &net->endpoints[rank]);
	for (int rank = 0; rank < net->size; rank++) {
		const struct endpoint *endpoint = &net->endpoints[rank];

		if (endpoint->tcp.any.sa_family == AF_UNSPEC || share_a_host(own, endpoint))
			continue;

		struct probe *probe = probe_for(connectivity, endpoint);
		if (!probe)
			return false;
		if (probe->seen++ <= place) {
			probe->rank = rank;
			probe->endpoint = *endpoint;
		}
	}
	return true;
}

static void start_probe(const struct net *net, struct probe *probe)
{
	probe->fd = socket_connect(&probe->endpoint.tcp);
	if (probe->fd < 0 && probe->endpoint.tcp_other.any.sa_family != AF_UNSPEC) {
		probe->endpoint.tcp = probe->endpoint.tcp_other;
		probe->fd = socket_connect(&probe->endpoint.tcp);
	}
	probe->code = probe->fd < 0 ? -probe->fd : 0;
	probe->deadline = loop_now(net->loop) + SYN_RETRY_TIME;
}

static int ms_until(const struct net *net, int64_t deadline)
{
	return (int)MAX((deadline - loop_now(net->loop)) / MILLISECOND + 1, 0);
}

/* Waits until a probe is answered or the oldest is overdue. Returns how many are still running. */
static size_t poll_probes(const struct net *net, struct probe **running, size_t count)
{
	struct pollfd fds[PROBES_AT_ONCE];
	int64_t now = loop_now(net->loop);
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){.fd = running[i]->fd, .events = POLLOUT};
	poll(fds, count, ms_until(net, running[0]->deadline));
	for (size_t i = 0; i < count; i++) {
		if (fds[i].revents || now >= running[i]->deadline) {
			running[i]->code = fds[i].revents ? socket_error(fds[i].fd) : ETIMEDOUT;
			socket_close(fds[i].fd);
		} else {
			running[kept++] = running[i];
		}
	}
	return kept;
}

/* If a path is blocked, init will probably fail. This rank then keeps its listener open until the
 * other ranks have probed it, and shortens init's deadline. */
void connectivity_probe(struct connectivity *connectivity, struct net *net)
{
	int64_t deadline = loop_now(net->loop) + SYN_RETRY_TIME;
	struct probe *running[PROBES_AT_ONCE];
	bool blocked = false;

	*connectivity = (struct connectivity){.done = true, .rank = net->rank};
	if (!choose_listeners(connectivity, net))
		connectivity->count = 0;
	for (size_t started = 0, count = 0; started < connectivity->count || count;) {
		if (started == connectivity->count || count == PROBES_AT_ONCE) {
			count = poll_probes(net, running, count);
		} else {
			running[count] = &connectivity->probes[started++];
			start_probe(net, running[count]);
			count += running[count]->fd >= 0;
		}
	}
	for (size_t i = 0; i < connectivity->count; i++)
		blocked |= connectivity->probes[i].code != 0;
	if (!blocked)
		return;
	TEMP_FAILURE_RETRY(poll(NULL, 0, ms_until(net, deadline)));
	net->deadline = loop_now(net->loop) + SYN_RETRY_TIME;
}
