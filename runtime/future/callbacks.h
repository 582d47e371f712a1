/* Runs the application's callbacks, one at a time and with the lock released. */
#ifndef RUNTIME_FUTURE_CALLBACKS_H
#define RUNTIME_FUTURE_CALLBACKS_H

#include "runtime/runtime.h"

/* Runs due callbacks, at least one, until the deadline, and returns how many. With NEVER it runs a
 * bounded number. It runs none if another thread is running callbacks already. */
int callbacks_run_until(tutti_runtime *runtime, int64_t deadline);

static inline int callbacks_run(tutti_runtime *runtime)
{
	return callbacks_run_until(runtime, NEVER);
}

/* A callback's task calls these before and after the application's code. They unlock and lock. */
void callback_enter(tutti_runtime *runtime);
void callback_leave(tutti_runtime *runtime);

/* Whether this thread is inside a callback, of any runtime. */
bool callbacks_inside(void);

#endif
