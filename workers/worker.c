/* A worker's buffers, and its way to wait for a future while it watches the master. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <inttypes.h>

struct worker_buffer {
	struct table_entry entry; /* by handle */
	size_t bytes;
	_Alignas(max_align_t) char memory[];
};

char *buffer_find(const struct table *buffers, tutti_handle handle, size_t *bytes)
{
	struct worker_buffer *buffer = (struct worker_buffer *)table_find(buffers, handle, 0);

	*bytes = buffer ? buffer->bytes : 0;
	return buffer ? buffer->memory : NULL;
}

char *buffer_range(const struct table *buffers, tutti_handle handle, const char *name,
		   size_t offset, size_t bytes, struct error *error)
{
	size_t size;
	char *memory = buffer_find(buffers, handle, &size);

	if (memory && offset <= size && bytes <= size - offset)
		return memory + offset;
	if (memory)
		error_set(error, TUTTI_INVALID, "%s has %zu bytes, too few for %zu at offset %zu",
			  name, size, bytes, offset);
	else
		error_set(error, TUTTI_INVALID,
			  "%s is %#" PRIx64 ", which was freed or never created", name, handle);
	return NULL;
}

void buffer_create(struct table *buffers, tutti_handle handle, size_t bytes, struct error *error)
{
	struct worker_buffer *buffer =
		bytes <= BUFFER_MAX ? memory_zalloc(1, sizeof(*buffer) + bytes) : NULL;

	if (!buffer) {
		error_set(error, TUTTI_NO_MEMORY, "no memory for a buffer of %zu bytes", bytes);
		return;
	}
	buffer->bytes = bytes;
	table_add(buffers, &buffer->entry, handle, 0);
}

static void remove_buffer(struct table_entry *entry, void *buffers)
{
	table_remove(buffers, entry);
	memory_free(entry);
}

void buffer_free(struct table *buffers, tutti_handle handle, struct error *error)
{
	if (buffer_range(buffers, handle, "buffer", 0, 0, error))
		remove_buffer(table_find(buffers, handle, 0), buffers);
}

void buffer_free_all(struct table *buffers)
{
	table_visit(buffers, remove_buffer, buffers);
	table_free(buffers);
}

/* Waits until `work` is done, and aborts it if the master is lost or hangs up. The receive that
 * watches the master is pending only in here, so a user's function sees no operations but its
 * own. */
static void wait_watching_master(struct worker *worker, tutti_future *work)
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
}

bool worker_await(struct worker *worker, tutti_future *work, struct error *error)
{
	wait_watching_master(worker, work);

	tutti_status status = tutti_await(work);
	if (status != TUTTI_OK && is_serving(worker))
		error_set(error, status, "%s", tutti_last_error());
	return status == TUTTI_OK && is_serving(worker);
}
