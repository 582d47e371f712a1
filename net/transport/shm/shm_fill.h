/* Chooses how a link copies into its slots. Plain stores are fastest between cores that share a
 * cache. Between others, each line must first be taken from the reader's cache, and streaming
 * (non-temporal) stores are twice as fast. The system does not say which case applies, and under a
 * hypervisor it changes, so a link periodically fills half a slot each way and times both. */
#ifndef NET_TRANSPORT_SHM_SHM_FILL_H
#define NET_TRANSPORT_SHM_SHM_FILL_H

#include "runtime/base/span.h"
#include "runtime/loop/loop.h"

/* Zero it before use. */
struct filling {
	bool streams;
	uint8_t votes; /* the lead of the other method in recent trials */
	unsigned trials;
	unsigned slots; /* filled since the last trial */
	size_t longest; /* the longest recent payload; it decays */
};

void shm_fill(struct filling *filling, const struct loop *loop, char *slot, struct span payload);

#endif
