/* Running Tutti inside the application's own event loop. For libuv, libevent and GLib, you need
 * only one call from <tutti/libuv.h>, <tutti/libevent.h> or <tutti/glib.h>. */
#ifndef TUTTI_ADAPTER_H
#define TUTTI_ADAPTER_H

#include <tutti/base.h>

/* Any loop. The loop watches one file descriptor, and calls tutti_runtime_dispatch when it is
 * readable. */

/* Returns a file descriptor that is readable whenever tutti_runtime_dispatch has work to do,
 * including timers. Watch it level-triggered or edge-triggered, but do not read or close it. It is
 * valid until tutti_finalize. From this call until tutti_runtime_detach, callbacks run only on the
 * application's threads and not on the progress thread. On failure it returns -1 and sets
 * tutti_last_error. */
TUTTI_API int tutti_runtime_fd(tutti_runtime *runtime);

/* Does a bounded amount of work and runs callbacks that are due, without blocking. If work remains,
 * the descriptor is signalled again. It returns the number of callbacks that ran, or -1 if
 * `runtime` is NULL. */
TUTTI_API int tutti_runtime_dispatch(tutti_runtime *runtime);

/* Like tutti_runtime_dispatch, but starts nothing more once `budget_us` microseconds have passed.
 * It overruns by at most one step of work and one callback, which it makes even with a budget of 0,
 * so that everything advances. It returns -1 also if the budget is negative. */
TUTTI_API int tutti_runtime_dispatch_for(tutti_runtime *runtime, int64_t budget_us);

/* The budget that the adapters for libuv, libevent and GLib give each dispatch. */
#define TUTTI_ADAPTER_BUDGET_US 100

/* Returns whether any future is pending or any callback has yet to return, and false if `runtime`
 * is NULL. If any thread changes the answer outside a dispatch, the descriptor is signalled. */
TUTTI_API bool tutti_runtime_busy(tutti_runtime *runtime);

/* If `confined` is true, callbacks run only inside tutti_runtime_dispatch and tutti_finalize, and
 * not inside waits. */
TUTTI_API tutti_status tutti_runtime_confine_callbacks(tutti_runtime *runtime, bool confined);

/* Adapters. */

/* The functions that connect a runtime to one kind of event loop. Tutti calls them on the loop's
 * thread. They must not block or call Tutti. */
typedef struct tutti_adapter {
	size_t size; /* sizeof(tutti_adapter); TUTTI_ADAPTER sets it */
	/* Makes `loop` call tutti_runtime_dispatch whenever `fd` is readable, without keeping the
	 * loop alive. Returns the `state` for the other functions, or NULL with errno set. */
	void *(*start)(void *loop, tutti_runtime *runtime, int fd);
	/* Optional. It is called when tutti_runtime_busy changes, before the call that caused the
	 * change returns. If another thread caused it, it is called in the next dispatch. */
	void (*keep_alive)(void *state, bool busy);
	/* Undoes `start` and `keep_alive`, and frees `state`. It may be called in a dispatch. */
	void (*stop)(void *state);
} tutti_adapter;

/* Builds an adapter for use as an argument, as in `TUTTI_ADAPTER(.start = a, .stop = b)`. */
#define TUTTI_ADAPTER(...) TUTTI_SIZED(tutti_adapter, __VA_ARGS__)

/* Attaches the runtime to `loop` until tutti_runtime_detach or tutti_finalize. Make all three calls
 * on the thread that runs the loop. The caller still owns the loop. While it is attached, callbacks
 * run only on that thread, and a wait on another thread does not wait for them. It returns
 * TUTTI_INVALID if a loop is already attached, and TUTTI_SYSTEM if `start` fails. */
TUTTI_API tutti_status tutti_runtime_attach(tutti_runtime *runtime, const tutti_adapter *adapter,
					    void *loop);

/* Undoes tutti_runtime_attach or tutti_runtime_fd, and does nothing if neither was called. You may
 * call it at any time, even in a callback. Pending work and its callbacks then continue as they
 * would without a loop. It returns TUTTI_INVALID on any thread but the one that attached the
 * loop. */
TUTTI_API tutti_status tutti_runtime_detach(tutti_runtime *runtime);

#endif
