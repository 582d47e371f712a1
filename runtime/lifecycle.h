/* Opens and closes a runtime, together with its loop and its progress thread. */
#ifndef RUNTIME_LIFECYCLE_H
#define RUNTIME_LIFECYCLE_H

#include "runtime/runtime.h"

/* Returns an unlocked runtime in RUNTIME_BOOTSTRAPPING, or NULL. Called without the lock. */
tutti_runtime *runtime_open(tutti_loop kind, bool threaded, struct error *error);

/* Stops the progress thread, closes the loop and releases the lock. No future may be pending. */
void runtime_close(tutti_runtime *runtime);

#endif
