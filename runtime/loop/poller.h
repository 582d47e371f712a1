/* What the loop needs from the kernel: which descriptors are ready. One file implements it for
 * each of io_uring and epoll. */
#ifndef RUNTIME_LOOP_POLLER_H
#define RUNTIME_LOOP_POLLER_H

#include <tutti/world.h>

#define PASS_EVENTS 64 /* the most descriptors, and the most timers, that one poll handles */

/* A watch's slot in the low half, and the slot's generation in the high half. */
typedef uint64_t watch_id;

struct poller_event {
	watch_id id;
	unsigned events;
};

/* Functions that return an int give 0 or an errno. */
struct poller {
	tutti_loop kind;
	int (*open)(void **state, bool one_thread);
	void (*close)(void *state);
	int (*add)(void *state, watch_id id, int fd, unsigned events);
	void (*change)(void *state, watch_id id, int fd, unsigned events);
	void (*remove)(void *state, watch_id id, int fd);
	/* Hands the kernel every change so far. False if it has not taken them all. */
	bool (*flush)(void *state);
	/* Fills in up to PASS_EVENTS events, without blocking, and returns their number. */
	size_t (*collect)(void *state, struct poller_event *events);
	/* Sleeps until there are events, or for the time if it is not negative. It alone is called
	 * without the loop's lock. */
	void (*block)(void *state, int64_t timeout_ns);
	/* Readable while there are events. */
	int (*fd)(const void *state);
};

extern const struct poller poller_uring, poller_epoll;

#endif
