/* The internals of shared-memory links. Each rank writes only its own segment, and maps its peers'
 * read-only. A segment has a ring of cells for each peer, and slots for large payloads.
 *
 * A frame is one cell. Its payload is in the cell, in part of a slot, or, for a zero-copy send, in
 * memory from tutti_alloc. On the link's Unix socket, a byte wakes the peer, and EOF reports its
 * loss. */
#ifndef NET_TRANSPORT_SHM_SHM_H
#define NET_TRANSPORT_SHM_SHM_H

#include "net/peer/peer.h"
#include "net/transport/shm/shm_fill.h"
#include "net/transport/shm/tuning.h"
#include "runtime/loop/copy_batch.h"

#include <sys/mman.h>

enum {
	LINE = 64,
	APART = 128, /* CPUs fetch cache lines in pairs */
	PAGE = 4096,
	RING_LINES = SHM_RING_BYTES / LINE,
	IN_CELL = 0xffff, /* values of `where` other than a slot number */
	IN_HEAP = 0xfffe, /* for this, as for a slot, the cell holds the payload's offset */
	ASLEEP = 1,       /* in `sleep`: wake the owner for a new frame */
	WANTS_ROOM = 2,   /* also wake it when one of its frames has been read */
	SLEEP_SERIAL = 4,
	RING_FRESH = -1, /* in `tenants` */
	RING_USED = -2,  /* free, but not cleared yet */
	RING_CLOSING = -3,
};

/* A position counts cache lines since the link opened. A cell is valid once `stamp` equals its
 * position + 1, so a small frame and its valid flag move between cores as one cache line. */
struct cell {
	_Atomic uint32_t stamp;
	uint16_t where;
	_Atomic uint16_t cancelled;
	struct frame frame;
	char payload[];
};

struct ring {
	_Alignas(APART) _Atomic uint64_t read; /* how far the owner has read the peer's ring */
	atomic_bool disowned;                  /* see peer_disown */
	/* A cell never wraps: it runs on past the end, and the lines at the start are skipped. */
	_Alignas(APART) char lines[SHM_RING_BYTES + sizeof(struct cell) + CONTROL_PAYLOAD_MAX];
};

struct shared {
	_Alignas(APART) _Atomic uint32_t sleep;
	_Atomic uint32_t core; /* 1 + the owner's last core while oversubscribed, or 0 */
	/* The slots start in mid-page. Large buffers start near a page's start, and a copy between
	 * similar offsets in two pages stalls (4K aliasing). */
	_Alignas(2048) char slots[SHM_SLOTS][SHM_SLOT_BYTES];
	struct ring rings[]; /* the handshake tells each peer which is its own */
};

/* This rank's segment and all its links, which the loop polls as one source. */
struct shm {
	struct source source;
	struct net *net;
	struct shared *own;
	size_t size;
	struct list links;
	struct list closing; /* links that have ended, but whose peers may still be reading */
	int64_t *tenants;    /* for each ring, the identity of its peer, or a RING_ value */
	uint32_t ring_count;
	uint32_t sleep;
	uint16_t readers[SHM_SLOTS]; /* how many links have unread payloads in each slot */
	uint16_t slot;               /* the one that is being filled */
	uint64_t start, end;         /* of the last payload, within that slot */
	uint64_t content;            /* of that payload: see struct post */
	bool was_small;              /* that payload was all of a small message */
	bool batched;                /* that payload's copy has gone into the loop's batch */
	bool shares_cpus;            /* with other ranks */
	bool populated;              /* the slots have their pages */
	unsigned turn_slots;         /* how many slots large messages take in turn */
	unsigned turn, reuses; /* count the two kinds of change of slot: see find_unread_slot */
	struct filling filling;
};

