/* What a back end for device memory provides; gpu/ is the one there is. It takes part only in the
 * operations that it has claimed, and those have `op->device`. */
#ifndef COLL_BACKEND_H
#define COLL_BACKEND_H

#include "coll/op.h"

/* Points at a word that stays NULL for as long as no library is loaded after backend_watch. */
extern const void *const volatile *_Atomic backend_tripwire;

/* Sets the tripwire. It waits for any dlopen that is under way, so only calls that block use it. */
void backend_watch(void);

/* Whether a driver is among the process's libraries. It does not wait for a dlopen. */
bool backend_listed(void);

/* All that an operation costs a program without a driver. */
static inline bool backend_suspected(void)
{
	/* Pairs with the store in backend_watch. */
	return UNLIKELY(*atomic_load_explicit(&backend_tripwire, memory_order_acquire)) &&
	       backend_listed();
}

/* Once it is suspected: whether the driver can be used. The first call looks up its functions and
 * may wait for the dynamic linker, so it is called without the lock. */
bool backend_present(void);
/* What the last look has found. */
bool backend_loaded(void);

/* Looks at the buffers of an operation that has been described. It may claim it, wrap its script,
 * and ask for a ballot. False, with the thread's last error set, refuses it. */
bool backend_claim(struct op *op, bool local, void *stream, bool *ballot);

/* Points the lane's `in`, `out` and `locals` at host memory. If that is not ready it returns false,
 * and later calls staging_convert and schedules the lane itself. */
bool backend_begin_window(struct lane *lane);
/* True if it delivers the window, to every local buffer. */
bool backend_end_window(struct lane *lane);

/* True if it has posted this message of a batch, which the first lane then waits for. */
bool backend_post(struct op *op, const struct message *message);

/* The operation has ended. Calls op_release, now or when the device has let go of the buffers. */
void backend_detain(struct op *op, tutti_status status, const char *message);
bool backend_detains(const struct op *op);

/* For a group or a world that has `device`, as it is freed. */
void backend_forget(tutti_group *group);
void backend_stop(struct world *world);

#endif
