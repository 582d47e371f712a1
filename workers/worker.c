/* What a worker's requests act on: its buffers, and the user's functions with their tutti_call_*
 * API. It also has the wait that watches the master. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <inttypes.h>
#include <string.h>

struct worker_buffer {
	struct table_entry entry; /* by handle */
	size_t bytes;
	_Alignas(max_align_t) char memory[];
};

void *tutti_call_buffer(tutti_call *call, tutti_handle buffer, size_t *bytes)
{
	struct worker_buffer *found =
		call ? (void *)table_find(&((struct worker *)call)->buffers, buffer, 0) : NULL;

	if (bytes)
		*bytes = found ? found->bytes : 0;
	return found ? found->memory : NULL;
}

char *buffer_range(struct worker *worker, tutti_handle handle, const char *name, size_t offset,
		   size_t bytes)
{
	size_t size;
	char *memory = tutti_call_buffer((tutti_call *)worker, handle, &size);

	if (memory && offset <= size && bytes <= size - offset)
		return memory + offset;
	if (memory)
		error_set(&worker->error, TUTTI_INVALID,
			  "%s has %zu bytes, too few for %zu at offset %zu", name, size, bytes,
			  offset);
	else
		error_set(&worker->error, TUTTI_INVALID,
			  "%s is %#" PRIx64 ", which was freed or never created", name, handle);
	return NULL;
}

static void buffer_create(struct worker *worker, tutti_handle handle, size_t bytes)
{
	struct worker_buffer *buffer =
		bytes <= BUFFER_MAX ? memory_zalloc(1, sizeof(*buffer) + bytes) : NULL;

	if (!buffer) {
		error_set(&worker->error, TUTTI_NO_MEMORY, "no memory for a buffer of %zu bytes",
			  bytes);
		return;
	}
	buffer->bytes = bytes;
	table_add(&worker->buffers, &buffer->entry, handle, 0);
}

static void remove_buffer(struct table_entry *entry, void *buffers)
{
	table_remove(buffers, entry);
	memory_free(entry);
}

void buffer_free_all(struct worker *worker)
{
	table_visit(&worker->buffers, remove_buffer, &worker->buffers);
	table_free(&worker->buffers);
}

/* The receive that watches the master is pending only in here, so a user's function sees no
 * operations but its own. */
bool worker_await(struct worker *worker, tutti_future *work, struct error *error)
{
	tutti_future *watch =
		tutti_recv(worker->control, NULL, 0, TUTTI_U8, worker->master, TAG_HANG_UP, NULL);
	tutti_future *either = tutti_any(worker->control, (tutti_future *[]){work, watch}, 2);
	tutti_status status = tutti_wait(either, TUTTI_FOREVER);

	if (status != TUTTI_OK && tutti_test(work) == TUTTI_PENDING)
		error_set(&worker->fatal, status, "%s", tutti_last_error());
	tutti_abort(work);
	tutti_abort(watch);
	tutti_release(either);
	tutti_wait(work, TUTTI_FOREVER);
	if (tutti_await(watch) == TUTTI_OK) {
		worker->hung_up = true;
		error_set(&worker->fatal, TUTTI_ABORTED, "the master gave up on this worker");
	}
	status = tutti_await(work);
	if (status != TUTTI_OK && is_serving(worker))
		error_set(error, status, "%s", tutti_last_error());
	return status == TUTTI_OK && is_serving(worker);
}

static const tutti_function *find(const tutti_function *functions, size_t n, const char *name)
{
	for (size_t i = 0; i < n; i++)
		if (strcmp(functions[i].name, name) == 0)
			return &functions[i];
	return NULL;
}

