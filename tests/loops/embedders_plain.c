/* The recipes for poll, epoll and io_uring. */
#include "tests/loops/embedders.h"

#include <liburing.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

static tutti_runtime *runtime; /* NULL while detached */
static void (*awaiting)(void); /* its turn */
static int fd;

static void nothing(void)
{
}

static void attach(tutti_runtime *attached)
{
	runtime = attached;
	fd = tutti_runtime_fd(runtime);
	CHECK(fd >= 0);
}

static void detach(tutti_runtime *attached)
{
	runtime = NULL;
	CHECK_OK(tutti_runtime_detach(attached));
}

static void soon(void (*function)(void))
{
	awaiting = function;
}

/* `ready` says whether the descriptor is, and sleeps until then if it may. */
static void run(bool (*ready)(bool may_sleep))
{
	while (awaiting || tutti_runtime_busy(runtime)) {
		void (*function)(void) = awaiting;

		awaiting = NULL;
		if (runtime && ready(!function))
			tutti_runtime_dispatch(runtime);
		if (function)
			function();
	}
}

/* poll. */

static bool poll_ready(bool may_sleep)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, may_sleep ? -1 : 0) > 0;
}

static void poll_run(void)
{
	run(poll_ready);
}

const struct embedder embedder_poll = {"poll",   nothing, attach,  detach,
				       poll_run, soon,    nothing, false};

/* epoll. */

static int epoll;

static void epoll_open(void)
{
	epoll = epoll_create1(EPOLL_CLOEXEC);
}

static void epoll_attach_as(tutti_runtime *attached, uint32_t events)
{
	attach(attached);
	CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}), 0);
}

static void epoll_attach(tutti_runtime *attached)
{
	epoll_attach_as(attached, EPOLLIN);
}

static void epoll_attach_edge(tutti_runtime *attached)
{
	epoll_attach_as(attached, EPOLLIN | EPOLLET);
}

static void epoll_detach(tutti_runtime *attached)
{
	CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL), 0);
	detach(attached);
}

static bool epoll_ready(bool may_sleep)
{
	return epoll_wait(epoll, &(struct epoll_event){0}, 1, may_sleep ? -1 : 0) > 0;
}

static void epoll_run(void)
{
	run(epoll_ready);
}

static void epoll_close(void)
{
	close(epoll);
}

const struct embedder embedder_epoll = {"epoll",   epoll_open, epoll_attach, epoll_detach,
					epoll_run, soon,       epoll_close,  false};
const struct embedder embedder_epoll_edge = {"epoll, edge-triggered",
					     epoll_open,
					     epoll_attach_edge,
					     epoll_detach,
					     epoll_run,
					     soon,
					     epoll_close,
					     false};

/* io_uring. A poll that outlives a detach only causes a needless dispatch. */

static struct io_uring ring;
static bool polling;

static void uring_open(void)
{
	CHECK_EQ(io_uring_queue_init(8, &ring, 0), 0);
}

static bool uring_ready(bool may_sleep)
{
	struct io_uring_cqe *cqe;

	if (!polling)
		io_uring_prep_poll_add(io_uring_get_sqe(&ring), fd, POLLIN);
	io_uring_submit_and_wait(&ring, may_sleep);
	polling = io_uring_peek_cqe(&ring, &cqe) != 0;
	if (!polling)
		io_uring_cqe_seen(&ring, cqe);
	return !polling;
}

static void uring_run(void)
{
	run(uring_ready);
}

static void uring_close(void)
{
	io_uring_queue_exit(&ring);
}

const struct embedder embedder_uring = {"io_uring", uring_open, attach,      detach,
					uring_run,  soon,       uring_close, false};
