/* A worker's buffers, by handle. Handles mostly arrive in rising order, so a sorted array grows at
 * its end. A buffer that is freed leaves an empty entry, and those are removed many at a time. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <inttypes.h>
#include <string.h>

struct stored {
	tutti_handle handle;
	char *memory;
	size_t bytes;
};

/* The index at which `handle` is, or belongs. */
static size_t place_of(const struct store *store, tutti_handle handle)
{
	size_t low = 0, high = store->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (store->buffers[middle].handle < handle)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

char *store_find(const struct store *store, tutti_handle handle, size_t *bytes)
{
	size_t at = place_of(store, handle);
	bool found = at < store->count && store->buffers[at].handle == handle;

	*bytes = found ? store->buffers[at].bytes : 0;
	return found ? store->buffers[at].memory : NULL;
}

char *store_range(const struct store *store, tutti_handle handle, const char *name, size_t offset,
		  size_t bytes, struct error *error)
{
	size_t size;
	char *memory = store_find(store, handle, &size);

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

static bool make_room(struct store *store)
{
	if (store->count < store->capacity)
		return true;

	size_t capacity = 2 * store->capacity + 16;
	struct stored *buffers = memory_resize(store->buffers, capacity * sizeof(*buffers));
	if (!buffers)
		return false;
	store->buffers = buffers;
	store->capacity = capacity;
	return true;
}

void store_create(struct store *store, tutti_handle handle, size_t bytes, struct error *error)
{
	char *memory = bytes <= BUFFER_MAX && make_room(store) ? memory_zalloc(1, bytes) : NULL;

	if (!memory) {
		error_set(error, TUTTI_NO_MEMORY, "no memory for a buffer of %zu bytes", bytes);
		return;
	}

	size_t at = place_of(store, handle);
	struct stored *place = &store->buffers[at];
	memmove(place + 1, place, (store->count++ - at) * sizeof(*place));
	*place = (struct stored){handle, memory, bytes};
}

static void compact(struct store *store)
{
	size_t kept = 0;

	for (size_t i = 0; i < store->count; i++)
		if (store->buffers[i].memory)
			store->buffers[kept++] = store->buffers[i];
	store->count = kept;
	store->freed = 0;
}

void store_free(struct store *store, tutti_handle handle, struct error *error)
{
	if (!store_range(store, handle, "buffer", 0, 0, error))
		return;

	struct stored *place = &store->buffers[place_of(store, handle)];
	memory_free(place->memory);
	*place = (struct stored){.handle = handle};
	if (++store->freed > store->count / 2)
		compact(store);
}

void store_empty(struct store *store)
{
	for (size_t i = 0; i < store->count; i++)
		memory_free(store->buffers[i].memory);
	memory_free(store->buffers);
}
