/* Chooses how a rank copies into its slots. Plain stores are fastest between cores that share a
 * cache. Between others, each line must first be taken from the reader's cache, and streaming
 * (non-temporal) stores are several times as fast. Under a hypervisor, the system does not say
 * which case applies, and the answer changes. So the rank keeps timing both.
 *
 * Plain stores are slow on lines that were last streamed, even between near cores. A fair trial
 * therefore needs memory that only ever sees one kind of store: the start of slot 0 is always
 * written with plain stores, and the start of slot 1 with streaming ones. */
#ifndef NET_TRANSPORT_SHM_SHM_FILL_H
#define NET_TRANSPORT_SHM_SHM_FILL_H

#include "runtime/base/span.h"
#include "runtime/loop/loop.h"

enum {
	TRIAL_SLOTS = 2,
	TRIAL_BYTES = 8192 /* between distant cores, the trials cost 2% to 8% */
};

/* All zero is the initial state. */
struct filling {
	unsigned votes; /* above 0 while the rank uses streaming stores */
	struct {
		int64_t took, bytes;
	} trials[TRIAL_SLOTS];
};

static inline bool shm_fill_is_trial(unsigned slot, size_t offset)
{
	return slot < TRIAL_SLOTS && offset < TRIAL_BYTES;
}

static inline bool shm_fill_streams(const struct filling *filling)
{
	return filling->votes > 0;
}

/* Copies the payload to `to`, which lies `offset` bytes into slot number `slot`. */
void shm_fill(struct filling *filling, const struct loop *loop, unsigned slot, size_t offset,
	      char *to, struct span payload);

#endif
