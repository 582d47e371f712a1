/* Takes frames out of the peers' segments, and arranges to be woken for more. */
#include "net/transport/shm/shm.h"
#include "net/transport/shm/tuning.h"
#include "net/tuning.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SHM_PREFETCH_BYTES 512 /* takes a tenth off 512 B to 2 KiB; more adds nothing */

/* Maps all that the peer's file has grown to. False, with errno set, if it cannot. */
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

/* Lent bytes, or NULL if they lie outside the peer's file or cannot be mapped. */
NOINLINE static const char *borrow(struct shm_link *self, uint64_t offset, size_t length)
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
	if (where != IN_HEAP)
		return where < SHM_SLOTS && length <= SHM_SLOT_BYTES ? self->theirs->slots[where]
								     : NULL;
	memcpy(&offset, cell->payload, sizeof(offset));
	return borrow(self, offset, length);
}

static inline const struct cell *next_cell(const struct shm_link *self)
{
	const struct cell *cell = cell_at(self->in, self->read);

	/* Pairs with the store in publish. */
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

/* One frame usually leads to another, and matching it takes as long as these fetches. */
static inline void prefetch_around(const struct shm_link *self, const char *payload, size_t length)
{
	if (cell_lines(IN_CELL, length) <= SHM_CLAIM_LINES)
		claim_next_cell(self, 1);
	prefetch(payload, MIN(length, SHM_PREFETCH_BYTES));
}

/* Where frames go one way only, the writer is likely to be ahead. In an exchange, this would take
 * the lines that it has claimed. */
static inline void prefetch_in_stream(struct shm_link *self, size_t lines)
{
	for (size_t i = 0; self->answered == self->written && i < lines && lines <= SHM_CLAIM_LINES;
	     i++)
		__builtin_prefetch(cell_at(self->in, self->read + 2 * lines + i));
	self->answered = self->written;
}

static inline void pass(struct shm_link *self, uint16_t where, size_t length)
{
	uint64_t before = self->read;

	self->read += cell_lines(where, length);
	/* Pairs with the load in their_position. */
	atomic_store_explicit(&self->out->read, self->read, memory_order_release);

	/* A writer whose ring is full has more than half of it unread. */
	if (where != IN_CELL || (before ^ self->read) >= RING_LINES / 4)
		ring_if(self, WANTS_ROOM);
}

/* Returns the frame's length + 1. */
static inline size_t receive(struct shm_link *self, const struct cell *cell)
{
	struct frame frame = cell->frame; /* checked and used as a copy */
	uint16_t where = cell->where;
	const char *payload = payload_of(self, cell, where, frame.length);

	if (!payload) {
		peer_broken(self->link.peer, LOSS_GARBAGE);
		return 1;
	}
	/* A goodbye must not overtake the return of a loan. */
	if (frame.type == FRAME_GOODBYE)
		peer_completed(self->link.peer, their_position(self));
	prefetch_around(self, payload, frame.length);
	peer_receive(self->link.peer, &frame, payload, where == IN_HEAP ? &cell->cancelled : NULL);
	pass(self, where, frame.length);
	return frame.length + 1;
}

HOT bool shm_peek(struct link *link, size_t bytes, struct peeked *seen, unsigned *spins)
{
	struct shm_link *self = (struct shm_link *)link;
	size_t ahead = cell_lines(IN_CELL, bytes) <= SHM_CLAIM_LINES ? bytes : 0;
	const struct cell *cell;

	for (;; --*spins, relax()) {
		/* Beside the header, not after it. */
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
	pass((struct shm_link *)link, seen->where, seen->frame.length);
}

/* Relaxed: only a hint. It is written when it changes, since every sender reads that line. */
bool shm_needs_core(struct link *link)
{
	struct shm_link *self = (struct shm_link *)link;
	uint32_t ours = (uint32_t)(1 + sched_getcpu());
	uint32_t theirs = atomic_load_explicit(&self->theirs->core, memory_order_relaxed);

	if (atomic_load_explicit(&self->shm->own->core, memory_order_relaxed) != ours)
		atomic_store_explicit(&self->shm->own->core, ours, memory_order_relaxed);
	return (!theirs || theirs == ours) && !next_cell(self);
}

/* It stops when a frame has made a task ready, since that task may post the next one's receive.
 * So it does after a small collective's frame, which another link's may be about to complete. */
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
	return (awaits_reader(self) && catch_up(self)) || work;
}

HOT bool shm_poll(struct source *source)
{
	struct list *links = &((struct shm *)source)->links;
	bool busy = false;

	/* The later links' lines can be on their way while the first is served. */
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
		return true; /* at worst a peer rings for nothing */
	}
	shm->sleep |= ASLEEP;
	LIST_EACH(at, &shm->links)
		if (awaits_reader(OWNER(at, struct shm_link, in_shm)))
			shm->sleep |= WANTS_ROOM;
	shm->own->sleep = shm->sleep;
	atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in ring_if */

	LIST_EACH(at, &shm->links) {
		struct shm_link *self = OWNER(at, struct shm_link, in_shm);

		if (self->link.peer &&
		    (next_cell(self) ||
		     (awaits_reader(self) && their_position(self) != self->reported)))
			return false;
	}
	return true;
}

/* What the peer wrote before it went still counts. */
void shm_end(struct shm_link *self)
{
	const struct cell *cell;

	for (int i = 0; i < RING_LINES && self->link.peer && (cell = next_cell(self)); i++)
		receive(self, cell);
	if (self->link.peer) {
		peer_completed(self->link.peer, their_position(self));
		self->link.peer->dead |= !self->in->disowned;
		peer_broken(self->link.peer, LOSS_CLOSED);
	}
	shm_reclaim(self, self->written); /* it reads no more, and the other peers need the slots */
}