tutti_status functions_check(const tutti_function *functions, size_t n, struct error *error)
{
	if (!functions && n > 0)
		return error_set(error, TUTTI_INVALID, "functions is NULL, but n is %zu", n);
	for (size_t i = 0; i < n; i++) {
		const char *name = functions[i].name;

		if (!name || !*name || strnlen(name, TUTTI_NAME_MAX + 1) > TUTTI_NAME_MAX)
			return error_set(error, TUTTI_INVALID,
					 "functions[%zu].name must have 1 to %d bytes", i,
					 TUTTI_NAME_MAX);
		if (!functions[i].run)
			return error_set(error, TUTTI_INVALID, "functions[%zu].run is NULL", i);
		if (find(functions, i, name))
			return error_set(error, TUTTI_INVALID, "functions[%zu].name repeats '%s'",
					 i, name);
	}
	return TUTTI_OK;
}

static void refuse_unknown(struct worker *worker)
{
	error_set(&worker->error, TUTTI_INVALID, "function is none of the %zu that it has",
		  worker->function_count);
	for (size_t i = 0; i < worker->function_count; i++)
		error_append(&worker->error, "%s %s", i ? "," : ":", worker->functions[i].name);
}

static void call_run(struct worker *worker)
{
	const tutti_function *function =
		find(worker->functions, worker->function_count, worker->request.name);
	struct error *error = &worker->error;

	if (!function) {
		refuse_unknown(worker);
		return;
	}

	tutti_status status = function->run((tutti_call *)worker, worker->payload,
					    worker->request.payload, function->arg);
	if (!status_is_final(status))
		error_set(error, TUTTI_INVALID, "the function returned %d, which is no outcome",
			  (int)status);
	else if (status != TUTTI_OK && error->status == TUTTI_OK)
		error_set(error, status, "the function returned '%s'", tutti_status_name(status));
	else if (status != TUTTI_OK) /* on TUTTI_OK, an earlier tutti_call_* failure is kept */
		error->status = status;
}

void worker_run(struct worker *worker)
{
	const struct worker_request *request = &worker->request;

	switch (request->verb) {
	case VERB_CREATE:
		buffer_create(worker, request->buffer, request->size);
		break;
	case VERB_FREE:
		if (buffer_range(worker, request->buffer, "buffer", 0, 0))
			remove_buffer(table_find(&worker->buffers, request->buffer, 0),
				      &worker->buffers);
		break;
	case VERB_READ:
		worker->result = buffer_range(worker, request->buffer, "buffer", request->offset,
					      request->size);
		worker->result_bytes = request->size;
		break;
	case VERB_CALL:
		call_run(worker);
		break;
	default: /* a write is done once its payload has arrived, and a shutdown needs no work */
		break;
	}
}

tutti_status tutti_call_return(tutti_call *call, const void *result, size_t bytes)
{
	if (!call)
		return error_set(error_last(), TUTTI_INVALID, "call is NULL");

	struct worker *worker = (struct worker *)call;
	if (!result && bytes > 0)
		return error_set(&worker->error, TUTTI_INVALID, "result is NULL, but bytes is %zu",
				 bytes);
	if (bytes > worker->request.size)
		return error_set(&worker->error, TUTTI_INVALID,
				 "the result has %zu bytes, but capacity is %" PRIu64, bytes,
				 worker->request.size);

	void *copy = memory_alloc(bytes);
	if (!copy)
		return error_set(&worker->error, TUTTI_NO_MEMORY,
				 "no memory for a result of %zu bytes", bytes);
	if (bytes > 0)
		memcpy(copy, result, bytes);
	memory_free(worker->returned);
	worker->result = worker->returned = copy;
	worker->result_bytes = bytes;
	worker->error.status = TUTTI_OK;
	return TUTTI_OK;
}

tutti_status tutti_call_fail(tutti_call *call, tutti_status status, const char *message)
{
	if (!call)
		return error_set(error_last(), TUTTI_INVALID, "call is NULL");
	if (status == TUTTI_OK || !status_is_final(status))
		return error_set(&((struct worker *)call)->error, TUTTI_INVALID,
				 "tutti_call_fail: status is %d, which is no failure", (int)status);
	return error_set(&((struct worker *)call)->error, status, "%s",
			 message ? message : tutti_status_name(status));
}
