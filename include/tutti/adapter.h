/* Running a world inside the application's own event loop. For libuv, libevent and GLib, one call
 * from <tutti/libuv.h>, <tutti/libevent.h> or <tutti/glib.h> does it all. */
#ifndef TUTTI_ADAPTER_H
#define TUTTI_ADAPTER_H

#include <tutti/base.h>

/* Any loop. It watches one descriptor, and dispatches when that is readable. */

/* A descriptor that is readable whenever tutti_runtime_dispatch has work, timers included. The
 * runtime owns it until tutti_finalize: watch it, level- or edge-triggered, but neither read nor
 * close it. From this call until tutti_runtime_detach, the progress thread leaves callbacks to the
 * application's threads. -1 on failure, with tutti_last_error set. */
TUTTI_API int tutti_runtime_fd(tutti_runtime *runtime);

/* Does a bounded amount of work, runs callbacks that are due, and never blocks. The descriptor is
 * signalled again if work remains. Returns the number of callbacks run, or -1 for NULL. */
TUTTI_API int tutti_runtime_dispatch(tutti_runtime *runtime);

/* Whether any future is pending, or any callback has yet to return; false for NULL. The descriptor
 * is signalled when that changes outside a dispatch, on whatever thread. */
TUTTI_API bool tutti_runtime_busy(tutti_runtime *runtime);

/* While `confined`, callbacks run only inside tutti_runtime_dispatch and tutti_finalize. */
TUTTI_API tutti_status tutti_runtime_confine_callbacks(tutti_runtime *runtime, bool confined);

/* Adapters. */

/* How one kind of loop takes in a runtime. These functions run inside the library, on the loop's
 * thread, and must neither block nor call Tutti. */
typedef struct tutti_adapter {
	size_t size; /* sizeof(tutti_adapter); TUTTI_ADAPTER sets it */
	/* Makes `loop` dispatch whenever `fd` is readable, without keeping the loop alive. Returns
	 * the state for the other two, or NULL with errno set. */
	void *(*start)(void *loop, tutti_runtime *runtime, int fd);
	/* Optional: gets each change of tutti_runtime_busy, before the call that made it returns,
	 * or in the next dispatch if another thread made it. */
	void (*keep_alive)(void *state, bool busy);
	/* Undoes both, and frees the state. It may be called from inside a dispatch. */
	void (*stop)(void *state);
} tutti_adapter;

/* A pointer to a temporary, as an argument: `TUTTI_ADAPTER(.start = a, .stop = b)`. */
#define TUTTI_ADAPTER(...) TUTTI_SIZED(tutti_adapter, __VA_ARGS__)

/* Joins the runtime to `loop`, which stays the caller's, until tutti_runtime_detach or
 * tutti_finalize. Call all three on the thread that runs the loop. Meanwhile callbacks run on that
 * thread alone, and a wait on another does not wait for them. TUTTI_INVALID if a loop is attached
 * already, and TUTTI_SYSTEM if `start` fails. */
TUTTI_API tutti_status tutti_runtime_attach(tutti_runtime *runtime, const tutti_adapter *adapter,
					    void *loop);

/* Undoes tutti_runtime_attach or tutti_runtime_fd, at any time, inside a callback too. Pending work
 * goes on as it would have without a loop, and so do its callbacks. Harmless if there is no loop.
 * TUTTI_INVALID on a thread other than the one that attached. */
TUTTI_API tutti_status tutti_runtime_detach(tutti_runtime *runtime);

#endif
