/* A backend serves the operations whose buffers are not in host memory. coll/ knows it only through
 * this table, which init puts in the world. An operation that it has claimed has `op->device`. */
#ifndef COLL_BACKEND_H
#define COLL_BACKEND_H

#include "runtime/base/error.h"

#include <stdatomic.h>

struct lane;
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
	/* True only if `memory` is certainly host memory. It needs no lock, and is quick. */
	bool (*is_host_memory)(const void *memory);

	/* Looks at the buffers of an operation that has been checked. It may claim the operation,
	 * wrap its script, and ask the other ranks to negotiate. False refuses it, with the
	 * thread's last error set. */
	bool (*claim)(struct op *op, bool local, void *stream, bool *negotiates);

	/* Points the lane's `in`, `out` and `locals` at host memory. If that is not ready it
	 * returns false, and later calls staging_convert and schedules the lane itself. */
	bool (*begin_window)(struct lane *lane);
	/* True if it delivers the window, to every local buffer. */
	bool (*end_window)(struct lane *lane);
	/* True if it has posted this message of a batch, which the first lane then waits for. */
	bool (*post)(struct op *op, const struct message *message);

	/* The operation has ended. Calls op_release, now or when the device has let go of the
	 * buffers. */
	void (*release)(struct op *op, tutti_status status, const char *message);
	bool (*is_releasing)(const struct op *op);

	/* For a group or a world that has `device`, as it is freed. */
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
