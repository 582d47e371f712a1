/* Caches pinned memory until tutti_pinned_trim, because pinning is slow and unpinning waits for the
 * device. */
#include "gpu/cuda/pinned.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <errno.h>
#include <stdatomic.h>

#define PINNED_STEP_BYTES (4 * KIB)

#define PINNED_BYTES_MAX ((size_t)1 << 47)

enum {
	BINS = 48
};

static struct {
	pthread_mutex_t lock;
	struct pinned *free[BINS]; /* by log2 of the size; most recently returned first */
	struct table in_use;       /* blocks from tutti_pinned_alloc */
	atomic_size_t bytes;
	atomic_size_t staging_bytes; /* that staging has pinned or reserved */

	pthread_mutex_t freeing; /* held during cuMemFreeHost, so the loop must never block on it */
	size_t locks;            /* tutti_pinned_lock's count, guarded by `freeing` */
	atomic_size_t holds;     /* pinned_hold's count */
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .freeing = PTHREAD_MUTEX_INITIALIZER};

/* Takes the cache's lock, and returns the table of blocks that users hold. */
static struct table *lock_in_use(void)
{
	pthread_mutex_lock(&cache.lock);
	if (!cache.in_use.buckets)
		table_init(&cache.in_use);
	return &cache.in_use;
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

	if (block->event && event_query(block->event, &ignored) == TUTTI_PENDING)
		return false;
	event_release(&block->event);
	return true;
}

/* Takes from `bin` a block of `least` to `most` bytes. With `settled`, only one that has no event
 * will do. */
static struct pinned *take_cached(int bin, size_t least, size_t most, bool settled)
{
	struct pinned **at = &cache.free[bin], *found;

	pthread_mutex_lock(&cache.lock);
	while ((found = *at) &&
	       (found->bytes < least || found->bytes > most || (settled && found->event)))
		at = &found->next;
	if (found)
		*at = found->next;
	pthread_mutex_unlock(&cache.lock);
	return found;
}

/* Takes from `bin` a block of exactly `bytes` that no stream uses. If `bytes` is 0, any size will
 * do. The events are queried without the cache's lock, which the loop takes too. */
static struct pinned *take_idle(int bin, size_t bytes)
{
	struct pinned *busy = NULL, *found;

	while ((found = take_cached(bin, bytes, bytes ? bytes : SIZE_MAX, false)) &&
	       !is_idle(found)) {
		found->next = busy;
		busy = found;
	}
	for (struct pinned *next; busy; busy = next) {
		next = busy->next;
		pinned_return(busy);
	}
	return found;
}

static struct pinned *pin(struct device *device, size_t bytes, struct error *error)
{
	struct pinned *block = memory_alloc(sizeof(*block));
	void *memory;

	if (!block) {
		error_system(error, ENOMEM, "cannot pin memory");
		return NULL;
	}
	if (!CUDA_ON(device, error, cuMemHostAlloc, &memory, rounded(bytes),
		     CU_MEMHOSTALLOC_PORTABLE)) {
		memory_free(block);
		return NULL;
	}
	*block = (struct pinned){.memory = memory, .bytes = rounded(bytes), .device = device};
	cache.bytes += block->bytes;
	return block;
}

struct pinned *pinned_take(size_t bytes)
{
	struct pinned *block = NULL;

	for (int bin = bin_of(rounded(bytes)); bin < BINS && !block; bin++)
		block = take_cached(bin, bytes, SIZE_MAX, true);
	return block;
}

bool pinned_reserve(size_t count, size_t bytes, size_t limit)
{
	size_t wanted = count * rounded(bytes), used = cache.staging_bytes;

	while (used + wanted <= limit)
		if (atomic_compare_exchange_weak(&cache.staging_bytes, &used, used + wanted))
			return true;
	return false;
}

void pinned_grow(struct device *device, size_t bytes)
{
	struct error ignored;
	struct pinned *block = device ? pin(device, bytes, &ignored) : NULL;

	if (!block) {
		cache.staging_bytes -= rounded(bytes);
		return;
	}
	block->for_staging = true;
	pinned_return(block);
}

void pinned_return(struct pinned *block)
{
	pthread_mutex_lock(&cache.lock);
	block->next = cache.free[bin_of(block->bytes)];
	cache.free[bin_of(block->bytes)] = block;
	pthread_mutex_unlock(&cache.lock);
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

/* The lock is released after each block, so that a hold can begin in between. */
tutti_status tutti_pinned_trim(void)
{
	if (!devices_count(error_last()))
		return TUTTI_UNSUPPORTED;
	for (int bin = 0; bin < BINS;) {
		pthread_mutex_lock(&cache.freeing);

		struct pinned *block = cache.holds || cache.locks ? NULL : take_idle(bin, 0);
		bool freed =
			block && CUDA_ON(block->device, error_last(), cuMemFreeHost, block->memory);
		pthread_mutex_unlock(&cache.freeing);
		if (freed) {
			cache.bytes -= block->bytes;
			cache.staging_bytes -= block->for_staging ? block->bytes : 0;
			memory_free(block);
		} else if (block) {
			pinned_return(block);
			return error_last()->status;
		} else {
			bin++;
		}
	}
	return TUTTI_OK;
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

	struct pinned *block = take_idle(bin_of(rounded(bytes)), rounded(bytes));
	if (!block && !(block = pin(device, bytes, error)) && error->status == TUTTI_NO_MEMORY &&
	    tutti_pinned_trim() == TUTTI_OK)
		block = pin(device, bytes, error);
	if (!block)
		return error->status;
	table_add(lock_in_use(), &block->entry, (uintptr_t)block->memory, 0);
	pthread_mutex_unlock(&cache.lock);
	*memory = block->memory;
	return TUTTI_OK;
}

tutti_status tutti_pinned_free(void *memory, void *handle)
{
	struct error *error = error_last();

	if (!memory)
		return status_of(stream_resolve(&(struct stream){0}, handle, NULL, error));

	struct event *event = event_record_user(handle, NULL, error);
	if (!event)
		return error->status;

	struct pinned *block = (struct pinned *)table_find(lock_in_use(), (uintptr_t)memory, 0);
	if (block)
		table_remove(&cache.in_use, &block->entry);
	pthread_mutex_unlock(&cache.lock);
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
	return cache.bytes;
}

static tutti_status set_locked(bool locked)
{
	if (!devices_count(error_last()))
		return TUTTI_UNSUPPORTED;
	pthread_mutex_lock(&cache.freeing);

	bool valid = locked || cache.locks;
	if (valid)
		cache.locks += locked ? 1 : -1;
	pthread_mutex_unlock(&cache.freeing);
	return valid ? TUTTI_OK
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
