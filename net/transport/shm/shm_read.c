/* Reads frames from the peers' segments, and asks the peers for a wake-up before the loop
 * sleeps. */
#include "net/transport/shm/shm.h"
#include "net/transport/shm/tuning.h"
#include "net/tuning.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SHM_PREFETCH_BYTES 512 /* saves 10% from 512 B to 2 KiB; more gains nothing */

/* Maps the peer's file at its current size. Returns false, with errno set, on failure. */
static bool map_heap(struct shm_link *self)
{
	struct stat file;

	if (fstat(self->file, &file) < 0)
		return false;

	size_t size = (size_t)file.st_size;
	void *heap = self->heap ? mremap((void *)self->heap, self->heap_size, size, MREMAP_MAYMOVE)
				: mmap(NULL, size, PROT_READ, MAP_SHARED, self->file, 0);
	if (heap == MAP_FAILED)
		return false;
	self->heap = heap;
	self->heap_size = size;
	return true;
}

static inline bool is_mapped(const struct shm_link *self, uint64_t offset, size_t length)
{
	return offset < self->heap_size && length <= self->heap_size - offset;
}

/* The address of a zero-copy payload, or NULL if it is outside the peer's file or mmap fails. */
NOINLINE static const char *heap_address(struct shm_link *self, uint64_t offset, size_t length)
{
	if (!is_mapped(self, offset, length) && !map_heap(self))
		net_fail(self->shm->net, errno);
	return is_mapped(self, offset, length) ? self->heap + offset : NULL;
}

static inline const char *payload_of(struct shm_link *self, const struct cell *cell, uint16_t where,
				     size_t length)
{
	uint64_t offset;

	if (where == IN_CELL)
		return length <= CONTROL_PAYLOAD_MAX ? cell->payload : NULL;
	memcpy(&offset, cell->payload, sizeof(offset));
	if (where == IN_HEAP)
		return heap_address(self, offset, length);
	if (UNLIKELY(where > SHM_SLOTS_PER_PEER + TRIAL_SLOTS && !self->populated) &&
	    !self->shm->shares_cpus) {
		populate_slots(self->theirs, MADV_POPULATE_READ);
		self->populated = true;
	}
	return where < SHM_SLOTS && offset < SHM_SLOT_BYTES && length <= SHM_SLOT_BYTES - offset
		       ? self->theirs->slots[where] + offset
		       : NULL;
}

static inline const struct cell *next_cell(const struct shm_link *self)
{
	const struct cell *cell = cell_at(self->in, self->read);

	/* Pairs with the store in stamp. */
	return atomic_load_explicit(&cell->stamp, memory_order_acquire) == (uint32_t)self->read + 1
		       ? cell
		       : NULL;
}

static inline bool awaits_reader(const struct shm_link *self)
{
	return self->link.peer && (self->full || self->last_ticket > self->reported);
}

NOINLINE static bool catch_up(struct shm_link *self)
{
	shm_reclaim(self, self->reported = their_position(self));
	self->full = false;

	bool returned = peer_completed(self->link.peer, self->acknowledged);
	return peer_flush(self->link.peer) || returned;
}

static inline void prefetch(const char *payload, size_t length)
{
	for (size_t at = 8; at < length; at += LINE)
		__builtin_prefetch(payload + at);
}

/* Prefetches the payload, and the cell for a likely reply, while the frame is being matched. */
static inline void prefetch_around(const struct shm_link *self, const char *payload, size_t length)
{
	if (cell_lines(IN_CELL, length) <= SHM_CLAIM_LINES)
		claim_next_cell(self, 1);
	prefetch(payload, MIN(length, SHM_PREFETCH_BYTES));
}

/* Prefetches later cells if frames flow only from the peer, which is then probably ahead. In a
 * two-way exchange, this would steal the lines that the peer has prefetched for writing. */
static inline void prefetch_in_stream(struct shm_link *self, size_t lines)
{
	for (size_t i = 0; self->answered == self->written && i < lines && lines <= SHM_CLAIM_LINES;
	     i++)
		__builtin_prefetch(cell_at(self->in, self->read + 2 * lines + i));
	self->answered = self->written;
}

/* Lets the peer reuse everything before the oldest frame that has yet to be copied. */
static inline void release_read(struct shm_link *self)
{
	uint64_t position = UNLIKELY(!list_empty(&self->copies))
				    ? OWNER(self->copies.next, struct copy, link)->position
				    : self->read;

	/* Pairs with the load in their_position. */
	atomic_store_explicit(&self->out->read, position, memory_order_release);
}

static void on_copied(struct copy *copy, void *link)
{
	list_remove(&copy->link);
	release_read(link);
	wake_if(link, WANTS_ROOM);
}

/* The frame's copy may be in a batch. This queues an empty copy after it. Until that completes, the
 * published read position stays before the frame, so the peer cannot reuse its slot. */
NOINLINE static void keep_for_batch(struct shm_link *self, uint64_t context)
{
	struct copy mark = {.done = on_copied, .owner = self, .position = self->read};

	list_append(&self->copies, &copy_batch_add(self->shm->net->loop, context, &mark)->link);
}

static inline void advance(struct shm_link *self, uint16_t where, const struct frame *frame)
{
	size_t length = frame->length;
	uint64_t before = self->read;

	if (where < SHM_SLOTS && copy_batch_takes(self->shm->net->loop, length))
		keep_for_batch(self, frame->context);
	self->read += cell_lines(where, length);
	release_read(self);

	/* A blocked writer has over half a ring unread, so a check every quarter ring is enough. */
	if (UNLIKELY(where != IN_CELL || (before ^ self->read) >= RING_LINES / 4))
		self->made_room = true;
}

