/* The poller on epoll, for wherever io_uring is refused. */
#include "runtime/base/memory.h"
#include "runtime/base/units.h"
#include "runtime/loop/poller.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

_Static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT, "events pass through unchanged");

static int epoll_fd(const void *state)
{
	return *(const int *)state;
}

static int epoll_open(void **state, bool one_thread)
{
	int *fd = memory_alloc(sizeof(*fd));

	(void)one_thread;
	if (!fd)
		return ENOMEM;
	*fd = epoll_create1(EPOLL_CLOEXEC);
	if (*fd < 0) {
		int code = errno;

		memory_free(fd);
		return code;
	}
	*state = fd;
	return 0;
}

static void epoll_close(void *state)
{
	close(epoll_fd(state));
	memory_free(state);
}

static int control(void *state, int what, watch_id id, int fd, unsigned events)
{
	struct epoll_event event = {.events = events, .data.u64 = id};

	return epoll_ctl(epoll_fd(state), what, fd, &event) < 0 ? errno : 0;
}

static int epoll_add(void *state, watch_id id, int fd, unsigned events)
{
	return control(state, EPOLL_CTL_ADD, id, fd, events);
}

static void epoll_change(void *state, watch_id id, int fd, unsigned events)
{
	control(state, EPOLL_CTL_MOD, id, fd, events);
}

static void epoll_remove(void *state, watch_id id, int fd)
{
	control(state, EPOLL_CTL_DEL, id, fd, 0);
}

static bool epoll_flush(void *state)
{
	(void)state;
	return true; /* changes reach the kernel as they are made */
}

static size_t epoll_collect(void *state, struct poller_event *events)
{
	struct epoll_event ready[PASS_EVENTS];
	int count = epoll_wait(epoll_fd(state), ready, PASS_EVENTS, 0);

	for (int i = 0; i < count; i++)
		events[i] = (struct poller_event){ready[i].data.u64, ready[i].events};
	return count < 0 ? 0 : (size_t)count;
}

static void epoll_block(void *state, int64_t timeout_ns)
{
	struct timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};
	struct pollfd self = {.fd = epoll_fd(state), .events = POLLIN};

	ppoll(&self, 1, timeout_ns < 0 ? NULL : &timeout, NULL);
}

const struct poller poller_epoll = {
	.kind = TUTTI_LOOP_EPOLL,
	.open = epoll_open,
	.close = epoll_close,
	.add = epoll_add,
	.change = epoll_change,
	.remove = epoll_remove,
	.flush = epoll_flush,
	.collect = epoll_collect,
	.block = epoll_block,
	.fd = epoll_fd,
};
