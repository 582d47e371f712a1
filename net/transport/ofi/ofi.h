/* The internals of ofi links. An ofi link takes over a TCP link, which has authenticated the peer,
 * goes on watching its life, and carries the frames whenever the fabric does not.
 *
 * The sender keeps each frame in a ring until it is acknowledged. A small frame is one message. A
 * large payload is written by RDMA to the same offset of a ring at the receiver, and its header
 * follows as a message. So no peer ever has a key to a user's buffer. */
#ifndef NET_TRANSPORT_OFI_OFI_H
#define NET_TRANSPORT_OFI_OFI_H

#include "net/peer/peer.h"
#include "net/transport/ofi/fabric.h"
#include "net/transport/ofi/ofi_wire.h"

#define OFI_BORROW_BYTES (64 * KIB) /* below this, a copy is cheaper than a registration */

/* All of a rank's ofi links, which the loop polls as one source. */
struct ofi {
	struct source source; /* in no list if the fabric has failed to open */
	struct net *net;
	struct fabric fabric;
	bool warned;         /* of a failure; further ones are logged as information */
	struct table links;  /* the open ones, by their tokens */
	struct list busy;    /* links that have work besides waiting for a completion */
	struct list closed;  /* links whose operations the provider has not completed */
	struct list retired; /* the incoming rings of closed links */
	struct watch watch;
	struct timer poll_timer; /* for work that the wait descriptor does not announce */
	int64_t pause;
};

struct ring {
	struct list retired;
	char *base;
	size_t bytes;
	struct fid_mr *region;
};

/* A frame in the sender's ring. `bytes` has room for the payload even while that is borrowed. */
struct record {
	struct list link, in_writes, in_sends, in_borrowed;
	struct ofi_link *owner;
	struct fabric_op write, send;
	bool writing, sending; /* the provider has that operation */
	uint32_t size;         /* in the ring */
	const char *payload;   /* `bytes`, or the borrowed buffer */
	uint64_t ticket;
	/* From the borrowing until the provider has finished reading the borrowed buffer. */
	struct extent *allocation;
	struct fid_mr *region;
	struct link_position copy_end; /* in the TCP link, once the frame has been copied to it */
	struct ofi_header header;
	char bytes[];
};

struct ofi_link {
	struct link_class class; /* of `link`; its `base` is the class of TCP */
	struct link *link;       /* NULL once it has closed */
	struct ofi *ofi;
	struct table_entry entry; /* its first key is the link's token */
	struct list busy;         /* in ofi->busy, or in ofi->closed */
	bool stirred;             /* something has happened since the link was last served */
	enum {
		OFI_GREETING, /* frames go over TCP until a message has passed in each direction */
		OFI_UP,
		OFI_DOWN /* they go over TCP for good */
	} state;
	const char *failure; /* why the fabric has failed, or NULL */
	unsigned steps_due;  /* a bit for each enum ofi_step up to OFI_STOP that has to be sent */
	bool greeted;        /* the peer's hello has come, and `address` is valid */
	fi_addr_t address;
	uint64_t peer_token, peer_ring, peer_key;

	struct ring out;
	struct list records;           /* oldest first */
	struct list writes, sends;     /* records whose operation has yet to be posted */
	struct list borrowed;          /* records */
	uint64_t posted, acknowledged; /* counts of frames */
	size_t unasked_bytes;          /* since the last frame with OFI_ASKS */
	uint64_t ticket, reported;     /* the last that was given out, and that is free */
	unsigned operations;           /* that the provider has */
	bool blocked;                  /* the provider has refused one for now */
	bool refused; /* a post has found the link full, so the peer needs a peer_flush */

	/* The frames before `copy_until` are also sent over TCP. */
	uint64_t copied, copy_until;
	bool copy_begun;    /* the OFI_COPY of frame `copied` has been sent */
	size_t copy_offset; /* and so has this much of its payload */

	struct ring *in;
	uint64_t received;
	bool heard;   /* a message has come over the fabric */
	bool started; /* OFI_START has come */
	bool ack_due;
	struct task ack_task;
	struct list early; /* messages that have come before their turn, by number */
	struct frame copy; /* the frame that is coming over TCP; `length` counts the rest */

