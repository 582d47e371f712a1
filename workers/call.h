/* Runs the user's functions on a worker. */
#ifndef WORKERS_CALL_H
#define WORKERS_CALL_H

#include "workers/worker.h"

tutti_status functions_check(const tutti_function *functions, size_t n, struct error *error);
/* Runs the function that the current request names. */
void call_run(struct worker *worker);

#endif
