/* A worker's state. It belongs to the one thread that is in tutti_serve. */
#ifndef WORKERS_WORKER_H
#define WORKERS_WORKER_H

#include "runtime/base/list.h"
#include "runtime/base/table.h"
#include "workers/protocol.h"

/* A tutti_call pointer, which is opaque to the user, points at this struct. */
struct worker {
	tutti_group *control;
	int master;
	const tutti_function *functions;
	size_t function_count;
	struct table buffers;
	struct list teams;
	uint64_t epoch; /* the epoch in which `teams` were created */

	/* The current request. */
	struct worker_request request;
	void *payload;
	const void *result; /* `returned`, or part of a buffer */
	size_t result_bytes;
	void *returned;     /* a function's result */
	struct error error; /* fails this request */

	struct error fatal; /* ends tutti_serve */
	bool hung_up;
};

static inline bool is_serving(const struct worker *worker)
{
	return worker->fatal.status == TUTTI_OK;
}

/* Waits for `work` and releases it. Returns true on success, and puts its failure in `error`. If
 * the master is lost or hangs up first, it aborts `work` and sets `fatal`. */
bool worker_await(struct worker *worker, tutti_future *work, struct error *error);

/* Runs the current request, unless it is a collective. A failure goes in worker->error. */
void worker_run(struct worker *worker);
/* Returns a range of a buffer, or NULL with an error that refers to the buffer as `name`. */
char *buffer_range(struct worker *worker, tutti_handle handle, const char *name, size_t offset,
		   size_t bytes);
void buffer_free_all(struct worker *worker);
tutti_status functions_check(const tutti_function *functions, size_t n, struct error *error);

/* These two are in team.c. team_run runs the collective that the current request describes. */
void team_run(struct worker *worker);
void teams_release(struct worker *worker);

#endif
