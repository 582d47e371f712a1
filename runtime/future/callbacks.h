/* Running the user's callbacks: one at a time, and outside the lock. */
#ifndef RUNTIME_FUTURE_CALLBACKS_H
#define RUNTIME_FUTURE_CALLBACKS_H

#include "runtime/runtime.h"

/* Runs a bounded number of due callbacks, unless another thread is at it, and returns how many. The
 * lock is given up meanwhile. */
int callbacks_run(tutti_runtime *runtime);

/* For a due listener's task, round its call of the user's code. */
void callback_enter(tutti_runtime *runtime);
void callback_leave(tutti_runtime *runtime);

/* Whether this thread is inside a callback, of any runtime. */
bool callbacks_inside(void);

#endif
