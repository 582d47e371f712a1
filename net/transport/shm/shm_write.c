/* Writes frames into this rank's segment, and wakes their readers. */
#include "net/transport/shm/shm.h"
#include "net/transport/shm/tuning.h"
#include "net/transport/tuning.h"

#include <errno.h>
#include <sys/mman.h>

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

void shm_reclaim(struct shm_link *self, uint64_t position)
{
	self->acknowledged = MAX(self->acknowledged, position);
	for (; self->slot_count && self->slots[self->first_slot].until <= position;
	     self->slot_count--) {
		self->shm->readers[self->slots[self->first_slot].slot]--;
		self->first_slot = (self->first_slot + 1) % SHM_SLOTS_PER_PEER;
	}
}

/* Two lines stay free: one for the next stamp, and one for a final GOODBYE or LOST frame. */
static inline bool has_room(struct shm_link *self, size_t lines, const struct frame *frame)
{
	bool is_final = frame->type == FRAME_GOODBYE || frame->type == FRAME_LOST;
	uint64_t end = self->written + lines + (is_final ? 1 : 2);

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

/* Large messages take the slots in turn, so that the reader's own cache has dropped a line before
 * it is written again. On Zen 4 that doubles their speed. Small ones keep to the first few slots,
 * whose pages are then in the TLB, and so do ranks that share CPUs and their caches. */
static bool find_unread_slot(struct shm *shm, bool small)
{
	bool in_turn = !small && !shm->shares_cpus;
	unsigned first = in_turn ? shm->turn : 0;

	for (unsigned i = first; i < first + SHM_SLOTS; i++) {
		if (shm->readers[i % SHM_SLOTS])
			continue;
		shm->slot = i % SHM_SLOTS;
		shm->turn = in_turn ? shm->slot + 1U : shm->turn;
		/* One call is cheaper than a fault for each page. */
		for (; shm->populated <= shm->slot; shm->populated++)
			madvise((char *)shm->own + shm->populated * SHM_SLOT_BYTES,
				SHM_SLOT_BYTES + offsetof(struct shared, slots),
				MADV_POPULATE_WRITE);
		return true;
	}
	return false;
}

/* Starts to fill another slot. Returns false if every slot has bytes that a peer has yet to read.
 */
static bool change_slot(struct shm *shm, bool small)
{
	if (find_unread_slot(shm, small))
		return true;
	LIST_EACH(at, &shm->links) {
		struct shm_link *link = OWNER(at, struct shm_link, in_shm);

		shm_reclaim(link, their_position(link));
	}
	return find_unread_slot(shm, small);
}

/* The newest entry in the link's queue of slots, if that is for the slot which is being filled. */
static struct unread *unread_in_slot(struct shm_link *self)
{
	unsigned last = (self->first_slot + self->slot_count - 1) % SHM_SLOTS_PER_PEER;

	return self->slot_count && self->slots[last].slot == self->shm->slot ? &self->slots[last]
									     : NULL;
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

/* Payloads are packed into a slot until one does not fit. */
NOINLINE static ssize_t send_in_slot(struct shm_link *self, struct frame *frame,
				     const struct post *post)
{
	struct span payload = post->payload;
	struct shm *shm = self->shm;
	/* A payload that the last post has copied for another peer is not copied again, unless that
	 * copy may still be in a batch that this post cannot follow it into. */
	bool copies = !post->content || post->content != shm->content ||
		      (shm->batched && !shm->net->loop->batch);

	payload.size = piece_of(frame, payload.size);

	size_t unit = payload.size >= PIECE_LEAST_BYTES ? PAGE : APART; /* see `slots` in shm.h */
	size_t start = (shm->end + unit - 1) & -unit;
	bool changes = copies && start + payload.size > SHM_SLOT_BYTES;
	bool adds = changes || !unread_in_slot(self);

	/* This load misses the cache, so it is not done sooner. */
	if (adds && self->slot_count >= SHM_SLOTS_PER_PEER / 2)
		shm_reclaim(self, their_position(self));
	if ((adds && self->slot_count == SHM_SLOTS_PER_PEER) || !has_room(self, 1, frame))
		return LINK_FULL;
	/* Stopped peers may hold every slot, and must not block this link. */
	if (changes &&
	    !change_slot(shm, frame->type == FRAME_EAGER && frame->total <= SHM_SMALL_BYTES)) {
		payload.size = MIN(payload.size, CONTROL_PAYLOAD_MAX);
		return self->slot_count ? LINK_FULL : send_in_cell(self, frame, payload);
	}
	if (copies) {
		shm->start = changes ? 0 : start;
		shm->end = shm->start + payload.size;
		shm->content = post->content;
	}
	frame->length = (uint32_t)payload.size;
	publish_in_slot(self, frame, copies ? payload : span_of(NULL, 0), post->waiter);
	if (!unread_in_slot(self)) {
		self->slots[(self->first_slot + self->slot_count++) % SHM_SLOTS_PER_PEER].slot =
			shm->slot;
		shm->readers[shm->slot]++;
	}
	unread_in_slot(self)->until = self->written;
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
