/* The inside of a future. Each kind of work puts this struct first in its own, so that both are one
 * pooled allocation. */
#ifndef RUNTIME_FUTURE_FUTURE_H
#define RUNTIME_FUTURE_FUTURE_H

#include "runtime/runtime.h"

#include <tutti/future.h>

struct future_class {
	/* Optional: passes an abort down to its inputs, with future_abort. */
	void (*abort_inputs)(tutti_future *);
	/* Ends a pending future through future_finish: at once, unless a device still has the
	 * buffers of its work. It may be called again meanwhile. */
	void (*abort)(tutti_future *);
	/* Optional: frees what it owns, perhaps after finalize. */
	void (*destroy)(tutti_future *);
};

struct tutti_future {
	_Atomic tutti_status status;
	atomic_bool observed; /* the caller has waited for it, tested it or handed it on */
	atomic_bool seen;     /* its failure has been reported to the program */
	bool aborting;
	unsigned references;    /* one of them its own, while it is pending */
	unsigned waiters;       /* threads */
	unsigned callbacks;     /* that have not returned yet */
	unsigned bytes;         /* of the allocation */
	tutti_runtime *runtime; /* NULL in the constant futures below */
	const struct future_class *class;
	struct list link; /* in the runtime's list of pending or of finished futures */
	struct list listeners;

	char *error;

	const char *name;
	tutti_kind kind;
	int source;
	size_t count;
	uint64_t sequence;
	int64_t started_ns, elapsed_ns;
};

/* Something to do once a future is done. It holds a reference from future_listen on. */
struct future_listener {
	struct task task;
	tutti_future *future;
	bool callback; /* it runs the user's code, and so outside the lock */
};

/* A pending future with one reference for the caller, or NULL. Of the `bytes`, only the future
 * itself is initialised. */
tutti_future *future_new(tutti_runtime *runtime, const struct future_class *class, size_t bytes,
			 const char *name);

/* Likewise, one of no class that has succeeded already. */
tutti_future *future_succeeded(tutti_runtime *runtime, const char *name);

/* `message` is copied, and is NULL on success. The future may be gone afterwards. */
void future_finish(tutti_future *future, tutti_status status, const char *message);
COLD void future_fail(tutti_future *future, tutti_status status, const char *format, ...)
	PRINTF(3, 4);

/* Harmless on a future that is done. */
void future_abort(tutti_future *future);

void future_drop(tutti_future *future);

static inline tutti_future *future_hold(tutti_future *future)
{
	if (future->runtime)
		future->references++;
	return future;
}

static inline bool future_pending(const tutti_future *future)
{
	/* Relaxed: the status changes only under the lock. */
	return atomic_load_explicit(&future->status, memory_order_relaxed) == TUTTI_PENDING;
}

/* Needs no lock. The acquire pairs with the release in future_finish. */
static inline tutti_status future_status(const tutti_future *future)
{
	return atomic_load_explicit(&future->status, memory_order_acquire);
}

static inline void future_observe(tutti_future *future)
{
	/* Relaxed: the flag is read only for finalize's warning. */
	if (future->runtime)
		atomic_store_explicit(&future->observed, true, memory_order_relaxed);
}

/* Returns the status, and makes a failure this thread's last error. It needs no lock. */
tutti_status future_report(tutti_future *future);

/* Schedules the listener's task when the future is done, or now if it is. */
void future_listen(tutti_runtime *runtime, tutti_future *future, struct future_listener *listener,
		   void (*run)(struct task *), bool callback);
/* Likewise for the library's own sake, so the future does not count as handed on. NULL is done. */
void future_follow(tutti_runtime *runtime, tutti_future *future, struct future_listener *listener,
		   void (*run)(struct task *), bool callback);
/* Gives up the reference, whether or not the task has run. Harmless if `future` is NULL. */
void future_unlisten(struct future_listener *listener);

/* Failures for when there is no runtime, or no memory, to make a future with. These need no lock.
 */
enum constant_failure {
	FAILURE_NO_MEMORY,
	FAILURE_NULL_GROUP,
	FAILURE_NULL_FUTURE,
	FAILURE_NOT_JOINED,
	FAILURE_CLOSED
};
tutti_future *future_constant(enum constant_failure failure);

/* A failure that the caller owns, where there is no runtime. It needs no lock either. */
COLD tutti_future *future_orphan(const char *name, const struct error *error);

/* A future that has already failed, without a class of its own. */
COLD tutti_future *future_failed(tutti_runtime *runtime, const char *name, tutti_status status,
				 const char *format, ...) PRINTF(4, 5);

#endif
