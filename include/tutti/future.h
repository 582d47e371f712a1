/* A future represents asynchronous work. It is pending until the work is done, and its status does
 * not change after that. Only tutti_release and tutti_await release the caller's reference. */
#ifndef TUTTI_FUTURE_H
#define TUTTI_FUTURE_H

#include <tutti/base.h>

/* Waiting. These functions return the future's status. After a failure, tutti_last_error has its
 * message. */

/* Returns the status, which is TUTTI_PENDING if the future is not done. It advances pending work,
 * but never blocks and runs no callback. */
TUTTI_API tutti_status tutti_test(tutti_future *future);

/* Waits up to `ms` for the future to be done and for its callbacks to return. It does not wait for
 * callbacks that are confined to an event loop. `ms` is 0 or more, or TUTTI_FOREVER. If the time
 * runs out, it returns TUTTI_PENDING and the work continues. Inside a callback, a wait that would
 * block returns TUTTI_INVALID. */
TUTTI_API tutti_status tutti_wait(tutti_future *future, int64_t ms);

/* Waits without a time limit, and then releases the future, whatever its status. Inside a callback
 * it cannot wait, so it aborts a pending future and returns TUTTI_INVALID. In both cases the
 * operation's buffers are free when it returns. */
TUTTI_API tutti_status tutti_await(tutti_future *future);

/* Aborting, releasing and callbacks. */

/* Ends a pending future with TUTTI_ABORTED, without waiting for any peer. Each other rank either
 * finishes the operation or fails it, and the group stays usable. A future that is already done is
 * not changed.
 *
 * The future ends at once, with two exceptions. An operation on device memory stays pending until
 * the copies and kernels that are already enqueued have ended. A composed future stays pending
 * while a `next` function of tutti_then is running. */
TUTTI_API void tutti_abort(tutti_future *future);

/* Releases one reference. Pending work continues, and still uses its buffers. */
TUTTI_API void tutti_release(tutti_future *future);

/* Adds one reference, and returns `future`, which may be NULL. */
TUTTI_API tutti_future *tutti_retain(tutti_future *future);

/* Arranges for `callback` to be called once, after the future is done, and holds a reference to the
 * future until then. Callbacks run one at a time and without any of Tutti's locks, either on the
 * progress thread or inside a dispatch, wait, await or finalize call. They never run inside this
 * call. A callback may start, abort and release work. It should be short, because other work may
 * have to wait for it.
 *
 * If this call fails, the callback will not run. The status is TUTTI_INVALID if the world has been
 * finalized. For a future that failed before it had a world, it is that future's status. */
TUTTI_API tutti_status tutti_on_done(tutti_future *future,
				     void (*callback)(tutti_future *future, void *arg), void *arg);

/* Querying a future. A returned string is valid as long as the future. NULL is treated as a future
 * of kind TUTTI_KIND_OTHER that has failed with TUTTI_INVALID. */

/* Returns the error message, or "" if the future is pending or has succeeded. */
TUTTI_API const char *tutti_future_error(const tutti_future *future);

/* Returns the sender's rank for a successful receive, or the index of the input that completed a
 * tutti_any. For any other future it returns -1. */
TUTTI_API int tutti_future_source(const tutti_future *future);

/* Returns the number of elements that a successful receive got, and 0 for any other future. */
TUTTI_API size_t tutti_future_count(const tutti_future *future);

/* Returns the kind of operation. All forms of a collective have the same kind, except the dynamic
 * and sparse forms. tutti_alltoall_dynamic has the same kind as tutti_allgather_dynamic, and
 * tutti_group_join has the same as tutti_group_create. */
TUTTI_API tutti_kind tutti_future_kind(const tutti_future *future);

/* Returns `options.name` if it was set, and otherwise a word such as "allreduce" or "timer". */
TUTTI_API const char *tutti_future_name(const tutti_future *future);

/* Returns a collective's position in its group's call order, counted from 1, and 0 for any other
 * future. */
TUTTI_API uint64_t tutti_future_sequence(const tutti_future *future);

/* Returns the start time of an operation that has `options.timing`, in nanoseconds on
 * CLOCK_MONOTONIC. It returns -1 without that option, while the operation is pending, and if it
 * never started. */
TUTTI_API int64_t tutti_future_started_ns(const tutti_future *future);

/* Returns the operation's duration in nanoseconds, or -1 if tutti_future_started_ns returns -1. */
TUTTI_API int64_t tutti_future_elapsed_ns(const tutti_future *future);

/* Composition. All inputs must belong to one world, and `group` may be any group of that world. The
 * caller keeps its references to the inputs. A composed future fails with the status and message of
 * the input that failed. Aborting it aborts the inputs that it still waits for. */

/* Calls `next` as a callback when `first` has succeeded. The returned future completes like the
 * future that `next` returns, and takes over the reference to it. If `next` returns NULL, it
 * succeeds. If `first` fails, `next` is not called. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_then(tutti_future *first, tutti_future *(*next)(tutti_future *first, void *arg), void *arg);

/* Returns a future that is done when all inputs are done, so that all of their buffers are free. If
 * several inputs fail, it reports the one with the lowest index. `n` is at most 2^24, and with no
 * inputs the future succeeds at once. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_all(tutti_group *group, tutti_future *const *futures,
						  size_t n);

/* Returns a future that completes like the first input to be done, whose index tutti_future_source
 * returns. The other inputs continue. `n` is from 1 to 2^24. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_any(tutti_group *group, tutti_future *const *futures,
						  size_t n);

/* Returns a future that succeeds after `ms`, which is 0 or more, or TUTTI_FOREVER. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_timer(tutti_group *group, int64_t ms);

/* Returns a future that stays pending until you call tutti_complete or tutti_abort on it. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_promise(tutti_group *group);

/* Completes a promise with any status except TUTTI_PENDING. `message` is the error message of a
 * failure, and may be NULL. It returns TUTTI_INVALID if the future is not a promise or is already
 * done. */
TUTTI_API tutti_status tutti_complete(tutti_future *promise, tutti_status status,
				      const char *message);

#endif
