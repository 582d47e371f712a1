/* Writes frames into this rank's segment, and wakes their readers. */
#include "net/transport/shm/shm.h"
#include "net/transport/shm/tuning.h"
#include "net/transport/tuning.h"

#include <errno.h>

/* The reader of a tagged message starts on one piece while the next is copied. Collectives have
 * chunks for that. */
#define PIECE_LEAST_BYTES (16 * KIB) /* 8 KiB is no faster, and 32 KiB is a tenth slower */
#define PIECES 16

/* Sends the wake-up byte. If the kernel has no memory for it, retries after a millisecond. */
COLD void shm_wake(struct timer *again)
{
	struct shm_link *self = OWNER(again, struct shm_link, wake_again);
	struct loop *loop = self->shm->net->loop;

	if (send(self->socket.fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 &&
	    (errno == ENOBUFS || errno == ENOMEM))
		timer_start(loop, again, loop_deadline(loop, 1), shm_wake);
}

/* One line stays free for the next stamp, and some for a final GOODBYE or LOST frame. */
static inline bool has_room(struct shm_link *self, size_t lines, const struct frame *frame)
{
	bool is_final = frame->type == FRAME_GOODBYE || frame->type == FRAME_LOST;
	uint64_t end =
		self->written + lines + 1 + (is_final ? 0 : cell_lines(IN_CELL, REASON_SIZE));

	if (end - self->acknowledged > RING_LINES)
		shm_reclaim(self, their_position(self));
	return end - self->acknowledged <= RING_LINES;
}

/* Fills in the next cell, apart from its stamp, and returns its position. */
static inline uint64_t write_cell(struct shm_link *self, const struct frame *frame, uint16_t where)
{
	uint64_t position = self->written;
	struct cell *cell = cell_at(self->out, position);

	self->written += cell_lines(where, frame->length);

	/* Old payload bytes in the next line could look like a valid stamp. Relaxed, since the
	 * release store of this cell's stamp publishes the change. */
	_Atomic uint32_t *next = &cell_at(self->out, self->written)->stamp;
	if (atomic_load_explicit(next, memory_order_relaxed) == (uint32_t)self->written + 1)
		atomic_store_explicit(next, (uint32_t)self->written, memory_order_relaxed);

	cell->frame = *frame;
	cell->where = where;
	atomic_store_explicit(&cell->cancelled, 0, memory_order_relaxed);
	return position;
}

static inline void stamp(struct shm_link *self, uint64_t position)
{
	/* Pairs with the load in next_cell. */
	atomic_store_explicit(&cell_at(self->out, position)->stamp, (uint32_t)position + 1,
			      memory_order_release);
}

static inline void publish(struct shm_link *self, const struct frame *frame, uint16_t where)
{
	uint64_t position = write_cell(self, frame, where);

	stamp(self, position);
	claim_next_cell(self, self->written - position);
}

static inline ssize_t send_in_cell(struct shm_link *self, struct frame *frame, struct span payload)
{
	if (!has_room(self, cell_lines(IN_CELL, payload.size), frame))
		return LINK_FULL;
	/* Set the length first: a store queued behind the shared line's would stall the header
	 * copy. */
	frame->length = (uint32_t)payload.size;
	span_copy(span_of(cell_at(self->out, self->written)->payload, payload.size), payload);
	publish(self, frame, IN_CELL);
	return (ssize_t)payload.size;
}

static size_t piece_of(const struct frame *frame, size_t bytes)
{
	size_t piece = frame->tagged ? MAX(bytes / PIECES / PAGE * PAGE, PIECE_LEAST_BYTES) : bytes;

	return MIN(MIN(bytes, piece), SHM_SLOT_BYTES);
}

static void on_filled(struct copy *copy, void *link)
{
	stamp(link, copy->position);
	wake_if(link, ASLEEP);
}

/* Copies `payload` to shm->start, and publishes a cell for it. With an empty payload, the cell
 * points at the bytes that were copied for the previous peer. If the copy is left to a batch, then
 * so is the stamp of every cell that points at it. */
static void publish_in_slot(struct shm_link *self, const struct frame *frame, struct span payload,
			    struct waiter *waiter)
{
	struct shm *shm = self->shm;
	struct loop *loop = shm->net->loop;
	struct span to = span_of(shm->own->slots[shm->slot] + shm->start, payload.size);

	if (payload.size)
		shm->batched = copy_batch_takes(loop, payload.size) && waiter && !payload.layout &&
			       !shm_fill_is_trial(shm->slot, shm->start);
	memcpy(cell_at(self->out, self->written)->payload, &shm->start, sizeof(shm->start));
	if (shm->batched) {
		copy_batch_add(loop, frame->context,
			       &(struct copy){.to = to,
					      .from = payload,
					      .streams = shm_fill_streams(&shm->filling),
					      .waiter = waiter,
					      .done = on_filled,
					      .owner = self,
					      .position = write_cell(self, frame, shm->slot)});
		return;
	}
	if (payload.size)
		shm_fill(&shm->filling, loop, shm->slot, shm->start, to.data, payload);
	publish(self, frame, shm->slot);
}

NOINLINE static ssize_t send_in_slot(struct shm_link *self, struct frame *frame,
				     const struct post *post)
{
	struct span payload = span_slice(post->payload, 0, piece_of(frame, post->payload.size));
	struct shm *shm = self->shm;
	/* A payload that the last post has copied for another peer is not copied again, unless that
	 * copy may still be in a batch that this post cannot follow it into. */
	bool copies = !post->content || post->content != shm->content ||
		      (shm->batched && !shm->net->loop->batch);
	bool small = frame->type == FRAME_EAGER && frame->total <= SHM_SMALL_BYTES;

	if (!has_room(self, 1, frame))
		return LINK_FULL;
	if (!(copies ? shm_allocate(self, payload.size, small) : shm_can_hold(self))) {
		/* Stopped peers may hold every slot, and must not block this link. */
		payload.size = MIN(payload.size, CONTROL_PAYLOAD_MAX);
		return self->slot_count ? LINK_FULL : send_in_cell(self, frame, payload);
	}
	shm->content = post->content;
	frame->length = (uint32_t)payload.size;
	publish_in_slot(self, frame, copies ? payload : span_of(NULL, 0), post->waiter);
	shm_hold(self);
	return (ssize_t)payload.size;
}

/* A zero-copy send: the peer reads the payload in place, from the memory of tutti_alloc. */
NOINLINE static ssize_t send_in_heap(struct shm_link *self, struct frame *frame, struct post *post)
{
	struct span payload = post->payload;
	uint64_t offset = 0;

	if (!has_room(self, 1, frame))
		return LINK_FULL;
	frame->length = (uint32_t)(payload.size = MIN(payload.size, LOCAL_FRAME_BYTES));
	heap_locate(&self->shm->net->heap, payload, &offset);
	memcpy(cell_at(self->out, self->written)->payload, &offset, sizeof(offset));
	publish(self, frame, IN_HEAP);
	post->ticket = self->last_ticket = self->written;
	return (ssize_t)payload.size;
}

/* The fence in wake_if is slow, so it waits until all of a message's frames are written, and with
 * POST_MORE until all messages are. */
static inline ssize_t announce(struct shm_link *self, const struct post *post, ssize_t sent)
{
	if (UNLIKELY(sent == LINK_FULL))
		self->full = true;
	if (post->flags & POST_MORE)
		link_defer(self->shm->net, &self->link);
	else if (sent == LINK_FULL || sent == (ssize_t)post->payload.size)
		wake_if(self, ASLEEP);
	else
		wake_if_seen(self, ASLEEP);
	return sent;
}

NOINLINE static ssize_t post_any(struct shm_link *self, struct frame *frame, struct post *post)
{
	return announce(self, post,
			post->flags & POST_KEEP ? send_in_heap(self, frame, post)
			: post->payload.size > SHM_CELL_BYTES
				? send_in_slot(self, frame, post)
				: send_in_cell(self, frame, post->payload));
}

HOT ssize_t shm_post(struct link *link, struct frame *frame, struct post *post)
{
	struct shm_link *self = (struct shm_link *)link;

	if (UNLIKELY(post->flags & POST_KEEP || post->payload.size > SHM_CELL_BYTES ||
		     post->payload.layout))
		return post_any(self, frame, post);
	return announce(self, post,
			send_in_cell(self, frame, span_of(post->payload.data, post->payload.size)));
}

void shm_push(struct link *link)
{
	wake_if((struct shm_link *)link, ASLEEP);
}

bool shm_can_keep(struct link *link, struct span payload)
{
	uint64_t offset;

	return heap_locate(&((struct shm_link *)link)->shm->net->heap, payload, &offset);
}

void shm_cancel(struct link *link, const struct frame *frame)
{
	struct shm_link *self = (struct shm_link *)link;

	for (uint64_t position = self->acknowledged; position < self->written;) {
		struct cell *cell = cell_at(self->out, position);

		if (cell->where == IN_HEAP && cell->frame.context == frame->context &&
		    cell->frame.key == frame->key && cell->frame.step == frame->step &&
		    cell->frame.tagged == frame->tagged)
			cell->cancelled = 1;
		position += cell_lines(cell->where, cell->frame.length);
	}
	/* Orders the flags before the user's next writes. Pairs with payload_was_cancelled. */
	atomic_thread_fence(memory_order_seq_cst);
}
