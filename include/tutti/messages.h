/* Messages between two ranks of a group. Sends and receives match by peer and tag, in the order of
 * the calls. Buffers follow the same rules as in collectives. */
#ifndef TUTTI_MESSAGES_H
#define TUTTI_MESSAGES_H

#include <tutti/base.h>

/* Sends `count` elements to `peer`, which may be this rank. The future is done when the buffer can
 * be reused. For a large message, that is only after the matching receive has been posted. A small
 * message may be done earlier. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_send(tutti_group *group, const void *buffer,
						   size_t count, tutti_type type, int peer,
						   uint64_t tag, const tutti_options *options);

/* Pass this as the peer of a receive to accept a message from any rank. The value is far from all
 * valid ranks, so that a miscalculated rank such as -1 is refused. */
#define TUTTI_ANY_SOURCE (-100000)

/* Pass this as the peer of a send or a receive that should do nothing, as at the edge of a grid.
 * The call succeeds without using its buffer, which may be NULL. After such a receive,
 * tutti_future_count returns 0 and tutti_future_source returns this value. */
#define TUTTI_NULL_PEER (-200000)

/* Receives up to `count` elements from `peer`, which may be TUTTI_ANY_SOURCE but not TUTTI_NO_RANK.
 * tutti_future_count and tutti_future_source then give the length and the sender. By default a
 * receive has no timeout. If it is aborted or times out, the next receive gets its message. A
 * receive from any source keeps waiting when a rank is lost.
 *
 * A receive fails with TUTTI_INVALID if the message is too large, and with TUTTI_MISMATCH if it has
 * another type. The buffer is then not written and the message is discarded, so later messages
 * still match the right receives. The send fails too, unless it has already finished. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_recv(tutti_group *group, void *buffer, size_t count,
						   tutti_type type, int peer, uint64_t tag,
						   const tutti_options *options);

/* The places of a strided buffer's elements, such as a column of a matrix or a face of a grid.
 * Element (i, j, ...) is at `buffer[i * strides[0] + j * strides[1] + ...]`. In a message the last
 * index varies fastest. Each stride must pass all elements of the dimensions with smaller strides,
 * which holds for any slice or transposition of an array. */
typedef struct tutti_layout {
	size_t dims; /* 1 to TUTTI_DIMS_MAX */
	size_t shape[TUTTI_DIMS_MAX];
	size_t strides[TUTTI_DIMS_MAX]; /* in elements */
} tutti_layout;

/* Like tutti_send, for the elements that `layout` selects. The message is an ordinary one, so its
 * receive may have another layout or none. The buffer must lie within one allocation. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_send_strided(tutti_group *group, const void *buffer,
							   const tutti_layout *layout,
							   tutti_type type, int peer, uint64_t tag,
							   const tutti_options *options);

/* Like tutti_recv, into the elements that `layout` selects. The memory between them is neither read
 * nor written, so the program and other operations may use it meanwhile. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_recv_strided(tutti_group *group, void *buffer,
							   const tutti_layout *layout,
							   tutti_type type, int peer, uint64_t tag,
							   const tutti_options *options);

/* Like tutti_recv, for a message of any length. The future owns the message, which is in host
 * memory and is freed with the future's last reference. So wait with tutti_wait and not with
 * tutti_await. If there is no memory for the message, it is discarded. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_recv_dynamic(tutti_group *group, tutti_type type,
							   int peer, uint64_t tag,
							   const tutti_options *options);

/* Returns the elements that a successful tutti_recv_dynamic got from a rank, and otherwise NULL. */
TUTTI_API const void *tutti_future_message(const tutti_future *future);

/* One entry of a batch, with the arguments of tutti_send or tutti_recv. */
typedef struct tutti_message {
	tutti_kind kind; /* TUTTI_KIND_SEND or TUTTI_KIND_RECV */
	void *buffer;
	size_t count;
	tutti_type type;
	int peer;
	uint64_t tag;
} tutti_message;

/* Posts up to 2^24 sends and receives at once, so that their order cannot cause a deadlock, and
 * completes when all of them have. They also match plain tutti_send and tutti_recv calls. The first
 * failure aborts the rest of the batch, and later receives get the messages that it had already
 * received. If an entry is bad, or a receive's buffer overlaps another buffer, nothing is posted
 * and the status is TUTTI_INVALID. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_batch(tutti_group *group,
						    const tutti_message *messages, size_t n,
						    const tutti_options *options);

#endif
