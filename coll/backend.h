/* A backend runs the operations whose buffers are not in host memory. coll/ knows it only through
 * this table, which init stores in the world. An operation that the backend has claimed has a
 * non-NULL `op->device`. */
#ifndef COLL_BACKEND_H
#define COLL_BACKEND_H

#include "runtime/base/error.h"

#include <stdatomic.h>

struct chunk;
struct message;
struct op;
struct world;

struct backend {
	/* Points at a word that stays NULL for as long as the process can have no device memory. So
	 * a program without a driver pays one load for each operation. */
	const void *const volatile *_Atomic *driver_hint;
	/* Whether the process has a usable driver. It may wait for the dynamic linker, so it is
	 * called without the runtime's lock. */
	bool (*present)(void);
	/* True only if `memory` is certainly host memory. It may wait for the driver, so it is
	 * called without the lock too. */
	bool (*is_host_memory)(const void *memory);

	/* Examines the buffers of an operation whose arguments have been checked. It may claim the
	 * operation, wrap its script, and set *negotiates to start a backend negotiation. To refuse
	 * the operation, it sets the thread's last error and returns false. It releases the lock
	 * while it calls the driver. */
	bool (*claim)(struct op *op, bool local, void *stream, bool *negotiates);
	/* Called at the end of the user's call, for a claimed operation that is still pending. It
	 * may release the lock, and wait until the operation has been launched. */
	void (*posted)(struct op *op);

	/* Points the chunk's `in`, `out` and `locals` at host memory. If the data is not there yet,
	 * it returns false, and later calls staging_convert and schedules the chunk. */
	bool (*begin_chunk)(struct chunk *chunk);
	/* Returns true if the backend copies the chunk's result to every local buffer. */
	bool (*end_chunk)(struct chunk *chunk);
	/* Returns true if the backend has posted this message of a batch. The operation's first
	 * chunk then waits for the message. */
	bool (*post)(struct op *op, const struct message *message);

	/* Called when the operation has ended. It calls op_release, at once or when the device has
	 * stopped using the buffers. */
	void (*release)(struct op *op, tutti_status status, const char *message);
	bool (*is_releasing)(const struct op *op);

	/* Called when a group, or a world, whose `device` is set is being freed. */
	void (*forget)(tutti_group *group);
	void (*stop)(struct world *world);
};

static inline bool backend_is_present(const struct backend *backend)
{
	/* Pairs with the store that sets driver_hint. */
	return UNLIKELY(*atomic_load_explicit(backend->driver_hint, memory_order_acquire)) &&
	       backend->present();
}

#endif
