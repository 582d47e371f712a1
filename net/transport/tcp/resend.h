/* The bytes that a TCP link has accepted and the peer has not acknowledged. A position counts the
 * link's bytes from its start, and goes on counting across connections. */
#ifndef NET_TRANSPORT_TCP_RESEND_H
#define NET_TRANSPORT_TCP_RESEND_H

#include "runtime/base/list.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <stdint.h>
#include <sys/uio.h>

/* A list of extents. Each holds a copy of its bytes, or borrows them from the sender's buffer. */
struct resend_queue {
	struct pool *pool;
	struct list extents;
	struct list borrowed; /* those extents that borrow */
	uint64_t start, end;  /* the positions of the bytes that it holds */
};

void resend_init(struct resend_queue *queue, struct pool *pool);

static inline size_t resend_size(const struct resend_queue *queue)
{
	return queue->end - queue->start;
}

static inline bool resend_borrows(const struct resend_queue *queue)
{
	return !list_empty(&queue->borrowed);
}

/* These three return false if memory has run out. */

/* Copies the bytes to the end. */
bool resend_append(struct resend_queue *queue, struct span bytes);
/* Adds plain memory to the end without copying it. */
bool resend_borrow(struct resend_queue *queue, struct span bytes);
/* Replaces the first few kilobytes that are borrowed with a copy. There must be some. */
bool resend_copy_borrowed(struct resend_queue *queue);

/* The position before which nothing is borrowed. */
uint64_t resend_owned_end(const struct resend_queue *queue);

/* Points up to `most` parts at the bytes from `position` on, and returns their number. */
size_t resend_parts(const struct resend_queue *queue, uint64_t position, struct iovec *parts,
		    size_t most);

/* Frees the bytes before `position`, which lies between `start` and `end`. */
void resend_release(struct resend_queue *queue, uint64_t position);

#endif
