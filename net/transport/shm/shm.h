/* The inside of shared-memory links. Each rank writes only its own segment, and maps its peers' for
 * reading. A segment holds a small ring of cells for each peer, and one set of slots for all bulk.
 *
 * A payload lies in its cell, in a slot, or, if it is lent, where tutti_alloc put it. The link's
 * Unix socket carries no frames: a byte on it wakes a sleeping peer, and its end tells of a loss.
 */
#ifndef NET_TRANSPORT_SHM_SHM_H
#define NET_TRANSPORT_SHM_SHM_H

#include "net/peer/peer.h"
#include "net/transport/shm/shm_fill.h"
#include "net/transport/shm/tuning.h"

enum {
	LINE = 64,
	APART = 128, /* lines are fetched in pairs */
	RING_LINES = SHM_RING_BYTES / LINE,
	IN_CELL = 0xffff, /* where a payload is, if not in a slot */
	IN_HEAP = 0xfffe, /* the cell holds its offset in the file */
	ASLEEP = 1,       /* in `sleep`: ring for a new frame */
	WANTS_ROOM = 2,   /* ring also for a frame that has been read */
	SLEEP_SERIAL = 4,
};

/* Positions count lines since the link opened. A cell is there once its stamp is its position + 1,
 * so a small frame and its flag cross between cores as one cache line. */
struct cell {
	_Atomic uint32_t stamp;
	uint16_t where;
	_Atomic uint16_t cancelled;
	struct frame frame;
	char payload[];
};

struct ring {
	_Alignas(APART) _Atomic uint64_t read; /* the owner's position in the peer's ring */
	atomic_bool disowned;                  /* the owner has disowned the peer */
	/* The last cell runs on past the end, and the lines that it would have wrapped to idle. */
	_Alignas(APART) char lines[SHM_RING_BYTES + sizeof(struct cell) + CONTROL_PAYLOAD_MAX];
};

struct shared {
	_Alignas(APART) _Atomic uint32_t sleep;
	_Atomic uint32_t
		core; /* 1 + the one on which its owner last ran while oversubscribed, or 0 */
	/* In mid-page, since large buffers start at or just past a page's start, and copies between
	 * such near places in two pages stall. */
	_Alignas(2048) char slots[SHM_SLOTS][SHM_SLOT_BYTES];
	struct ring rings[]; /* by the peer's place among the ranks of the host */
};

/* This rank's segment, and all its links as one source. */
struct shm {
	struct source source;
	struct net *net;
	struct shared *own;
	size_t size;
	struct list links;
	uint32_t sleep;
	unsigned free_count;
	uint16_t free[SHM_SLOTS];    /* a stack, so that few slots stay warm */
	uint16_t readers[SHM_SLOTS]; /* the links that have yet to give each back */
	uint16_t last_slot;          /* the one that was filled last, */
	uint64_t last_content;       /* and the `content` of its post */
};

struct shm_link {
	struct link link;
	struct list in_shm;
	struct shm *shm;
	struct ring *out;
	const struct ring *in;
	const struct shared *theirs;
	uint64_t written, read;
	uint64_t acknowledged; /* the peer's position in our ring, when we last looked */
	uint64_t reported;     /* and when we last acted on it */
	uint64_t answered;     /* our own position when we last caught a frame */
	uint64_t last_ticket;  /* of the last payload that was kept */
	bool full;             /* a post has been refused, and peer_flush is owed */
	uint32_t rung;         /* the sleep that we last rang for */

	unsigned first_slot, slot_count; /* slots that the peer has yet to read, oldest first */
	struct {
		uint64_t until;
		uint16_t slot;
	} slots[SHM_SLOTS_PER_PEER];

	struct filling filling;

	struct watch socket, process;
	struct timer ring_again;
	int file;
	const char *heap; /* the peer's whole file, mapped once it lends */
	size_t heap_size;
};

static inline struct cell *cell_at(const struct ring *ring, uint64_t position)
{
	return (struct cell *)(void *)(ring->lines + position % RING_LINES * LINE);
}

static inline size_t cell_lines(uint16_t where, size_t length)
{
	return (sizeof(struct cell) + (where == IN_CELL ? length : 8) + LINE - 1) / LINE;
}

/* Takes the lines of the next cell from the peer's cache ahead of time, guessing that it will be
 * like one of `lines`. A larger one gains nothing, since its lines are taken side by side. */
static inline void claim_next_cell(const struct shm_link *self, size_t lines)
{
	for (size_t i = 0; i < lines && lines <= SHM_CLAIM_LINES; i++) {
		const char *line = (const char *)cell_at(self->out, self->written + i);
#ifdef __x86_64__ /* every such CPU accepts this, but the builtin needs a compiler flag */
		__asm__ volatile("prefetchw %0" : : "m"(*line));
#else
		__builtin_prefetch(line, 1);
#endif
	}
}

void shm_ring(struct timer *again);

/* Whatever was published before this is seen by the peer, or else its sleep is seen here: the fence
 * pairs with the one in shm_arm. */
static inline void ring_if(struct shm_link *self, uint32_t reason)
{
	atomic_thread_fence(memory_order_seq_cst);

	uint32_t sleep = atomic_load_explicit(&self->theirs->sleep, memory_order_relaxed);
	if (sleep & reason && sleep != self->rung) {
		self->rung = sleep;
		shm_ring(&self->ring_again);
	}
}

static inline uint64_t their_position(const struct shm_link *self)
{
	/* Pairs with the store in receive: the peer is done with everything before it. */
	return MIN(atomic_load_explicit(&self->in->read, memory_order_acquire), self->written);
}

/* shm_write.c: the link's functions for sending. */

/* Takes back the slots that were published before `position`. */
void shm_reclaim(struct shm_link *self, uint64_t position);
ssize_t shm_post(struct link *link, struct frame *frame, struct post *post);
void shm_push(struct link *link);
bool shm_can_keep(struct link *link, struct span payload);
void shm_cancel(struct link *link, const struct frame *frame);

/* shm_read.c: the source's functions, and the end of a link whose peer has gone. */

bool shm_peek(struct link *link, size_t bytes, struct peeked *seen, unsigned *spins);
void shm_consume(struct link *link, const struct peeked *seen);
bool shm_needs_core(struct link *link);
bool shm_poll(struct source *source);
bool shm_arm(struct source *source, bool armed);
void shm_end(struct shm_link *self);

#endif
