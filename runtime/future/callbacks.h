/* Runs the application's callbacks, one at a time and with the lock released. */
#ifndef RUNTIME_FUTURE_CALLBACKS_H
#define RUNTIME_FUTURE_CALLBACKS_H

#include "runtime/runtime.h"

/* Runs a bounded number of due callbacks, and returns how many. It runs none if another thread is
 * running callbacks already. */
int callbacks_run(tutti_runtime *runtime);

/* A callback's task calls these before and after the application's code. They unlock and lock. */
void callback_enter(tutti_runtime *runtime);
void callback_leave(tutti_runtime *runtime);

/* Whether this thread is inside a callback, of any runtime. */
bool callbacks_inside(void);

#endif