	struct timer watchdog; /* runs while the link waits for the fabric */
	unsigned ticks;        /* since the link was made, while init waits for it */
	unsigned strikes;      /* probes that the peer has answered since the last progress */
	bool probing, progressed;
};

static inline struct ofi_link *ofi_link_of(const struct link *link)
{
	return OWNER(link->class, struct ofi_link, class);
}

/* NULL once the peer has ended. */
static inline struct peer *ofi_peer(const struct ofi_link *self)
{
	return self->link ? self->link->peer : NULL;
}

static inline void ofi_mark_busy(struct ofi_link *self)
{
	self->stirred = true;
	if (list_empty(&self->busy))
		list_append(&self->ofi->busy, &self->busy);
}

static inline struct record *ofi_oldest(const struct ofi_link *self)
{
	return list_empty(&self->records) ? NULL : OWNER(self->records.next, struct record, link);
}

/* The frame must not have been acknowledged. */
static inline struct record *ofi_record(const struct ofi_link *self, uint64_t number)
{
	struct list *at = self->records.next;

	while (OWNER(at, struct record, link)->header.number < number)
		at = at->next;
	return OWNER(at, struct record, link);
}

/* These functions are in ofi_memory.c. */

/* Maps and registers a ring. Returns 0 or an error number; call ofi_ring_close in either case. */
int ofi_ring_open(struct ofi *ofi, struct ring *ring, size_t bytes, uint64_t access);
void ofi_ring_close(struct ring *ring);
/* Takes over an incoming ring, and frees its memory. */
void ofi_ring_retire(struct ofi *ofi, struct ring *ring);
/* Makes the newest record borrow a payload, if that is in the memory of tutti_alloc. */
bool ofi_borrow(struct ofi_link *self, struct record *record, struct span payload);
/* Ends that, once the payload is acknowledged or copied. */
void ofi_give_back(struct ofi_link *self, struct record *record);
/* Copies borrowed payloads into the ring: all, or those that the provider has finished with. */
void ofi_copy_borrowed(struct ofi_link *self, bool all);
/* The highest ticket whose payload is free. */
uint64_t ofi_free_ticket(const struct ofi_link *self);
/* Lets the user's buffer go, once the provider no longer reads it. */
void ofi_release_allocation(struct record *record);
/* Frees a closed link. The provider must have completed or abandoned its operations. */
void ofi_link_free(struct ofi_link *self);

/* These are in ofi_control.c. */

/* Queues a step up to OFI_STOP. */
void ofi_say(struct ofi_link *self, enum ofi_step step);
/* Sends the queued steps and the copies over TCP. Returns true if it sent anything. */
bool ofi_send_control(struct ofi_link *self);
static inline bool ofi_has_control(const struct ofi_link *self)
{
	return self->steps_due || self->copied < self->copy_until;
}
/* Has all frames up to now sent over TCP too, unless they are acknowledged first. */
void ofi_copy_to_tcp(struct ofi_link *self);
/* Moves the link's frames to TCP for good. `why` must be static. */
COLD void ofi_fail(struct ofi_link *self, const char *why);
/* Logs that a rank uses TCP in place of the fabric. */
COLD void ofi_warn(struct ofi *ofi, const struct peer *peer, const char *why);
void ofi_start_watchdog(struct ofi_link *self);
/* Lets init go on without waiting any longer for this link's fabric. */
void ofi_end_switching(struct ofi_link *self);

/* These are in ofi_write.c. */

/* Like the `post` of a link, for a link that is up. */
ssize_t ofi_write(struct ofi_link *self, struct frame *frame, struct post *post);
/* Posts the operations that are due. Returns true if the provider took any. */
bool ofi_transmit(struct ofi_link *self);
/* The function of `ack_task`. */
void ofi_send_ack(struct task *task);
/* The peer has delivered this many frames. */
void ofi_acknowledge(struct ofi_link *self, uint64_t received);

/* These are in ofi_read.c. */

void ofi_on_message(struct fabric *fabric, const char *message, size_t bytes);
/* Whether the first of the early messages has its turn. */
bool ofi_has_early(const struct ofi_link *self);
void ofi_deliver_early(struct ofi_link *self);
void ofi_drop_early(struct ofi_link *self);
/* Handles a FRAME_TRANSPORT. Returns false if it is malformed. */
bool ofi_on_control(struct link *link, const struct frame *frame, const void *payload);

#endif
