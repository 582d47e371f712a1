/* The adapter for libuv. Build with `pkg-config --cflags --libs tutti libuv`. */
#ifndef TUTTI_LIBUV_H
#define TUTTI_LIBUV_H

#include <errno.h>
#include <stdlib.h>
#include <tutti/tutti.h>
#include <uv.h>

/* Attaches the runtime to `loop`, which then stays alive while the runtime is busy. See
 * tutti_runtime_attach for the rules and the status. Detaching or finalizing closes two libuv
 * handles, so run the loop once more before uv_loop_close. If you close handles with uv_walk,
 * detach first. */
static inline tutti_status tutti_libuv_attach(tutti_runtime *runtime, uv_loop_t *loop);

/* The rest is how it works, and no part of the API. */

struct tutti_libuv {
	tutti_runtime *runtime;
	uv_poll_t poll;   /* referenced while the runtime is busy */
	uv_check_t check; /* never referenced */
	int open_handles;
};

static inline void tutti_libuv_on_ready(uv_poll_t *poll, int status, int events)
{
	(void)status;
	(void)events;
	tutti_runtime_dispatch_for(((struct tutti_libuv *)poll->data)->runtime,
				   TUTTI_ADAPTER_BUDGET_US);
}

/* Keeps the loop from exiting if another thread has posted an operation since the last poll. That
 * happens when a uv_queue_work request, which was all that kept the loop alive, posts one. */
static inline void tutti_libuv_on_check(uv_check_t *check)
{
	struct tutti_libuv *self = (struct tutti_libuv *)check->data;

	if (!uv_has_ref((uv_handle_t *)&self->poll) && tutti_runtime_busy(self->runtime))
		tutti_runtime_dispatch_for(self->runtime, TUTTI_ADAPTER_BUDGET_US);
}

static inline void *tutti_libuv_start(void *loop, tutti_runtime *runtime, int fd)
{
	struct tutti_libuv *self = (struct tutti_libuv *)malloc(sizeof(*self));
	int code = self ? uv_poll_init((uv_loop_t *)loop, &self->poll, fd) : UV_ENOMEM;

	if (code) {
		free(self);
		errno = -code;
		return NULL;
	}
	uv_check_init((uv_loop_t *)loop, &self->check);
	self->runtime = runtime;
	self->poll.data = self->check.data = self;
	self->open_handles = 2;
	uv_poll_start(&self->poll, UV_READABLE, tutti_libuv_on_ready);
	uv_check_start(&self->check, tutti_libuv_on_check);
	uv_unref((uv_handle_t *)&self->poll);
	uv_unref((uv_handle_t *)&self->check);
	return self;
}

static inline void tutti_libuv_keep_alive(void *state, bool busy)
{
	(busy ? uv_ref : uv_unref)((uv_handle_t *)&((struct tutti_libuv *)state)->poll);
}

static inline void tutti_libuv_on_closed(uv_handle_t *handle)
{
	struct tutti_libuv *self = (struct tutti_libuv *)handle->data;

	if (--self->open_handles == 0)
		free(self);
}

static inline void tutti_libuv_stop(void *state)
{
	struct tutti_libuv *self = (struct tutti_libuv *)state;

	if (uv_is_closing((uv_handle_t *)&self->poll))
		return; /* uv_walk closed it; leak, since a second uv_close would abort */
	uv_close((uv_handle_t *)&self->poll, tutti_libuv_on_closed);
	uv_close((uv_handle_t *)&self->check, tutti_libuv_on_closed);
}

static inline tutti_status tutti_libuv_attach(tutti_runtime *runtime, uv_loop_t *loop)
{
	const tutti_adapter adapter = {sizeof(adapter), tutti_libuv_start, tutti_libuv_keep_alive,
				       tutti_libuv_stop};

	return tutti_runtime_attach(runtime, &adapter, loop);
}

#endif
