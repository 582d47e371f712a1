/* The poller that uses io_uring. Each watch has one poll request, resubmitted after it completes.
 *
 * Changes are only recorded when they are made, and uring_flush submits them. So a thread that
 * merely starts a watch does not touch the ring, and one system call carries all the changes. */
#include "runtime/base/fork.h"
#include "runtime/base/memory.h"
#include "runtime/base/units.h"
#include "runtime/loop/poller.h"

#include <errno.h>
#include <liburing.h>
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

/* The events that one slot's watch wants, and the request that the kernel has for it. */
struct interest {
	watch_id id;
	int fd;
	unsigned events;  /* 0 if the slot has no watch */
	uint64_t request; /* the poll in flight: a serial number << 32 | the slot */
	bool stale;       /* the watch has changed since that poll was submitted */
	bool listed;
	uint32_t next_listed; /* links the slots that uring_flush must update; 0 ends the list */
};

struct uring {
	struct io_uring ring;
	bool deferred; /* completions appear only when this thread asks the kernel for them */
	struct interest *interests;
	uint32_t capacity, first_listed, serial;
};

static int uring_open(struct poller *poller, bool one_thread)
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
		/* A seccomp filter may allow io_uring_setup and refuse io_uring_enter. Linux before
		 * 5.11 lacks the timeout for a wait. */
		result = u->ring.features & IORING_FEAT_EXT_ARG ? io_uring_get_events(&u->ring)
								: -ENOSYS;
		if (result < 0)
			io_uring_queue_exit(&u->ring);
	}
	if (result < 0) {
		memory_free(u);
		return -result;
	}
	/* The ring's polls would keep their sockets open for as long as a forked child had the
	 * ring. */
	io_uring_ring_dontfork(&u->ring);
	fork_withhold(u->ring.ring_fd);
	poller->fd = u->ring.ring_fd;
	poller->state = u;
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

static int uring_update(struct poller *poller, watch_id id, int fd, unsigned before,
			unsigned events)
{
	struct uring *u = poller->state;

	(void)before;
	if ((uint32_t)id >= u->capacity) {
		uint32_t capacity = 2 * (uint32_t)id + 16;
		struct interest *grown = memory_resize(u->interests, capacity * sizeof(*grown));

		if (!grown)
			return ENOMEM;
		memset(grown + u->capacity, 0, (capacity - u->capacity) * sizeof(*grown));
		u->interests = grown;
		u->capacity = capacity;
	}

	struct interest *interest = &u->interests[(uint32_t)id];
	interest->id = id;
	interest->fd = fd;
	interest->events = events;
	interest->stale = true;
	list_slot(u, (uint32_t)id);
	return 0;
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

static bool uring_flush(struct poller *poller)
{
	struct uring *u = poller->state;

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

static size_t uring_collect(struct poller *poller, struct poller_event *events)
{
	struct uring *u = poller->state;
	struct io_uring_cqe *cqe;
	size_t count = 0;

	uring_flush(poller);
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

/* Deferred completions do not wake a poll of the ring's descriptor, so the thread waits in the
 * ring. That is safe without the lock, because no other thread touches such a ring's queues. */
static bool uring_block(struct poller *poller, int64_t timeout_ns)
{
	struct uring *u = poller->state;
	struct __kernel_timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};
	struct io_uring_cqe *cqe;

	if (u->deferred)
		io_uring_wait_cqe_timeout(&u->ring, &cqe, timeout_ns < 0 ? NULL : &timeout);
	return u->deferred;
}

static void uring_close(struct poller *poller)
{
	struct uring *u = poller->state;

	uring_flush(poller); /* a poll keeps its file open until it is removed */
	io_uring_get_events(&u->ring);
	io_uring_queue_exit(&u->ring);
	memory_free(u->interests);
	memory_free(u);
}

const struct poller_class poller_uring = {
	.kind = TUTTI_LOOP_URING,
	.open = uring_open,
	.close = uring_close,
	.update = uring_update,
	.flush = uring_flush,
	.collect = uring_collect,
	.block = uring_block,
};
