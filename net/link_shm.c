/* Frames through shared memory. Each rank writes only its own segment, and maps its peers' for
 * reading. A segment holds a small ring of cells for each peer, and one set of slots for all bulk.
 *
 * A payload lies in its cell, in a slot, or, if it is lent, where tutti_alloc put it. The link's
 * Unix socket carries no frames: a byte on it wakes a sleeping peer, and its end tells of a loss.
 */
#include "net/link_shm.h"

#include "net/loss.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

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
	_Atomic uint16_t withdrawn;
	struct frame frame;
	char payload[];
};

struct ring {
	_Alignas(APART) _Atomic uint64_t read; /* the owner's position in the peer's ring */
	/* The last cell runs on past the end, and the lines that it would have wrapped to idle. */
	_Alignas(APART) char lines[SHM_RING_BYTES + sizeof(struct cell) + NOTICE_PAYLOAD_MAX];
};

struct shared {
	_Alignas(APART) _Atomic uint32_t sleep;
	_Alignas(4096) char slots[SHM_SLOTS][SHM_SLOT_BYTES];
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
	uint16_t free[SHM_SLOTS]; /* a stack, so that few slots stay warm */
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
	uint32_t rung;         /* the sleep that we last rang for */

	unsigned first_slot, slot_count; /* slots that the peer has yet to read, oldest first */
	struct {
		uint64_t until;
		uint16_t slot;
	} slots[SHM_SLOTS_PER_PEER];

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

static inline void prefetch_to_write(const void *line)
{
#ifdef __x86_64__ /* the builtin needs a compiler flag there, though every such CPU accepts this \
		   */
	__asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/* The kernel may have no memory for the byte, and the peer must not sleep on. */
COLD static void ring(struct timer *again)
{
	struct shm_link *self = OWNER(again, struct shm_link, ring_again);
	struct loop *loop = self->shm->net->loop;

	if (send(self->socket.fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 &&
	    (errno == ENOBUFS || errno == ENOMEM))
		timer_start(loop, again, loop_deadline(loop, 1), ring);
}

/* Whatever was published before this is seen by the peer, or else its sleep is seen here: the fence
 * pairs with the one in shm_arm. */
static inline void ring_if(struct shm_link *self, uint32_t reason)
{
	atomic_thread_fence(memory_order_seq_cst);

	uint32_t sleep = atomic_load_explicit(&self->theirs->sleep, memory_order_relaxed);
	if (sleep & reason && sleep != self->rung) {
		self->rung = sleep;
		ring(&self->ring_again);
	}
}

static inline uint64_t their_position(const struct shm_link *self)
{
	/* Pairs with the store in receive: the peer is done with everything before it. */
	return MIN(atomic_load_explicit(&self->in->read, memory_order_acquire), self->written);
}

static void reclaim(struct shm_link *self, uint64_t position)
{
	self->acknowledged = MAX(self->acknowledged, position);
	for (; self->slot_count && self->slots[self->first_slot].until <= position;
	     self->slot_count--) {
		self->shm->free[self->shm->free_count++] = self->slots[self->first_slot].slot;
		self->first_slot = (self->first_slot + 1) % SHM_SLOTS_PER_PEER;
	}
}

/* Two lines are kept spare: one for the next stamp, and one for the last word on a link. */
static inline bool has_room(struct shm_link *self, size_t lines, const struct frame *frame)
{
	bool last_word = frame->type == FRAME_GOODBYE || frame->type == FRAME_LOST;
	uint64_t end = self->written + lines + (last_word ? 1 : 2);

	if (end - self->acknowledged > RING_LINES)
		reclaim(self, their_position(self));
	return end - self->acknowledged <= RING_LINES;
}

static inline void publish(struct shm_link *self, const struct frame *frame, uint16_t where)
{
	struct cell *cell = cell_at(self->out, self->written);
	uint32_t stamp = (uint32_t)self->written + 1;

	self->written += cell_lines(where, frame->length);

	/* An old payload in the next line could pass for its stamp. Relaxed, as the release below
	 * publishes it. */
	_Atomic uint32_t *next = &cell_at(self->out, self->written)->stamp;
	if (atomic_load_explicit(next, memory_order_relaxed) == (uint32_t)self->written + 1)
		atomic_store_explicit(next, (uint32_t)self->written, memory_order_relaxed);

	cell->frame = *frame;
	cell->where = where;
	atomic_store_explicit(&cell->withdrawn, 0, memory_order_relaxed);
	/* Pairs with the load in next_cell. */
	atomic_store_explicit(&cell->stamp, stamp, memory_order_release);
	__builtin_prefetch(cell_at(self->in, self->read)); /* often the answer is there already */
	/* The fence waits for the line, so frames to several peers should share one wait. */
	if (!net_defer(self->shm->net, &self->link))
		ring_if(self, ASLEEP);
}

static inline ssize_t send_in_cell(struct shm_link *self, struct frame *frame, struct span payload)
{
	if (!has_room(self, cell_lines(IN_CELL, payload.size), frame))
		return LINK_FULL;
	/* Set first: stores behind the one to the shared line would stall the header's copy. */
	frame->length = (uint32_t)payload.size;
	span_copy(span_of(cell_at(self->out, self->written)->payload, payload.size), payload);
	publish(self, frame, IN_CELL);
	return (ssize_t)payload.size;
}

NOINLINE static ssize_t send_in_slot(struct shm_link *self, struct frame *frame,
				     struct span payload)
{
	struct shm *shm = self->shm;

	reclaim(self, their_position(self));
	if (self->slot_count == SHM_SLOTS_PER_PEER || !has_room(self, 1, frame))
		return LINK_FULL;
	if (!shm->free_count) {
		LIST_EACH(at, &shm->links) {
			struct shm_link *other = OWNER(at, struct shm_link, in_shm);

			reclaim(other, their_position(other));
		}
	}
	if (!shm->free_count) { /* stopped peers may hold them all, and must not hold up this one */
		if (self->slot_count)
			return LINK_FULL;
		return send_in_cell(self, frame,
				    span_slice(payload, 0, MIN(payload.size, NOTICE_PAYLOAD_MAX)));
	}

	uint16_t slot = shm->free[--shm->free_count];
	unsigned index = (self->first_slot + self->slot_count++) % SHM_SLOTS_PER_PEER;
	frame->length = (uint32_t)(payload.size = MIN(payload.size, SHM_SLOT_BYTES));
	span_copy(span_of(shm->own->slots[slot], payload.size), payload);
	publish(self, frame, slot);
	self->slots[index].slot = slot;
	self->slots[index].until = self->written;
	return (ssize_t)payload.size;
}

HOT static ssize_t shm_send(struct link *link, struct frame *frame, struct span payload)
{
	struct shm_link *self = (struct shm_link *)link;

	return payload.size <= SHM_CELL_BYTES ? send_in_cell(self, frame, payload)
					      : send_in_slot(self, frame, payload);
}

static void shm_uncork(struct link *link)
{
	ring_if((struct shm_link *)link, ASLEEP);
}

static bool shm_can_lend(struct link *link, struct span payload)
{
	uint64_t offset;

	return heap_locate(&((struct shm_link *)link)->shm->net->heap, payload, &offset);
}

static ssize_t shm_lend(struct link *link, struct frame *frame, struct span payload,
			uint64_t *ticket)
{
	struct shm_link *self = (struct shm_link *)link;
	uint64_t offset = 0;

	if (!has_room(self, 1, frame))
		return LINK_FULL;
	frame->length = (uint32_t)(payload.size = MIN(payload.size, LOCAL_FRAME_BYTES));
	heap_locate(&self->shm->net->heap, payload, &offset);
	memcpy(cell_at(self->out, self->written)->payload, &offset, sizeof(offset));
	publish(self, frame, IN_HEAP);
	*ticket = self->written;
	return (ssize_t)payload.size;
}

static void shm_withdraw(struct link *link, const struct frame *frame)
{
	struct shm_link *self = (struct shm_link *)link;

	for (uint64_t position = self->acknowledged; position < self->written;) {
		struct cell *cell = cell_at(self->out, position);

		if (cell->where == IN_HEAP && cell->frame.channel == frame->channel &&
		    cell->frame.key == frame->key && cell->frame.step == frame->step &&
		    cell->frame.tagged == frame->tagged)
			cell->withdrawn = 1;
		position += cell_lines(cell->where, cell->frame.length);
	}
	/* Before the user may write the memory again. Pairs with the reader's fence in deliver. */
	atomic_thread_fence(memory_order_seq_cst);
}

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
		loss_collapse(self->shm->net, CAUSE_SYSTEM, self->shm->net->rank, errno);
	return is_mapped(self, offset, length) ? self->heap + offset : NULL;
}

static inline const char *payload_of(struct shm_link *self, const struct cell *cell, uint16_t where,
				     size_t length)
{
	uint64_t offset;

	if (where == IN_CELL)
		return length <= NOTICE_PAYLOAD_MAX ? cell->payload : NULL;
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
	const struct peer *peer = self->link.peer;

	return peer && (!list_empty(&peer->queue) || !list_empty(&peer->lent));
}

NOINLINE static bool catch_up(struct shm_link *self)
{
	reclaim(self, self->reported = their_position(self));

	bool returned = peer_returned(self->link.peer, self->acknowledged);
	return peer_flush(self->link.peer) || returned;
}

/* Returns the frame's length + 1. */
static inline size_t receive(struct shm_link *self, const struct cell *cell)
{
	struct frame frame = cell->frame; /* checked and used as a copy */
	uint16_t where = cell->where;
	const char *payload = payload_of(self, cell, where, frame.length);
	uint64_t before = self->read;

	if (!payload) {
		peer_broken(self->link.peer, LOSS_GARBAGE);
		return 1;
	}
	/* A goodbye must not overtake the return of a loan. */
	if (frame.type == FRAME_GOODBYE)
		peer_returned(self->link.peer, their_position(self));
	prefetch_to_write(
		cell_at(self->out, self->written)); /* for the frame that follows from it */
	for (size_t at = 8; at < MIN(frame.length, SHM_PREFETCH_BYTES); at += LINE)
		__builtin_prefetch(payload + at); /* while the frame is matched */
	peer_receive(self->link.peer, &frame, payload, where == IN_HEAP ? &cell->withdrawn : NULL);
	self->read += cell_lines(where, frame.length);
	/* Pairs with the load in their_position. */
	atomic_store_explicit(&self->out->read, self->read, memory_order_release);

	/* A writer whose ring is full has more than half of it unread. */
	if (where != IN_CELL || (before ^ self->read) >= RING_LINES / 4)
		ring_if(self, WANTS_ROOM);
	return frame.length + 1;
}

/* It stops when a frame has made a task ready, since that task may post the next one's receive. */
static inline bool serve(struct shm_link *self)
{
	const struct list *tasks = &self->shm->net->loop->tasks;
	const struct cell *cell;
	size_t work = 0;

	while (self->link.peer && work < FLUSH_BYTES && (cell = next_cell(self))) {
		work += receive(self, cell) + FLUSH_FRAME_COST;
		if (!list_empty(tasks))
			break;
	}
	return (awaits_reader(self) && catch_up(self)) || work;
}

HOT static bool shm_poll(struct source *source)
{
	bool busy = false;

	LIST_EACH(at, &((struct shm *)source)->links)
		busy |= serve(OWNER(at, struct shm_link, in_shm));
	return busy;
}

static bool shm_arm(struct source *source, bool armed)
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
static void on_end(struct shm_link *self)
{
	const struct cell *cell;

	for (int i = 0; i < RING_LINES && self->link.peer && (cell = next_cell(self)); i++)
		receive(self, cell);
	if (self->link.peer) {
		peer_returned(self->link.peer, their_position(self));
		peer_broken(self->link.peer, LOSS_CLOSED);
	}
	reclaim(self, self->written); /* it reads no more, and the other peers need the slots */
}

static void on_socket(struct watch *watch, unsigned events)
{
	char bells[256];
	ssize_t got = recv(watch->fd, bells, sizeof(bells), MSG_DONTWAIT);

	(void)events;
	if (got == 0 || (got < 0 && errno == ECONNRESET))
		on_end(OWNER(watch, struct shm_link, socket));
}

static void on_process(struct watch *watch, unsigned events)
{
	(void)events;
	if (poll(&(struct pollfd){.fd = watch->fd, .events = POLLIN}, 1, 0) == 1)
		on_end(OWNER(watch, struct shm_link, process));
}

/* A child that the peer has made without fork's handlers keeps the socket open past its death. */
static void watch_process(struct shm_link *self)
{
	struct ucred peer = {0};
	socklen_t size = sizeof(peer);

	getsockopt(self->socket.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);

	int fd = peer.pid > 0 && peer.pid != getpid() ? (int)syscall(SYS_pidfd_open, peer.pid, 0)
						      : -1;
	if (fd >= 0 && watch_start(self->shm->net->loop, &self->process, fd, POLLIN, on_process))
		close(fd);
}

static bool shm_flushed(struct link *link)
{
	(void)link;
	return true; /* the peer's mapping keeps the segment alive */
}

static void shm_close(struct link *link)
{
	struct shm_link *self = (struct shm_link *)link;

	/* A peer that was cut off may be alive and reading, so its slots are not used again. */
	reclaim(self, their_position(self));
	list_remove(&self->in_shm);
	timer_stop(self->shm->net->loop, &self->ring_again);
	watch_close(self->shm->net->loop, &self->socket);
	watch_close(self->shm->net->loop, &self->process);
	munmap((void *)self->theirs, self->shm->size);
	if (self->heap)
		munmap((void *)self->heap, self->heap_size);
	close(self->file);
	memory_free(self);
}

/* How many ranks below `rank` are on this host. */
static size_t place_of(const struct net *net, int rank)
{
	size_t place = 0;

	for (int other = 0; other < rank; other++)
		place += net_same_host(net, net->rank, other);
	return place;
}

static int map_theirs(struct shm_link *self, int file)
{
	int seals = fcntl(file, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) < 0 ||
	    (uint64_t)status.st_size < self->shm->size)
		return EPROTO;

	void *theirs = mmap(NULL, self->shm->size, PROT_READ, MAP_SHARED, file, 0);
	if (theirs == MAP_FAILED)
		return errno;
	self->theirs = theirs;
	self->file = file;
	return 0;
}

int shm_link(struct net *net, int rank, int socket, int file, struct link **link)
{
	static const struct link_class class = {.name = "shm",
						.send = shm_send,
						.flushed = shm_flushed,
						.close = shm_close,
						.uncork = shm_uncork,
						.can_lend = shm_can_lend,
						.lend = shm_lend,
						.withdraw = shm_withdraw};
	struct shm_link *self = memory_zalloc(1, sizeof(*self));

	if (!self)
		return ENOMEM;
	self->link.class = &class;
	self->shm = net->shm;

	int code =
		net->shm && net_same_host(net, net->rank, rank) ? map_theirs(self, file) : EPROTO;
	if (!code)
		code = watch_start(net->loop, &self->socket, socket, POLLIN, on_socket);
	if (code) {
		if (self->theirs)
			munmap((void *)self->theirs, net->shm->size);
		memory_free(self);
		return code;
	}
	self->out = &net->shm->own->rings[place_of(net, rank)];
	self->in = &self->theirs->rings[place_of(net, net->rank)];
	watch_process(self);
	list_append(&net->shm->links, &self->in_shm);
	*link = &self->link;
	return 0;
}

int shm_prepare(struct net *net)
{
	size_t size = sizeof(struct shared) + place_of(net, net->size) * sizeof(struct ring);

	if (!net->cards[net->rank].host)
		return 0;

	int code = heap_grow(&net->heap, size);
	struct shm *shm = code ? NULL : memory_zalloc(1, sizeof(*shm));
	if (!shm)
		return code ? code : ENOMEM;
	shm->own = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, net->heap.fd, 0);
	if (shm->own == MAP_FAILED) {
		code = errno;
		memory_free(shm);
		return code;
	}
	shm->source = (struct source){.poll = shm_poll, .arm = shm_arm};
	shm->net = net;
	shm->size = size;
	list_init(&shm->links);
	for (uint16_t slot = SHM_SLOTS; slot-- > 0;)
		shm->free[shm->free_count++] = slot;
	list_append(&net->loop->sources, &shm->source.link);
	net->heap.first = (size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);
	net->shm = shm;
	return 0;
}

void shm_free(struct shm *shm)
{
	if (!shm)
		return;
	list_remove(&shm->source.link);
	munmap(shm->own, shm->size);
	memory_free(shm);
}
