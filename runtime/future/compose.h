/* Compositions of futures, timers and promises. Each function here implements the public function
 * with the similar name. */
#ifndef RUNTIME_FUTURE_COMPOSE_H
#define RUNTIME_FUTURE_COMPOSE_H

#include "runtime/future/future.h"

/* tutti_any if `any` is true, and otherwise tutti_all. */
tutti_future *compose_join(tutti_runtime *runtime, tutti_future *const *inputs, size_t n, bool any);
tutti_future *compose_timer(tutti_runtime *runtime, int64_t ms);
tutti_future *compose_promise(tutti_runtime *runtime);

#endif
