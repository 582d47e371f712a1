/* The poller that uses epoll, for systems that refuse io_uring. */
#include "runtime/loop/poller.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

_Static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT, "events pass through unchanged");

static int epoll_open(struct poller *poller, bool one_thread)
{
	(void)one_thread;
	poller->fd = epoll_create1(EPOLL_CLOEXEC);
	return poller->fd < 0 ? errno : 0;
}

static void epoll_close(struct poller *poller)
{
	close(poller->fd);
}

static int epoll_update(struct poller *poller, watch_id id, int fd, unsigned before,
			unsigned events)
{
	struct epoll_event event = {.events = events, .data.u64 = id};
	int what = !before ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;

	return epoll_ctl(poller->fd, what, fd, &event) < 0 ? errno : 0;
}

static size_t epoll_collect(struct poller *poller, struct poller_event *events)
{
	struct epoll_event ready[PASS_EVENTS];
	int count = epoll_wait(poller->fd, ready, PASS_EVENTS, 0);

	for (int i = 0; i < count; i++)
		events[i] = (struct poller_event){ready[i].data.u64, ready[i].events};
	return count < 0 ? 0 : (size_t)count;
}

const struct poller_class poller_epoll = {
	.kind = TUTTI_LOOP_EPOLL,
	.open = epoll_open,
	.close = epoll_close,
	.update = epoll_update,
	.collect = epoll_collect,
};
