/* The internals of a future. Each kind of work has this struct as its first member, so that one
 * pooled allocation holds both. */
#ifndef RUNTIME_FUTURE_FUTURE_H
#define RUNTIME_FUTURE_FUTURE_H

#include "runtime/runtime.h"

#include <tutti/future.h>

struct future_class {
	/* Optional, for compositions: calls future_abort on each input. */
	void (*abort_inputs)(tutti_future *);
	/* Ends a pending future with future_finish. It does so at once, unless a device still uses
	 * the work's buffers. In that case it may be called again. */
	void (*abort)(tutti_future *);
	/* Optional: frees what the future owns. This may happen after finalize. */
	void (*destroy)(tutti_future *);
	/* Optional: the id of the group that the pending work is on. See loop/copy_batch.h. */
	uint64_t (*group_id)(const tutti_future *);
};

/* The ranks that a failure's message blames, numbered as in the operation's group. */
struct culprits {
	unsigned count;
	int ranks[8];
};

struct future_failure {
	struct culprits culprits;
	char text[];
};

struct tutti_future {
	_Atomic tutti_status status;
	atomic_bool observed; /* the program has waited for it, tested it or passed it on */
	atomic_bool seen;     /* its failure has been reported to the program */
	bool aborting;
	unsigned references;    /* a pending future holds one reference to itself */
	unsigned waiters;       /* threads that are waiting for it */
	unsigned callbacks;     /* registered callbacks that have not returned yet */
	unsigned bytes;         /* the size of the whole allocation */
	tutti_runtime *runtime; /* NULL in the constant futures below */
	const struct future_class *class;
	struct list link; /* in the runtime's list of pending or of finished futures */
	struct list listeners;

	char *error; /* unless the future is constant, the `text` of a struct future_failure */

	const char *name;
	tutti_kind kind;
	int source;
	size_t count;
	uint64_t sequence;
	int64_t started_ns, elapsed_ns;
};

/* A task that runs once a future is done. It holds a reference to the future until unlistened. */
struct future_listener {
	struct task task;
	tutti_future *future;
	bool callback; /* the task runs the application's code, so callbacks_run runs it */
};

/* Returns a pending future with one reference for the caller, or NULL. It allocates `bytes`, but
 * initialises only the tutti_future at the start. */
tutti_future *future_new(tutti_runtime *runtime, const struct future_class *class, size_t bytes,
			 const char *name);

/* Returns a future that has already succeeded, or NULL. */
tutti_future *future_succeeded(tutti_runtime *runtime, size_t bytes, const char *name);

/* `message` is copied, and is NULL on success. This may free the future. */
void future_finish(tutti_future *future, tutti_status status, const char *message);
COLD void future_fail(tutti_future *future, tutti_status status, const char *format, ...)
	PRINTF(3, 4);

/* The culprits of a future that has failed, or NULL. */
const struct culprits *future_culprits(const tutti_future *future);
/* Copies the culprits, which may be NULL, into a future that is about to fail. Only the first call
 * counts. */
COLD void future_blame(tutti_future *future, const struct culprits *culprits);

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

static inline tutti_future *future_observe(tutti_future *future)
{
	/* Relaxed: the flag is read only for finalize's warning. */
	if (future->runtime)
		atomic_store_explicit(&future->observed, true, memory_order_relaxed);
	return future;
}

/* Returns the status, and makes a failure this thread's last error. It needs no lock. */
tutti_status future_report(tutti_future *future);

/* Schedules the listener's task when the future is done, or now if it is done or NULL. */
void future_listen(tutti_runtime *runtime, tutti_future *future, struct future_listener *listener,
		   void (*run)(struct task *), bool callback);
/* Cancels the task if it has not run, and drops the reference. It may be called repeatedly. */
void future_unlisten(struct future_listener *listener);

/* Static failed futures, for when there is no runtime or no memory. They need no lock. */
enum constant_failure {
	FAILURE_NO_MEMORY,
	FAILURE_NULL_GROUP,
	FAILURE_NULL_FUTURE,
	FAILURE_NOT_JOINED,
	FAILURE_CLOSED
};
tutti_future *future_constant(enum constant_failure failure);

/* Returns a failed future that belongs to no world. Called without a lock. */
COLD tutti_future *future_orphan(const char *name, const struct error *error);

/* Returns a future that has already failed. It never returns NULL. */
COLD tutti_future *future_failed(tutti_runtime *runtime, const char *name, tutti_status status,
				 const char *format, ...) PRINTF(4, 5);

#endif
