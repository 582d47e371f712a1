/* Futures: work that ends later.
 *
 * A call that returns a future never blocks and never returns NULL; bad arguments give a future
 * that has already failed with TUTTI_INVALID. The caller owns one reference, and gives it up with
 * tutti_release or tutti_await. No other function takes a reference from the caller.
 *
 * An operation's buffers belong to the library until its future is done. From then on nobody
 * touches them, whatever the outcome. After a failure the output is undefined. */
#ifndef TUTTI_FUTURE_H
#define TUTTI_FUTURE_H

#include <tutti/base.h>

/* The status, or TUTTI_PENDING. Never blocks, and polling it makes progress. */
TUTTI_API tutti_status tutti_test(tutti_future *future);

/* Waits up to `ms`, which may be TUTTI_FOREVER, for the future and for its callbacks, unless they
 * are confined. TUTTI_PENDING when the time ran out, and the work goes on. Inside a callback, a
 * wait that would block is TUTTI_INVALID. */
TUTTI_API tutti_status tutti_wait(tutti_future *future, int64_t ms);

/* Waits for ever, then releases. tutti_last_error has the message of a failure. */
TUTTI_API tutti_status tutti_await(tutti_future *future);

/* Ends a pending future with TUTTI_ABORTED, at once and without waiting for any peer. The other
 * ranks either finish the operation or fail it, and the group stays usable. With device memory it
 * stays pending until the copies and kernels that were already enqueued have ended. */
TUTTI_API void tutti_abort(tutti_future *future);

/* Gives up a reference. Pending work goes on. NULL is ignored. */
TUTTI_API void tutti_release(tutti_future *future);

/* Takes one more reference, and returns `future`. */
TUTTI_API tutti_future *tutti_retain(tutti_future *future);

/* Calls `callback` once, after the future is done, holding a reference of its own until then.
 * Callbacks run one at a time, under no lock of the library, on the progress thread or inside
 * dispatch, wait, await or finalize, and never inside this call. They may start, abort and release
 * work, and should be short, since other work may wait for one to return. If this fails, the
 * callback will not run. */
TUTTI_API tutti_status tutti_on_done(tutti_future *future,
				     void (*callback)(tutti_future *future, void *arg), void *arg);

/* What a future tells. Strings live as long as the future. */

/* Why it failed, or "" while it is pending and after success. */
TUTTI_API const char *tutti_future_error(const tutti_future *future);
/* The sender of a finished recv, or the index of the future that decided tutti_any; else -1. */
TUTTI_API int tutti_future_source(const tutti_future *future);
/* The elements that a finished recv got; else 0. */
TUTTI_API size_t tutti_future_count(const tutti_future *future);
TUTTI_API tutti_kind tutti_future_kind(const tutti_future *future);
/* options.name, or else the name of its kind. */
TUTTI_API const char *tutti_future_name(const tutti_future *future);
/* A collective's place in its group's call order, from 1; else 0. */
TUTTI_API uint64_t tutti_future_sequence(const tutti_future *future);
/* With options.timing, once done: when it started on CLOCK_MONOTONIC, and how long it took from
 * there, in nanoseconds. Otherwise -1, as for an operation that never started. */
TUTTI_API int64_t tutti_future_started_ns(const tutti_future *future);
TUTTI_API int64_t tutti_future_elapsed_ns(const tutti_future *future);

/* Composition. The inputs belong to one world, the caller keeps its references to them, and arrays
 * are copied. A failure passes up with its status and message. An abort passes down: aborting the
 * result aborts the inputs that it still waits for. */

/* Once `first` has succeeded, calls `next` as a callback. The result is that of the future which
 * `next` returns, whose reference it takes over; NULL means success. If `first` fails, `next` is
 * not called. */
TUTTI_API tutti_future *
tutti_then(tutti_future *first, tutti_future *(*next)(tutti_future *first, void *arg), void *arg);

/* Done when all inputs are, so that all their buffers are free. It fails as the failed input with
 * the lowest index did. With n = 0 it has succeeded. */
TUTTI_API tutti_future *tutti_all(tutti_group *group, tutti_future *const *futures, size_t n);

/* Done when the first input is, with its outcome; tutti_future_source gives its index. The others
 * go on. n = 0 is invalid. */
TUTTI_API tutti_future *tutti_any(tutti_group *group, tutti_future *const *futures, size_t n);

/* Succeeds after `ms`. */
TUTTI_API tutti_future *tutti_timer(tutti_group *group, int64_t ms);

/* Pending until tutti_complete or tutti_abort. */
TUTTI_API tutti_future *tutti_promise(tutti_group *group);

/* Ends a promise with any status but TUTTI_PENDING; a failure's `message` is copied, and may be
 * NULL. TUTTI_INVALID if it is no promise or is already done. */
TUTTI_API tutti_status tutti_complete(tutti_future *promise, tutti_status status,
				      const char *message);

#endif
