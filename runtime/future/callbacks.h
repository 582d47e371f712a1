/* Running the user's callbacks: one at a time, and outside the lock. */
#ifndef RUNTIME_FUTURE_CALLBACKS_H
#define RUNTIME_FUTURE_CALLBACKS_H

#include "runtime/embed.h"

/* Runs a bounded number of due callbacks, unless another thread is at it, and returns how many. The
 * lock is given up meanwhile. */
int callbacks_run(tutti_runtime *runtime);

/* Whether there are some that no thread is running yet. */
static inline bool callbacks_wait(const tutti_runtime *runtime)
{
	return !list_empty(&runtime->due) && !runtime->calling;
}

/* Whether a wait on this thread has to leave them to a dispatch. */
static inline bool callbacks_confined(const tutti_runtime *runtime)
{
	return runtime->confined || host_is_elsewhere(runtime);
}

/* For a due listener's task, round its call of the user's code. */
void callback_enter(tutti_runtime *runtime);
void callback_leave(tutti_runtime *runtime);

/* Whether this thread is inside a callback, of any runtime. */
bool callbacks_inside(void);

#endif
