/* How a link fills its slots. Between cores that share a cache, plain stores are quickest. Between
 * others, each line has first to be taken back from the reader's cache, and going through memory is
 * twice as fast. No system tells which holds, and under a hypervisor it changes, so a link now and
 * then fills half a slot each way, and times both. */
#ifndef NET_TRANSPORT_SHM_SHM_FILL_H
#define NET_TRANSPORT_SHM_SHM_FILL_H

#include "runtime/base/span.h"
#include "runtime/loop/loop.h"

/* All zero at the start. */
struct filling {
	bool streams;
	uint8_t dissent; /* how far the trials lean to the other way */
	unsigned trials;
	unsigned slots; /* since the last of them */
	size_t longest; /* payload of late */
};

void shm_fill(struct filling *filling, const struct loop *loop, char *slot, struct span payload);

#endif