struct shm_link {
	struct link link;
	struct list in_shm;
	struct shm *shm;
	struct ring *out;
	const struct ring *in;
	const struct shared *theirs; /* NULL once the link is closing */
	size_t their_size;
	bool has_ended; /* the peer reads no more */
	uint64_t written, read;
	struct list copies;    /* batched copies of frames before `read`, oldest first */
	uint64_t acknowledged; /* the peer's position in our ring when we last loaded it */
	uint64_t reported;     /* that position when it was last passed to peer_completed */
	uint64_t answered;     /* the value of `written` at the last successful peek */
	uint64_t last_ticket;  /* of the last zero-copy payload */
	bool full;             /* a post returned LINK_FULL, so peer_flush must be called */
	bool made_room;        /* the peer may be waiting for room that this rank has just made */
	bool populated;        /* the peer's slots are mapped in */
	uint32_t woken;        /* the peer's `sleep` when we last woke it */

	/* A queue in `slots`, of those that the peer has not read. */
	unsigned first_slot, slot_count;
	struct unread {
		uint64_t until;
		uint16_t slot;
	} slots[SHM_SLOTS_PER_PEER];

	struct watch socket, process;
	struct timer wake_again;
	int file;
	const char *heap; /* the peer's whole file, mapped at its first zero-copy send */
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

/* Prefetches the next cell for writing, on the guess that it will also have `lines` cache lines. A
 * larger cell gains nothing from this, since the CPU fetches its lines in parallel. */
static inline void claim_next_cell(const struct shm_link *self, size_t lines)
{
	for (size_t i = 0; i < lines && lines <= SHM_CLAIM_LINES; i++) {
		const char *line = (const char *)cell_at(self->out, self->written + i);
#ifdef __x86_64__ /* all x86-64 CPUs accept prefetchw, but the builtin needs a compiler flag */
		__asm__ volatile("prefetchw %0" : : "m"(*line));
#else
		__builtin_prefetch(line, 1);
#endif
	}
}

/* Maps all of a segment's slots at once, so that the next hundred messages do not each take page
 * faults. If the kernel refuses, they do. */
static inline void populate_slots(const struct shared *segment, int advice)
{
	madvise((void *)segment, sizeof(*segment), advice);
}

void shm_wake(struct timer *again);

/* Wakes the peer if it is seen to sleep with the flag `reason`. This may miss a peer that is just
 * falling asleep, so a wake_if has to follow. */
static inline void wake_if_seen(struct shm_link *self, uint32_t reason)
{
	uint32_t sleep = atomic_load_explicit(&self->theirs->sleep, memory_order_relaxed);

	if (sleep & reason && sleep != self->woken) {
		self->woken = sleep;
		shm_wake(&self->wake_again);
	}
}

/* The fence pairs with the one in shm_arm: either the peer sees what was published before this
 * call, or this rank sees that it sleeps. */
static inline void wake_if(struct shm_link *self, uint32_t reason)
{
	atomic_thread_fence(memory_order_seq_cst);
	wake_if_seen(self, reason);
}

static inline uint64_t their_position(const struct shm_link *self)
{
	/* Pairs with the store in release_read: the peer has finished reading everything before it.
	 */
	return MIN(atomic_load_explicit(&self->in->read, memory_order_acquire), self->written);
}

/* Slots, in shm_slots.c. */

/* Sets shm->slot and shm->start to room for a payload, or returns false if there is none. `small`
 * says that it is all of a message of at most SHM_SMALL_BYTES. */
bool shm_allocate(struct shm_link *self, size_t bytes, bool small);
/* shm_hold keeps shm->slot until the peer has read the link's last cell. It follows either
 * shm_allocate or shm_can_hold. */
bool shm_can_hold(struct shm_link *self);
void shm_hold(struct shm_link *self);
/* Releases the slots of the cells before `position`. */
void shm_reclaim(struct shm_link *self, uint64_t position);

/* Sending, in shm_write.c. */

ssize_t shm_post(struct link *link, struct frame *frame, struct post *post);
void shm_push(struct link *link);
bool shm_can_keep(struct link *link, struct span payload);
void shm_cancel(struct link *link, const struct frame *frame);

/* Receiving, in shm_read.c. shm_end ends a link whose peer has exited. */

bool shm_peek(struct link *link, size_t bytes, struct peeked *seen, unsigned *spins);
void shm_consume(struct link *link, const struct peeked *seen);
bool shm_needs_core(struct link *link);
bool shm_poll(struct source *source);
bool shm_arm(struct source *source, bool armed);
void shm_end(struct shm_link *self);

#endif
