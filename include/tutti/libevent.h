/* The adapter for libevent 2.1. Build with `pkg-config --cflags --libs tutti libevent`. */
#ifndef TUTTI_LIBEVENT_H
#define TUTTI_LIBEVENT_H

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <tutti/tutti.h>

/* Attaches the runtime to `base`, which then stays alive while the runtime is busy. See
 * tutti_runtime_attach for the rules and the status. Detach or finalize before event_base_free. */
static inline tutti_status tutti_libevent_attach(tutti_runtime *runtime, struct event_base *base);

/* The rest is how it works, and no part of the API. */

struct tutti_libevent {
	struct event *ready;  /* always added, since an idle rank still serves its peers */
	struct event *anchor; /* a distant timer, added while the runtime is busy */
};

static inline void tutti_libevent_on_ready(evutil_socket_t fd, short what, void *runtime)
{
	(void)fd;
	(void)what;
	tutti_runtime_dispatch_for((tutti_runtime *)runtime, TUTTI_ADAPTER_BUDGET_US);
}

static inline void tutti_libevent_stop(void *state)
{
	struct tutti_libevent *self = (struct tutti_libevent *)state;

	if (self->ready)
		event_free(self->ready);
	if (self->anchor)
		event_free(self->anchor);
	free(self);
}

static inline void *tutti_libevent_start(void *loop, tutti_runtime *runtime, int fd)
{
	struct event_base *base = (struct event_base *)loop;
	struct tutti_libevent *self = (struct tutti_libevent *)malloc(sizeof(*self));

	if (!self)
		return NULL;
	self->ready = event_new(base, fd, EV_READ | EV_PERSIST, tutti_libevent_on_ready, runtime);
	self->anchor = event_new(base, -1, EV_PERSIST, tutti_libevent_on_ready, runtime);
	if (self->ready && self->anchor) {
		/* Only this internal flag stops an added event from keeping the loop alive. */
		self->ready->ev_evcallback.evcb_flags |= EVLIST_INTERNAL;
		if (event_add(self->ready, NULL) == 0)
			return self;
	}

	int code = errno;
	tutti_libevent_stop(self);
	errno = code;
	return NULL;
}

static inline void tutti_libevent_keep_alive(void *state, bool busy)
{
	struct event *anchor = ((struct tutti_libevent *)state)->anchor;
	const struct timeval day = {86400, 0};

	if (busy)
		event_add(anchor, &day);
	else
		event_del(anchor);
}

static inline tutti_status tutti_libevent_attach(tutti_runtime *runtime, struct event_base *base)
{
	const tutti_adapter adapter = {sizeof(adapter), tutti_libevent_start,
				       tutti_libevent_keep_alive, tutti_libevent_stop};

	return tutti_runtime_attach(runtime, &adapter, base);
}

#endif
