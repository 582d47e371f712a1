/* Caches pinned memory until tutti_pinned_trim, because pinning is slow and unpinning waits for the
 * device. */
#include "gpu/cuda/pinned.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <stdatomic.h>

#define PINNED_STEP_BYTES (4 * KIB)

#define PINNED_BYTES_MAX ((size_t)1 << 47)

enum {
	BINS = 48
};

static struct {
	pthread_mutex_t lock;
	bool started;
	struct list free[BINS]; /* by log2 of the size; most recently returned last */
	struct table lent;      /* blocks from tutti_pinned_alloc */
	size_t bytes;

	pthread_mutex_t freeing; /* held during cuMemFreeHost, so the loop must never block on it */
	size_t locks;            /* tutti_pinned_lock's count, guarded by `freeing` */
	atomic_size_t holds;     /* pinned_hold's count */
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .freeing = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
	pthread_mutex_lock(&cache.lock);
	if (cache.started)
		return;
	for (int i = 0; i < BINS; i++)
		list_init(&cache.free[i]);
	table_init(&cache.lent);
	cache.started = true;
}

static void unlock(void)
{
	pthread_mutex_unlock(&cache.lock);
}

static int bin_of(size_t bytes)
{
	return 63 - __builtin_clzl(bytes);
}

/* Rounds up to one of four sizes between two powers of two, so that blocks can be reused. */
static size_t rounded(size_t bytes)
{
	size_t step = MAX((size_t)1 << bin_of(bytes | 4) >> 2, PINNED_STEP_BYTES);

	return (MAX(bytes, 1) + step - 1) / step * step;
}

static bool is_idle(struct pinned *block)
{
	struct error ignored;

	if (block->event.handle && event_query(block->event, &ignored) == TUTTI_PENDING)
		return false;
	event_release(&block->event);
	return true;
}

/* Takes from `bin` a block of exactly `bytes` that no stream uses. If `bytes` is 0, any size will
 * do. */
static struct pinned *take_cached(int bin, size_t bytes)
{
	struct list *head = &cache.free[bin];
	struct pinned *found = NULL;

	lock();
	for (struct list *at = head->prev; !found && at != head; at = at->prev) {
		struct pinned *block = OWNER(at, struct pinned, link);

		if ((!bytes || block->bytes == bytes) && is_idle(block))
			found = block;
	}
	if (found)
		list_remove(&found->link);
	unlock();
	return found;
}

struct pinned *pinned_take(struct device *device, size_t bytes, struct error *error)
{
	struct pinned *block = take_cached(bin_of(rounded(bytes)), rounded(bytes));
	void *memory;

	if (block)
		return block;
	if (!(block = memory_alloc(sizeof(*block)))) {
		error_system(error, ENOMEM, "cannot pin memory");
		return NULL;
	}
	if (!CUDA_ON(device, error, cuMemHostAlloc, &memory, rounded(bytes),
		     CU_MEMHOSTALLOC_PORTABLE)) {
		memory_free(block);
		return NULL;
	}
	*block = (struct pinned){.memory = memory, .bytes = rounded(bytes), .maker = device};
	lock();
	cache.bytes += block->bytes;
	unlock();
	return block;
}

void pinned_return(struct pinned *block)
{
	lock();
	list_append(&cache.free[bin_of(block->bytes)], &block->link);
	unlock();
}

void pinned_hold(bool held)
{
	cache.holds += held ? 1 : -1;
}

bool pinned_is_freeing(void)
{
	if (pthread_mutex_trylock(&cache.freeing))
		return true;
	pthread_mutex_unlock(&cache.freeing);
	return false;
}

/* Frees one idle block of `bin`. Returns TUTTI_PENDING if there is none, or if frees are held
 * off. */
static tutti_status free_one(int bin, struct error *error)
{
	pthread_mutex_lock(&cache.freeing);

	struct pinned *block = cache.holds || cache.locks ? NULL : take_cached(bin, 0);
	bool freed = block && CUDA_ON(block->maker, error, cuMemFreeHost, block->memory);
	pthread_mutex_unlock(&cache.freeing);
	if (!block)
		return TUTTI_PENDING;
	if (!freed) {
		pinned_return(block);
		return error->status;
	}
	lock();
	cache.bytes -= block->bytes;
	unlock();
	memory_free(block);
	return TUTTI_OK;
}

tutti_status tutti_pinned_trim(void)
{
	tutti_status status = devices_count(error_last()) ? TUTTI_PENDING : TUTTI_UNSUPPORTED;

	for (int bin = 0; bin < BINS && status == TUTTI_PENDING; bin++)
		while ((status = free_one(bin, error_last())) == TUTTI_OK)
			continue;
	return status == TUTTI_PENDING ? TUTTI_OK : status;
}

tutti_status tutti_pinned_alloc(size_t bytes, void **memory)
{
	struct error *error = error_last();
	struct device *device = device_find(TUTTI_CURRENT_DEVICE, error);

	if (memory)
		*memory = NULL;
	if (!device)
		return error->status;
	if (!memory)
		return error_set(error, TUTTI_INVALID, "tutti_pinned_alloc: memory is NULL");
	if (bytes > PINNED_BYTES_MAX)
		return error_set(error, TUTTI_INVALID, "bytes is %zu; the limit is 2^47", bytes);

	struct pinned *block = pinned_take(device, bytes, error);
	if (!block && error->status == TUTTI_NO_MEMORY && tutti_pinned_trim() == TUTTI_OK)
		block = pinned_take(device, bytes, error);
	if (!block)
		return error->status;
	lock();
	table_add(&cache.lent, &block->entry, (uintptr_t)block->memory, 0);
	unlock();
	*memory = block->memory;
	return TUTTI_OK;
}

tutti_status tutti_pinned_free(void *memory, void *handle)
{
	struct error *error = error_last();
	struct stream stream;
	struct event event;

	if (!stream_resolve(&stream, handle, NULL, error))
		return error->status;
	if (!memory)
		return TUTTI_OK;
	if (!event_record_user(&event, stream, error))
		return error->status;
	lock();

	struct pinned *block = (struct pinned *)table_find(&cache.lent, (uintptr_t)memory, 0);
	if (block)
		table_remove(&cache.lent, &block->entry);
	unlock();
	if (!block) {
		event_release(&event);
		return error_set(error, TUTTI_INVALID,
				 "%p is not from tutti_pinned_alloc, or has been freed", memory);
	}
	block->event = event;
	pinned_return(block);
	return TUTTI_OK;
}

size_t tutti_pinned_bytes(void)
{
	lock();

	size_t bytes = cache.bytes;
	unlock();
	return bytes;
}

static tutti_status set_locked(bool locked)
{
	if (!devices_count(error_last()))
		return TUTTI_UNSUPPORTED;
	pthread_mutex_lock(&cache.freeing);

	bool sound = locked || cache.locks;
	if (sound)
		cache.locks += locked ? 1 : -1;
	pthread_mutex_unlock(&cache.freeing);
	return sound ? TUTTI_OK
		     : error_set(error_last(), TUTTI_INVALID, "pinned memory is not locked");
}

tutti_status tutti_pinned_lock(void)
{
	return set_locked(true);
}

tutti_status tutti_pinned_unlock(void)
{
	return set_locked(false);
}
