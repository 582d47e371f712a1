/* Futures: work that ends later. A future is pending until it is done, and then keeps its status.
 * Only tutti_release and tutti_await take a reference from the caller. */
#ifndef TUTTI_FUTURE_H
#define TUTTI_FUTURE_H

#include <tutti/base.h>

/* Waiting. Each of these returns the future's status, and leaves the message of a failure in
 * tutti_last_error. */

/* The status, or TUTTI_PENDING. It never blocks and runs no callback, and polling it makes
 * progress. */
TUTTI_API tutti_status tutti_test(tutti_future *future);

/* Waits up to `ms`, which is 0 or more or TUTTI_FOREVER, for the future and for its callbacks,
 * unless they are confined. TUTTI_PENDING when the time ran out, and the work goes on. Inside a
 * callback, a wait that would block is TUTTI_INVALID. */
TUTTI_API tutti_status tutti_wait(tutti_future *future, int64_t ms);

/* tutti_wait for ever, and then tutti_release, whatever the status. Inside a callback, where it
 * cannot wait, it aborts a pending future and returns TUTTI_INVALID. The buffers are free either
 * way. */
TUTTI_API tutti_status tutti_await(tutti_future *future);

/* A future's life. */

/* Ends a pending future with TUTTI_ABORTED, at once and without waiting for any peer. The other
 * ranks either finish the operation or fail it, and the group stays usable. With device memory it
 * stays pending until the copies and kernels that were already enqueued have ended. A
 * composition likewise waits for a `next` of tutti_then that is running. A future that is done is
 * left as it is. */
TUTTI_API void tutti_abort(tutti_future *future);

/* Gives up a reference. Pending work goes on, and keeps its buffers. */
TUTTI_API void tutti_release(tutti_future *future);

/* Takes one more reference, and returns `future`, which may be NULL. */
TUTTI_API tutti_future *tutti_retain(tutti_future *future);

/* Calls `callback` once, after the future is done, holding a reference of its own until then.
 * Callbacks run one at a time, under no lock of the library, on the progress thread or inside
 * dispatch, wait, await or finalize, and never inside this call. They may start, abort and release
 * work, and should be short, since other work may wait for one to return. If this call fails, the
 * callback will not run: TUTTI_INVALID once the world is finalized, and the future's own status if
 * it was refused before it had a world. */
TUTTI_API tutti_status tutti_on_done(tutti_future *future,
				     void (*callback)(tutti_future *future, void *arg), void *arg);

/* What a future tells. Text lives as long as the future. NULL is answered like a future of no
 * operation that has failed with TUTTI_INVALID. */

/* Why it failed, or "" while it is pending and after success. */
TUTTI_API const char *tutti_future_error(const tutti_future *future);

/* The sender of a recv that has succeeded, or the index of the future that decided tutti_any.
 * Otherwise -1. */
TUTTI_API int tutti_future_source(const tutti_future *future);

/* The elements that a recv has got, once it has succeeded. Otherwise 0. */
TUTTI_API size_t tutti_future_count(const tutti_future *future);

/* Which operation it is. The forms of a collective share its kind, but for the dynamic and sparse
 * ones, and tutti_group_join has that of tutti_group_create. */
TUTTI_API tutti_kind tutti_future_kind(const tutti_future *future);

/* `options.name`, or else a word for what it is, such as "allreduce" or "timer". */
TUTTI_API const char *tutti_future_name(const tutti_future *future);

/* A collective's place in its group's call order, from 1. Otherwise 0. */
TUTTI_API uint64_t tutti_future_sequence(const tutti_future *future);

/* When an operation with `options.timing` started, in nanoseconds on CLOCK_MONOTONIC. -1 without
 * that option, while it is pending, and if it never started. */
TUTTI_API int64_t tutti_future_started_ns(const tutti_future *future);

/* The nanoseconds from tutti_future_started_ns to the operation's end, or -1 where that is. */
TUTTI_API int64_t tutti_future_elapsed_ns(const tutti_future *future);

/* Composition. The inputs belong to one world, and the caller keeps its references to them. A
 * failure passes up with its status and message. An abort passes down: aborting the result aborts
 * the inputs that it still waits for. `group` is any group of the world. */

/* Once `first` has succeeded, calls `next` as a callback. The result is that of the future which
 * `next` returns, whose reference it takes over; NULL means success. If `first` fails, `next` is
 * not called. */
TUTTI_API tutti_future *
tutti_then(tutti_future *first, tutti_future *(*next)(tutti_future *first, void *arg), void *arg);

/* Done when all of up to 2^24 inputs are, so that all their buffers are free. It fails as the
 * failed input with the lowest index did. Without inputs it has succeeded. */
TUTTI_API tutti_future *tutti_all(tutti_group *group, tutti_future *const *futures, size_t n);

/* Done when the first of 1 to 2^24 inputs is, with its outcome; tutti_future_source gives its
 * index. The others go on. */
TUTTI_API tutti_future *tutti_any(tutti_group *group, tutti_future *const *futures, size_t n);

/* Succeeds after `ms`, which is 0 or more, or TUTTI_FOREVER. */
TUTTI_API tutti_future *tutti_timer(tutti_group *group, int64_t ms);

/* Pending until tutti_complete or tutti_abort. */
TUTTI_API tutti_future *tutti_promise(tutti_group *group);

/* Ends a promise with any status but TUTTI_PENDING. `message` is that of a failure, and may be
 * NULL. TUTTI_INVALID if the future is no promise, or is done already. */
TUTTI_API tutti_status tutti_complete(tutti_future *promise, tutti_status status,
				      const char *message);

#endif
