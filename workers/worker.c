/* A worker's buffers, and its way to wait for a future while it watches the master. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <inttypes.h>

struct worker_buffer {
	struct table_entry entry; /* by handle */
	size_t bytes;
	_Alignas(max_align_t) char memory[];
};

void *tutti_call_buffer(tutti_call *call, tutti_handle buffer, size_t *bytes)
{
	struct worker_buffer *found =
		call ? (struct worker_buffer *)table_find(&call->worker->buffers, buffer, 0) : NULL;

	if (bytes)
		*bytes = found ? found->bytes : 0;
	return found ? found->memory : NULL;
}

char *buffer_range(struct worker *worker, tutti_handle handle, const char *name, size_t offset,
		   size_t bytes)
{
	size_t size;
	char *memory = tutti_call_buffer(&(tutti_call){worker}, handle, &size);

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

void buffer_create(struct worker *worker, tutti_handle handle, size_t bytes)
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

void buffer_free(struct worker *worker, tutti_handle handle)
{
	if (buffer_range(worker, handle, "buffer", 0, 0))
		remove_buffer(table_find(&worker->buffers, handle, 0), &worker->buffers);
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
