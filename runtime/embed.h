/* The application's event loop, when the runtime is embedded in it. */
#ifndef RUNTIME_EMBED_H
#define RUNTIME_EMBED_H

#include "runtime/runtime.h"

/* Whether another thread has attached an adapter, and so has the callbacks to itself. */
static inline bool host_is_elsewhere(const tutti_runtime *runtime)
{
	return runtime->host.state && !pthread_equal(runtime->host.thread, pthread_self());
}

/* Asks it for a dispatch, if there is a reason. */
void host_ring(tutti_runtime *runtime);

/* Makes it ready to sleep: it is alive if it has to be, and all further work will wake it. */
void host_update(tutti_runtime *runtime);

/* Stops the adapter, if any, so that callbacks may run on whichever thread finalizes. */
void embed_stop_adapter(tutti_runtime *runtime);

/* Leaves it for good, and closes the descriptor. */
void host_close(tutti_runtime *runtime);

#endif
