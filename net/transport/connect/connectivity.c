/* A probe is a TCP connection that is closed at once, so only the peer's kernel has to answer. */
#include "net/transport/connect/connectivity.h"

#include "runtime/base/units.h"

#include <errno.h>
#include <unistd.h>

#define KNOCK_TIME (3500 * MILLISECOND) /* TCP sends a SYN at 0, 1 and 3 s */
#define KNOCKS_AT_ONCE 256

static bool are_neighbours(const struct endpoint *a, const struct endpoint *b)
{
	return (a->host && a->host == b->host) || address_is_same_host(&a->tcp, &b->tcp);
}

/* Finds or adds the probe of a host, searching backwards as ranks are mostly placed in order. */
static struct knock *knock_for(struct connectivity *connectivity, const struct endpoint *endpoint)
{
	for (size_t i = connectivity->count; i-- > 0;)
		if (are_neighbours(&connectivity->knocks[i].endpoint, endpoint))
			return &connectivity->knocks[i];

	struct knock *more =
		memory_resize(connectivity->knocks, (connectivity->count + 1) * sizeof(*more));
	if (!more)
		return NULL;
	connectivity->knocks = more;
	more[connectivity->count] = (struct knock){.connectivity = connectivity};
	return &more[connectivity->count++];
}

/* The nth rank of a host probes the nth rank of each other host, so that all ports are tried. */
static bool choose_doors(struct connectivity *connectivity)
{
	const struct net *net = connectivity->net;
	const struct endpoint *own = &net->endpoints[net->rank];
	unsigned place = 0;

	for (int rank = 0; rank < net->rank; rank++)
		place += are_neighbours(own, &net->endpoints[rank]);
	for (int rank = 0; rank < net->size; rank++) {
		const struct endpoint *endpoint = &net->endpoints[rank];

		if (endpoint->tcp.any.sa_family == AF_UNSPEC || are_neighbours(own, endpoint))
			continue;

		struct knock *knock = knock_for(connectivity, endpoint);
		if (!knock)
			return false;
		if (knock->seen++ <= place) {
			knock->rank = rank;
			knock->endpoint = *endpoint;
		}
	}
	return true;
}

static void go_on(struct timer *timer);

static void end_knock(struct knock *knock, int code)
{
	struct connectivity *connectivity = knock->connectivity;
	struct loop *loop = connectivity->net->loop;

	watch_close(loop, &knock->watch);
	timer_stop(loop, &knock->silence);
	knock->code = code;
	connectivity->blocked |= code != 0;
	connectivity->ended++;
	timer_start(loop, &connectivity->step, loop_now(loop), go_on);
}

static void on_answer(struct watch *watch, unsigned events)
{
	(void)events;
	if (poll(&(struct pollfd){.fd = watch->fd, .events = POLLOUT}, 1, 0) == 1)
		end_knock(OWNER(watch, struct knock, watch), socket_error(watch->fd));
}

/* Checks the socket once more, since this process may not have run when the answer came. */
static void on_silence(struct timer *timer)
{
	struct knock *knock = OWNER(timer, struct knock, silence);

	on_answer(&knock->watch, 0);
	if (knock->watch.slot)
		end_knock(knock, ETIMEDOUT);
}

static void start_knock(struct knock *knock)
{
	struct loop *loop = knock->connectivity->net->loop;
	int fd = socket_connect(&knock->endpoint.tcp);

	if (fd < 0 && knock->endpoint.tcp_other.any.sa_family != AF_UNSPEC) {
		knock->endpoint.tcp = knock->endpoint.tcp_other;
		fd = socket_connect(&knock->endpoint.tcp);
	}

	int code = fd < 0 ? -fd : watch_start(loop, &knock->watch, fd, POLLOUT, on_answer);
	if (code && fd >= 0)
		close(fd);
	if (code)
		end_knock(knock, code);
	else
		timer_start(loop, &knock->silence, loop_now(loop) + KNOCK_TIME, on_silence);
}

/* Starts more probes, or finishes. If a path is blocked, init will probably fail: keep the listener
 * open until the other ranks have probed it, and then shorten init's deadline. */
static void go_on(struct timer *timer)
{
	struct connectivity *connectivity = OWNER(timer, struct connectivity, step);
	struct net *net = connectivity->net;

	while (connectivity->started <
	       MIN(connectivity->count, connectivity->ended + KNOCKS_AT_ONCE))
		start_knock(&connectivity->knocks[connectivity->started++]);
	if (connectivity->ended < connectivity->count)
		return;

	int64_t now = loop_now(net->loop);
	if (connectivity->blocked && now < connectivity->began + KNOCK_TIME) {
		timer_start(net->loop, timer, connectivity->began + KNOCK_TIME, go_on);
		return;
	}
	if (connectivity->blocked)
		net->deadline = now + KNOCK_TIME;
	timer_stop(net->loop, timer);
	connectivity->done(net);
}

bool connectivity_start(struct connectivity *connectivity, struct net *net,
			void (*done)(struct net *))
{
	*connectivity = (struct connectivity){
		.net = net, .rank = net->rank, .done = done, .began = loop_now(net->loop)};
	if (!choose_doors(connectivity))
		return false;
	timer_start(net->loop, &connectivity->step, connectivity->began, go_on);
	return true;
}

void connectivity_stop(struct connectivity *connectivity)
{
	if (!connectivity || !connectivity->net)
		return;
	for (size_t i = 0; i < connectivity->started; i++) {
		watch_close(connectivity->net->loop, &connectivity->knocks[i].watch);
		timer_stop(connectivity->net->loop, &connectivity->knocks[i].silence);
	}
	timer_stop(connectivity->net->loop, &connectivity->step);
}
