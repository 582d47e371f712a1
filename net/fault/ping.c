/* Pings a rank on each network that its endpoint names. */
#include "net/fault/ping.h"

#include "net/fault/suspicion.h"
#include "net/tuning.h"
#include "runtime/base/fork.h"

#include <errno.h>

#define PINGS_MAX 128 /* at once; a rank that gets no reply asks again */

struct ping {
	struct list link;
	struct peer *asker;
	uint64_t target; /* an identity */
	struct timer timer;
	struct attempt {
		struct watch watch;
		struct ping *ping;
	} attempts[2];
};

static void ping_free(struct ping *ping)
{
	struct net *net = ping->asker->net;

	for (size_t i = 0; i < LENGTH(ping->attempts); i++)
		watch_close(net->loop, &ping->attempts[i].watch);
	timer_stop(net->loop, &ping->timer);
	list_remove(&ping->link);
	net->ping_count--;
	memory_free(ping);
}

static void reply(struct ping *ping, bool reached)
{
	struct frame frame = {.type = FRAME_PING_REPLY, .key = ping->target, .total = reached};

	peer_notify(ping->asker, &frame, NULL);
	ping_free(ping);
}

/* Replies once an attempt has connected, or all have failed, or the time is over. */
static void review(struct ping *ping, bool is_over)
{
	bool waiting = false, reached = false;

	for (size_t i = 0; i < LENGTH(ping->attempts); i++) {
		struct watch *watch = &ping->attempts[i].watch;
		union address local, remote;
		int code = watch->slot ? socket_error(watch->fd) : 0;

		if (code)
			watch_close(ping->asker->net->loop, watch);
		reached |= code == ECONNRESET; /* and not refused, so it had connected */
		waiting |= watch->slot != 0;
		reached |= watch->slot && socket_ends(watch->fd, &local, &remote) == 0;
	}
	if (reached || !waiting || is_over)
		reply(ping, reached);
}

static void on_ready(struct watch *watch, unsigned events)
{
	(void)events;
	review(OWNER(watch, struct attempt, watch)->ping, false);
}

static void on_timer(struct timer *timer)
{
	review(OWNER(timer, struct ping, timer), true);
}

/* Returns false if this rank lacks the means, and so cannot tell. */
static bool start_attempts(struct ping *ping, struct net *net, const struct endpoint *endpoint)
{
	for (unsigned rail = 0; rail < LENGTH(ping->attempts); rail++) {
		struct attempt *attempt = &ping->attempts[rail];

		if (rail && endpoint->tcp_second.any.sa_family == AF_UNSPEC)
			break;

		int fd = rail ? socket_connect(&endpoint->tcp_second) : endpoint_connect(endpoint);
		if (fd >= 0)
			fork_withhold(fd);
		attempt->ping = ping;
		if (socket_means_shortage(
			    socket_watch(net->loop, &attempt->watch, fd, POLLOUT, on_ready)))
			return false;
	}
	return true;
}

bool ping_on_request(struct peer *asker, const struct frame *frame, const void *payload)
{
	struct net *net = asker->net;

	(void)payload;
	if (!net_is_identity(net, frame->key))
		return false;

	int target = net_rank_of(net, frame->key);
	struct ping *ping = target >= 0 && net->ping_count < PINGS_MAX && net->state <= NET_RUNNING
				    ? memory_zalloc(1, sizeof(*ping))
				    : NULL;
	if (!ping)
		return true;
	ping->asker = asker;
	ping->target = frame->key;
	list_append(&net->pings, &ping->link);
	net->ping_count++;
	timer_start(net->loop, &ping->timer,
		    loop_now(net->loop) + MIN(host_timeout(net) / 8, SYN_RETRY_TIME), on_timer);
	if (start_attempts(ping, net, &net->endpoints[target]))
		review(ping, false);
	else
		ping_free(ping);
	return true;
}

void pings_forget(const struct peer *asker)
{
	LIST_EACH(at, &asker->net->pings) {
		struct ping *ping = OWNER(at, struct ping, link);

		if (ping->asker == asker)
			ping_free(ping);
	}
}

void pings_free(struct net *net)
{
	LIST_EACH(at, &net->pings)
		ping_free(OWNER(at, struct ping, link));
}
