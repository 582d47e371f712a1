/* A worker's state. It belongs to the one thread that is in tutti_serve. */
#ifndef WORKERS_WORKER_H
#define WORKERS_WORKER_H

#include "runtime/base/list.h"
#include "workers/wire.h"

struct store {
	struct stored *buffers; /* sorted by handle */
	size_t count, capacity;
	size_t freed; /* entries that only keep their place */
};

struct worker {
	tutti_group *line;
	int master;
	const tutti_function *functions;
	size_t function_count;
	struct store store;
	struct list teams;
	uint64_t epoch; /* in which those were joined */

	/* The request in hand. */
	struct request request;
	void *payload;
	const void *result; /* `returned`, or part of a buffer */
	size_t result_bytes;
	void *returned;     /* a function's result */
	struct error error; /* fails this request */

	struct error fatal; /* ends tutti_serve */
	bool hung_up;
};

/* serve.c */

/* Awaits `work`, or aborts it and sets `fatal` once the master is gone. Its own failure goes to
 * `error`. True on success. */
bool worker_await(struct worker *worker, tutti_future *work, struct error *error);

/* store.c */

void store_create(struct store *store, tutti_handle handle, size_t bytes, struct error *error);
void store_free(struct store *store, tutti_handle handle, struct error *error);
/* The buffer's memory and size, or NULL. */
char *store_find(const struct store *store, tutti_handle handle, size_t *bytes);
/* A part of a buffer, or NULL with an error that calls it `name`. */
char *store_range(const struct store *store, tutti_handle handle, const char *name, size_t offset,
		  size_t bytes, struct error *error);
void store_empty(struct store *store);

/* call.c */

tutti_status functions_check(const tutti_function *functions, size_t n, struct error *error);
void call_run(struct worker *worker);

/* team.c */

void team_run(struct worker *worker);
void teams_release(struct worker *worker);

#endif
