/* The poller on io_uring: one poll request for each watch, armed again after it completes.
 *
 * Changes are only noted when they are made, and reach the ring in flush. So a thread that merely
 * starts a watch submits nothing, and one system call carries all the changes. */
#include "runtime/base/fork.h"
#include "runtime/base/memory.h"
#include "runtime/base/units.h"
#include "runtime/loop/poller.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <string.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define RUNNING_ON_VALGRIND 0
#endif

enum {
	RING_ENTRIES = 64,
	NO_REQUEST = 0
};

/* What one slot's watch wants, and what the kernel has been asked for it. */
struct interest {
	watch_id id;
	int fd;
	unsigned events;  /* 0 if the slot has no watch */
	uint64_t request; /* the poll in flight: a serial number above the slot's number */
	bool stale;       /* that poll no longer is what the watch wants */
	bool listed;
	uint32_t next_listed; /* slots that flush has to look at; 0 ends the list */
};

struct uring {
	struct io_uring ring;
	bool deferred; /* completions appear only when this thread asks the kernel for them */
	struct interest *interests;
	uint32_t capacity, first_listed, serial;
};

static int uring_open(void **state, bool one_thread)
{
	struct uring *u = memory_zalloc(1, sizeof(*u));
	unsigned defer = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
	int result = 0;

	if (!u)
		return ENOMEM;
	/* Under valgrind, a thread that blocks in io_uring_enter stops all the others. */
	u->deferred = one_thread && !RUNNING_ON_VALGRIND &&
		      io_uring_queue_init(RING_ENTRIES, &u->ring, defer) == 0;
	if (!u->deferred)
		result = io_uring_queue_init(RING_ENTRIES, &u->ring, 0);
	if (result == 0) {
		/* A filter may allow the set-up and refuse the use; Linux before 5.11 cannot time a
		 * wait. */
		result = u->ring.features & IORING_FEAT_EXT_ARG ? io_uring_get_events(&u->ring)
								: -ENOSYS;
		if (result < 0)
			io_uring_queue_exit(&u->ring);
	}
	if (result < 0) {
		memory_free(u);
		return -result;
	}
	/* Its polls keep their sockets open for as long as anyone has the ring. */
	io_uring_ring_dontfork(&u->ring);
	fork_withhold(u->ring.ring_fd);
	*state = u;
	return 0;
}

static void list_slot(struct uring *u, uint32_t slot)
{
	struct interest *interest = &u->interests[slot];

	if (interest->listed)
		return;
	interest->listed = true;
	interest->next_listed = u->first_listed;
	u->first_listed = slot;
}

static void uring_change(void *state, watch_id id, int fd, unsigned events)
{
	struct uring *u = state;
	struct interest *interest = &u->interests[(uint32_t)id];

	interest->id = id;
	interest->fd = fd;
	interest->events = events;
	interest->stale = true;
	list_slot(u, (uint32_t)id);
}

static int uring_add(void *state, watch_id id, int fd, unsigned events)
{
	struct uring *u = state;

	if ((uint32_t)id >= u->capacity) {
		uint32_t capacity = 2 * (uint32_t)id + 16;
		struct interest *grown = memory_resize(u->interests, capacity * sizeof(*grown));

		if (!grown)
			return ENOMEM;
		memset(grown + u->capacity, 0, (capacity - u->capacity) * sizeof(*grown));
		u->interests = grown;
		u->capacity = capacity;
	}
	uring_change(u, id, fd, events);
	return 0;
}

static void uring_remove(void *state, watch_id id, int fd)
{
	uring_change(state, id, fd, 0);
}

/* Needs two free entries in the submission queue. */
static void update_slot(struct uring *u, uint32_t slot)
{
	struct interest *interest = &u->interests[slot];
	struct io_uring_sqe *sqe;

	if (interest->stale && interest->request != NO_REQUEST) {
		sqe = io_uring_get_sqe(&u->ring);
		io_uring_prep_poll_remove(sqe, interest->request);
		io_uring_sqe_set_data64(sqe, NO_REQUEST);
		interest->request = NO_REQUEST;
	}
	if (interest->events && interest->request == NO_REQUEST) {
		interest->request = (uint64_t)++u->serial << 32 | slot;
		sqe = io_uring_get_sqe(&u->ring);
		io_uring_prep_poll_add(sqe, interest->fd, interest->events);
		io_uring_sqe_set_data64(sqe, interest->request);
	}
	interest->stale = interest->listed = false;
	u->first_listed = interest->next_listed;
}

static bool uring_flush(void *state)
{
	struct uring *u = state;

	while (u->first_listed) {
		if (io_uring_sq_space_left(&u->ring) < 2 && io_uring_submit(&u->ring) <= 0)
			return false; /* the rest stays listed */
		if (io_uring_sq_space_left(&u->ring) >= 2)
			update_slot(u, u->first_listed);
	}
	if (io_uring_sq_ready(&u->ring))
		io_uring_submit(&u->ring);
	return !io_uring_sq_ready(&u->ring);
}

static size_t uring_collect(void *state, struct poller_event *events)
{
	struct uring *u = state;
	struct io_uring_cqe *cqe;
	size_t count = 0;

	uring_flush(u);
	if (u->deferred && !io_uring_cq_ready(&u->ring))
		io_uring_get_events(&u->ring);
	while (count < PASS_EVENTS && io_uring_peek_cqe(&u->ring, &cqe) == 0) {
		uint64_t request = io_uring_cqe_get_data64(cqe);
		int result = cqe->res;

		io_uring_cqe_seen(&u->ring, cqe);
		if (request == NO_REQUEST || u->interests[(uint32_t)request].request != request)
			continue;

		/* A poll that failed, as when the thread that submitted it has exited, is simply
		 * armed again. */
		struct interest *interest = &u->interests[(uint32_t)request];
		interest->request = NO_REQUEST;
		list_slot(u, (uint32_t)request);
		if (result > 0 && !interest->stale)
			events[count++] = (struct poller_event){interest->id, (unsigned)result};
	}
	return count;
}

static int uring_fd(const void *state)
{
	return ((const struct uring *)state)->ring.ring_fd;
}

static void uring_block(void *state, int64_t timeout_ns)
{
	struct uring *u = state;
	struct io_uring_cqe *cqe;

	/* Deferred work does not wake a poll of the ring, and no other thread touches its queues.
	 */
	if (u->deferred) {
		struct __kernel_timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};

		io_uring_wait_cqe_timeout(&u->ring, &cqe, timeout_ns < 0 ? NULL : &timeout);
	} else {
		struct timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};
		struct pollfd self = {.fd = uring_fd(u), .events = POLLIN};

		ppoll(&self, 1, timeout_ns < 0 ? NULL : &timeout, NULL);
	}
}

static void uring_close(void *state)
{
	struct uring *u = state;

	uring_flush(u); /* a poll keeps its file open until it is removed */
	io_uring_get_events(&u->ring);
	io_uring_queue_exit(&u->ring);
	memory_free(u->interests);
	memory_free(u);
}

const struct poller poller_uring = {
	.kind = TUTTI_LOOP_URING,
	.open = uring_open,
	.close = uring_close,
	.add = uring_add,
	.change = uring_change,
	.remove = uring_remove,
	.flush = uring_flush,
	.collect = uring_collect,
	.block = uring_block,
	.fd = uring_fd,
};
