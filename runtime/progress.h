/* Who drives the loop: a caller while it waits, and otherwise the progress thread, if any. */
#ifndef RUNTIME_PROGRESS_H
#define RUNTIME_PROGRESS_H

#include "runtime/runtime.h"

/* Starts the thread, which opens the loop. Called without the lock. */
tutti_status progress_start(tutti_runtime *runtime, tutti_loop kind, struct error *error);
/* Ends the thread, which closes the loop. */
void progress_stop(tutti_runtime *runtime);

/* Drives until the future is done and its callbacks have run, or until `deadline`. */
void progress_wait(tutti_runtime *runtime, tutti_future *future, int64_t deadline);

/* Drives a little, for tutti_test. It runs no callback. */
void progress_test(tutti_runtime *runtime, const tutti_future *future);

/* Drives for a bounded time, for dispatch. True if it stopped with work left. */
bool progress_burst(tutti_runtime *runtime);

/* Spins for a moment, for dispatch. True once a callback is due or nothing is pending. */
bool progress_linger(tutti_runtime *runtime);

/* Serves the rest of the loop once, for a caller whose own work keeps ending without it. */
void progress_glance(tutti_runtime *runtime);

#endif