/* Follows one or more calls of advance. */
static inline void wake_writer(struct shm_link *self)
{
	if (!self->made_room)
		return;
	self->made_room = false;
	wake_if(self, WANTS_ROOM);
}

/* Delivers one cell. Returns the frame's length + 1, which is never 0. */
static inline size_t receive(struct shm_link *self, const struct cell *cell)
{
	struct frame frame = cell->frame; /* a copy, so the peer cannot change it once checked */
	uint16_t where = cell->where;
	const char *payload = payload_of(self, cell, where, frame.length);

	if (!payload) {
		peer_broken(self->link.peer, LOSS_GARBAGE);
		return 1;
	}
	/* Complete the zero-copy sends that the peer has read, before its goodbye fails them. */
	if (frame.type == FRAME_GOODBYE)
		peer_completed(self->link.peer, their_position(self));
	prefetch_around(self, payload, frame.length);
	peer_receive(self->link.peer, &frame, payload, where == IN_HEAP ? &cell->cancelled : NULL);
	advance(self, where, &frame);
	return frame.length + 1;
}

HOT bool shm_peek(struct link *link, size_t bytes, struct peeked *seen, unsigned *spins)
{
	struct shm_link *self = (struct shm_link *)link;
	size_t ahead = cell_lines(IN_CELL, bytes) <= SHM_CLAIM_LINES ? bytes : 0;
	const struct cell *cell;

	for (;; --*spins, relax()) {
		/* Fetch the payload in parallel with the header. */
		prefetch(cell_at(self->in, self->read)->payload, ahead);
		if ((cell = next_cell(self)))
			break;
		if (!*spins)
			return false;
	}
	seen->frame = cell->frame;
	seen->where = cell->where;
	if (seen->where == IN_HEAP ||
	    !(seen->payload = payload_of(self, cell, seen->where, seen->frame.length)))
		return false;
	prefetch_around(self, seen->payload, seen->frame.length);
	prefetch_in_stream(self, cell_lines(seen->where, seen->frame.length));
	return true;
}

HOT void shm_consume(struct link *link, const struct peeked *seen)
{
	advance((struct shm_link *)link, seen->where, &seen->frame);
	wake_writer((struct shm_link *)link);
}

/* `core` is only a hint, so relaxed. It is stored only on a change, as every sender reads its
 * line. */
bool shm_needs_core(struct link *link)
{
	struct shm_link *self = (struct shm_link *)link;
	uint32_t ours = (uint32_t)(1 + sched_getcpu());
	uint32_t theirs = atomic_load_explicit(&self->theirs->core, memory_order_relaxed);

	if (atomic_load_explicit(&self->shm->own->core, memory_order_relaxed) != ours)
		atomic_store_explicit(&self->shm->own->core, ours, memory_order_relaxed);
	return (!theirs || theirs == ours) && !next_cell(self);
}

/* Stops when a frame has scheduled a task, which may post the next frame's receive. It also stops
 * after a small frame of a collective, which a frame on another link may be about to complete. */
static inline bool serve(struct shm_link *self)
{
	const struct list *tasks = &self->shm->net->loop->tasks;
	const struct cell *cell;
	size_t work = 0;

	while (self->link.peer && work < FLUSH_BYTES && (cell = next_cell(self))) {
		bool small = cell->where == IN_CELL && cell->frame.type == FRAME_EAGER &&
			     !cell->frame.tagged;

		work += receive(self, cell) + FLUSH_FRAME_COST;
		if (small || !list_empty(tasks))
			break;
	}
	wake_writer(self);
	return (awaits_reader(self) && catch_up(self)) || work;
}

HOT bool shm_poll(struct source *source)
{
	struct list *links = &((struct shm *)source)->links;
	bool busy = false;

	/* Prefetch the other links' next cells while the first link is served. */
	for (struct list *at = links->next->next; at != links; at = at->next) {
		const struct shm_link *self = OWNER(at, struct shm_link, in_shm);

		__builtin_prefetch(cell_at(self->in, self->read));
	}
	LIST_EACH(at, links)
		busy |= serve(OWNER(at, struct shm_link, in_shm));
	return busy;
}

bool shm_arm(struct source *source, bool armed)
{
	struct shm *shm = (struct shm *)source;

	shm->sleep = (shm->sleep | (SLEEP_SERIAL - 1)) + 1;
	if (!armed) {
		atomic_store_explicit(&shm->own->sleep, shm->sleep, memory_order_relaxed);
		return true; /* relaxed: at worst a peer sends a needless wake-up */
	}
	shm->sleep |= ASLEEP;
	LIST_EACH(at, &shm->links)
		if (awaits_reader(OWNER(at, struct shm_link, in_shm)))
			shm->sleep |= WANTS_ROOM;
	shm->own->sleep = shm->sleep;
	atomic_thread_fence(memory_order_seq_cst); /* pairs with the fence in wake_if */

	LIST_EACH(at, &shm->links) {
		struct shm_link *self = OWNER(at, struct shm_link, in_shm);

		if (self->link.peer &&
		    (next_cell(self) ||
		     (awaits_reader(self) && their_position(self) != self->reported)))
			return false;
	}
	return true;
}

/* Delivers the frames that the peer wrote before it exited, and then reports the link as broken. */
void shm_end(struct shm_link *self)
{
	const struct cell *cell;

	self->has_ended = true;
	for (int i = 0; i < RING_LINES && self->link.peer && (cell = next_cell(self)); i++)
		receive(self, cell);
	if (self->link.peer) {
		peer_completed(self->link.peer, their_position(self));
		self->link.peer->dead |= !self->in->disowned;
		peer_broken(self->link.peer, LOSS_CLOSED);
	}
	copy_batches_finish(self->shm->net->loop); /* some may write to this link's slots */
	shm_reclaim(self, self->written); /* the peer reads no more, and others need the slots */
}
