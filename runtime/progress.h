/* Decides which thread drives the loop: whoever waits, drives. Handing work to another thread costs
 * more than a small operation, so a waiting caller runs the loop itself. Two small state machines
 * implement this. The first is runtime->owner:
 *
 *   +----------+ -----------7-----------> +----------+   1  A wait begins.
 *   |  NOBODY  | <----------8------------ | EMBEDDER |   2  The wait ends.
 *   +----------+                          +----------+   3  The wait has spun in vain; or it ends,
 *     |   |  ^                              ^  |  |  ^      and other callers sleep, or 4 happened.
 *     |   |  +--2--- +----------+ ----2-----+  |  |  |   4  A callback is added or becomes due.
 *     |   +-----1--> |  CALLER  | <---1--------+  |  |   5  Posted work outlasts the spin of a
 *     |              +----------+                 |  |      dispatch; or detach.
 *     |                 ^    |                    |  |   6  A dispatch finds that newly posted
 *     |                 1    3                    |  |      work has finished.
 *     |                 |    v                    |  |   7  Attach, or tutti_runtime_fd.
 *     +---------4--> +----------+ <---5-----------+  |   8  Detach, without a progress thread.
 *                    |  THREAD  | ----6--------------+
 *                    +----------+
 *
 * Without a progress thread, 3 to 6 do not exist. While one caller owns the loop, other callers
 * assist it by polling and copying (see loop/copy_batch.h), and sleep once that finds nothing to
 * do. The second machine is runtime->state. It describes the progress thread, or without one, the
 * caller that owns the loop:
 *
 *   +---------+ <--a-- +-----------------------+ --c--> +--------+
 *   | STANDBY |        | AWAKE: polls or spins |        | ASLEEP |
 *   +---------+ --b--> +-----------------------+ <--d-- +--------+
 *
 *   a  The thread is idle, and callers are active.    c  A spin has found nothing, and the thread
 *   b  Up to 8 ms have passed, or the thread has         or the caller owns the loop; or no caller
 *      become the owner.                                 has been active for a few milliseconds.
 *                                                     d  A descriptor, a timer or an API call.
 *
 * So the progress thread also drives work that callers have left behind, without being the owner.
 * Only that thread uses the kernel's poller if it exists; callers then poll just the sources.
 * A spin releases the lock to yield, to copy, to run callbacks, and when another thread wants it.
 */
#ifndef RUNTIME_PROGRESS_H
#define RUNTIME_PROGRESS_H

#include "runtime/runtime.h"

/* Drives until the future is done and its callbacks have run, or until `deadline`. */
void progress_wait(tutti_runtime *runtime, tutti_future *future, int64_t deadline);

/* Polls a few times for tutti_test, without becoming the owner or running callbacks. */
void progress_test(tutti_runtime *runtime, const tutti_future *future);

/* Polls once, unless it has done so recently. It keeps the rest of the loop running for a caller
 * whose operations all finish inside their posts. */
void progress_poll_idle(tutti_runtime *runtime);

/* Yields with the lock released and returns true, if the host is oversubscribed. */
bool progress_yield(tutti_runtime *runtime);

/* Drives for a bounded time on behalf of the embedder, and not past `deadline`. It runs no
 * callbacks. */
void progress_dispatch(tutti_runtime *runtime, int64_t deadline);

/* The body of the progress thread. It returns when the phase becomes RUNTIME_STOPPING. */
void progress_run_thread(tutti_runtime *runtime);

#endif
