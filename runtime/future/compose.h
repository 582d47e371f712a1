/* Futures made of other futures, of time, or of the user's word. Each returns what the public
 * function of the like name does. */
#ifndef RUNTIME_FUTURE_COMPOSE_H
#define RUNTIME_FUTURE_COMPOSE_H

#include "runtime/future/future.h"

tutti_future *compose_all(tutti_runtime *runtime, tutti_future *const *inputs, size_t n);
tutti_future *compose_any(tutti_runtime *runtime, tutti_future *const *inputs, size_t n);
tutti_future *compose_timer(tutti_runtime *runtime, int64_t ms);
tutti_future *compose_promise(tutti_runtime *runtime);

#endif
