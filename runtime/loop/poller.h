/* The interface through which the loop learns from the kernel which descriptors are ready.
 * poller_uring.c and poller_epoll.c implement it. */
#ifndef RUNTIME_LOOP_POLLER_H
#define RUNTIME_LOOP_POLLER_H

#include <tutti/world.h>

#define PASS_EVENTS 64 /* the most descriptors, and the most timers, that one poll handles */

/* The low half is a watch's slot in the loop's table. The high half is that slot's generation. */
typedef uint64_t watch_id;

struct poller_event {
	watch_id id;
	unsigned events;
};

struct poller {
	const struct poller_class *class;
	int fd;      /* readable while there are events */
	void *state; /* private to the class */
};

/* Functions that return an int return 0 or an errno. */
struct poller_class {
	tutti_loop kind;
	int (*open)(struct poller *, bool one_thread);
	void (*close)(struct poller *);
	/* Changes the events that a watch waits for. `before` is 0 for a new watch, which is the
	 * only case that can fail. `events` is 0 for a watch that stops. */
	int (*update)(struct poller *, watch_id id, int fd, unsigned before, unsigned events);
	/* Fills in up to PASS_EVENTS events without blocking, and returns their number. */
	size_t (*collect)(struct poller *, struct poller_event *events);
	/* Optional: submits queued changes to the kernel. Returns false if some are still queued.
	 */
	bool (*flush)(struct poller *);
	/* Optional: does the work of loop_block, or returns false to have the loop poll `fd`. */
	bool (*block)(struct poller *, int64_t timeout_ns);
};

extern const struct poller_class poller_uring, poller_epoll;

#endif
