/* A peer is a rank (possibly this one) with its link, its queue of outgoing frames and its credit.
 *
 * This module separates the transports from the protocols of p2p/ and fault/. Links report their
 * events to it, and it passes them on to `net->handlers`. */
#ifndef NET_PEER_PEER_H
#define NET_PEER_PEER_H

#include "net/peer/link.h"
#include "net/peer/peer_table.h"
#include "net/peer/transport.h"

enum peer_state {
	PEER_IDLE,
	PEER_DIALLING,
	PEER_OPEN,
	PEER_ENDED
};

/* An entry in a peer's queue. Entries take turns to post one frame each, so a small message never
 * waits long behind a large one. */
struct outgoing {
	struct list link;
	ssize_t (*post_next)(struct peer *, struct outgoing *); /* returns the result of `post` */
	unsigned patience; /* how many more entries without patience may overtake this one */
};

struct context;

/* The protocols' handlers for the events of peers and contexts. net/dispatch.c fills them in. */
struct net_handlers {
	/* These return false if the frame is malformed. `cancelled` is as for peer_receive. */
	bool (*data)(struct peer *, const struct frame *, const void *payload,
		     const _Atomic uint16_t *cancelled);
	bool (*control[FRAME_TYPES])(struct peer *, const struct frame *, const void *payload);
	/* See peer_destination, peer_completed and peer_broken below. */
	struct span (*destination)(struct peer *, const struct frame *);
	bool (*completed)(struct peer *, uint64_t ticket);
	void (*broken)(struct peer *, enum loss why);
	/* Fails the transfers that wait for the peer. */
	void (*fail_transfers)(struct peer *, const struct error_info *);
	void (*ended)(struct peer *);
	/* Gives pending collectives a moment to use a lost peer's last frames, then fails them. */
	void (*start_grace)(struct peer *lost);
	void (*context_closed)(struct context *);
	void (*context_freed)(struct context *);
};

/* The state of a peer that cannot be reached: see net/fault/suspicion.h. */
struct suspicion {
	struct timer timer; /* runs while the peer is suspected */
	int64_t ticked_at;
	int64_t lasted, asks_at; /* these count from the start of the trouble */
	int64_t tried_at;        /* and so does the start of the last attempt that has failed */
	enum loss why;
	bool reached;   /* another rank has reached the peer's host */
	bool confirmed; /* a rank on another host has failed to */
};

struct peer {
	struct net *net;
	int rank;
	enum peer_state state;
	struct link *link; /* while open */
	struct list queue;
	struct list kept;   /* zero-copy sends whose payload the link still uses, oldest first */
	struct list paused; /* sends that have reached the limit of a pace (see transfer.h) */

	/* Credit is flow control for eager messages: the bytes of the peer's memory that this rank
	 * may still fill. The peer returns credit as it frees that memory. */
	size_t credit;
	size_t held; /* credit that the peer has spent here, and has not got back yet */
	size_t owed; /* the part of `held` that is free, and goes back with the next frame */
	uint32_t last_message; /* the number of the last tagged message to the peer */
	uint32_t waiting;      /* our rendezvous sends that wait for the peer's READY */
	uint32_t tagged_sends; /* our tagged sends that still have bytes to send */
	uint64_t offers_made, offers_seen;
	uint32_t asks;  /* ASK frames sent since the peer's last OFFER */
	bool asked_all; /* one of those ASK frames was for every tag */
	bool holding;   /* the peer has rendezvous sends waiting, so new receives must ask */
	bool credit_queued;
	struct {
		bool known;
		uint32_t step;
		uint64_t context, tag;
	} unmatched; /* the peer's last tagged OFFER that found no receive, until it finds one */

	bool linked;      /* the link has been open at some time */
	bool interrupted; /* the link is open, but has no connection until it is dialled again */
	bool answer_due;  /* the peer may already count the link that is being dialled as open */
	bool heard;       /* a frame has arrived from the peer */
	bool told_goodbye;
	bool is_neighbour; /* in some overlay, so its link must be able to prove its death */
	bool lost; /* the job counts the peer as lost, though its link may still deliver frames */
	bool dead; /* the peer is proven to take no part in any later agreement: see loss.h */
	bool lost_alone;     /* see LOST_ALONE */
	bool announced_dead; /* this rank has told the others that the peer is dead */
	bool disowned;       /* see peer_disown */
	bool undelivered;    /* the link broke during finalize, before `due` was delivered */
	uint8_t cause;       /* an enum cause, once the peer has ended or is lost */
	uint8_t loss;
	char *eviction;            /* who has evicted the peer and why, or NULL */
	int dial_error;            /* the errno of the last dial that failed for a local reason */
	unsigned controls;         /* how many control frames are queued */
	struct link_position due;  /* where the last message of a successful operation ends */
	struct delivery *delivery; /* the newest record for this peer: see delivery.h */
	struct connection *dial;
	struct suspicion suspicion;
	struct timer grace;
	struct list known, unflushed;
	uint64_t bytes_sent, bytes_received; /* of payload */
	const char *transport;               /* the name of the link's class, once it has opened */
	uint64_t reconnections;
	int64_t wait_ns; /* see tutti_link_counters */
};

struct peer *peer_new(struct net *net, int rank);

/* Returns the peer, creating it on first use. Without memory, drops out and returns NULL. */
static inline struct peer *peer_of(struct net *net, int rank)
{
	struct peer *peer = net->peers[rank];

	return peer ? peer : peer_new(net, rank);
}

/* Logs a line such as "rank 2 EVENT rank 3 (node7, pid 4410): MORE". */
COLD void peer_log(const struct peer *peer, const char *event, const char *more);

/* Starts to open the link, if the peer is still idle. */
void peer_dial(struct peer *peer);
void peer_open(struct peer *peer, struct link *link);

/* The open link has lost its connection, and its transport is to dial again. Nothing fails. */
void peer_interrupt(struct peer *peer);
/* The link has a connection again. */
void peer_resume(struct peer *peer);

/* Closes the link permanently, and fails every transfer with this peer with `cause`. */
void peer_end(struct peer *peer, enum cause cause);
/* Disowns the peer: this rank may continue without it, so from now on the peer must not take the
 * end of this rank as proof of death. net/fault/loss.h explains why. */
void peer_disown(struct peer *peer);

static inline struct frame peer_goodbye(const struct peer *peer)
{
	return (struct frame){.type = FRAME_GOODBYE, .total = !peer->disowned};
}

/* The error for an operation that needs an ended or lost peer. */
struct error_info peer_error_info(const struct peer *peer);

/* Appends an entry to the peer's queue, which a task sends later. */
void peer_enqueue(struct peer *peer, struct outgoing *outgoing);

/* Queues a copy of a control frame. `peer` may be NULL. */
void peer_notify(struct peer *peer, const struct frame *frame, const void *payload);
/* Like peer_notify, but drops the frame if the queue is long. A FRAME_PROBE recovers from that. */
void peer_try_notify(struct peer *peer, const struct frame *frame, const void *payload);

/* Posts one frame on the open link, bypassing the queue. */
static inline ssize_t peer_post(struct peer *peer, struct frame *frame, struct post *post)
{
	size_t owed = peer->owed;

	frame->credit = (uint32_t)owed;
	frame->holding = peer->waiting > 0;
	peer->owed = 0; /* before the post, since the link to this rank itself delivers inside it */
	peer->held -= owed;

	ssize_t sent = peer->link->class->post(peer->link, frame, post);
	if (sent == LINK_FULL) {
		peer->owed += owed;
		peer->held += owed;
	} else {
		peer->bytes_sent += (size_t)sent;
	}
	return sent;
}

static inline ssize_t peer_post_header(struct peer *peer, struct frame frame)
{
	return peer_post(peer, &frame, &(struct post){0});
}

static inline bool peer_credit_is_valid(const struct peer *peer, const struct frame *frame)
{
	return frame->credit <= peer->net->allowance - peer->credit;
}

/* Applies the header fields that every frame carries, and counts the received bytes. */
static inline void peer_apply_header(struct peer *peer, const struct frame *frame)
{
	peer->heard = true;
	peer->holding = frame->holding;
	peer->bytes_received += frame->length;
	peer->credit += frame->credit;
}

/* A link that was given POST_MORE calls this, so that net_push later calls its `push`. */
static inline void link_defer(struct net *net, struct link *link)
{
	if (!link->deferred) {
		link->deferred = true;
		link->next_deferred = net->deferred;
		net->deferred = link;
	}
}

/* Wakes the peers after posts with POST_MORE. It must be called before the lock is released. */
static inline void net_push(struct net *net)
{
	for (struct link *link; (link = net->deferred);) {
		net->deferred = link->next_deferred;
		link->deferred = false;
		link->class->push(link);
	}
}

/* The credit that an eager message costs: the most pool memory that its receiver needs for it. */
static inline size_t eager_cost(size_t bytes)
{
	return 384 + (bytes <= 64 ? 64 : (size_t)1 << (64 - __builtin_clzl(bytes - 1)));
}

/* Returns the credit of an eager message to its sender, once the message's memory is free. */
void peer_return_credit(struct peer *peer, size_t cost);

/* Whether closing the peer's link now could lose data of a successful operation. */
bool peer_has_undelivered(struct peer *peer);

/* Links call the following functions to report their events. */

/* A frame has arrived. A link may pass a data frame in pieces, each as a frame of its own. In a
 * zero-copy send, the payload is valid only if `*cancelled` is still 0 after it has been read. */
void peer_receive(struct peer *peer, const struct frame *frame, const void *payload,
		  const _Atomic uint16_t *cancelled);

/* Returns the buffer into which the next bytes of a data frame would be copied, or an empty span. A
 * link may read them directly into it, and then passes that address to peer_receive. */
static inline struct span peer_destination(struct peer *peer, const struct frame *frame)
{
	return peer->net->handlers->destination(peer, frame);
}

/* The link has room again. Returns true if any queued frame was posted. */
bool peer_flush(struct peer *peer);

/* The kept payloads with tickets up to `ticket` are free. Returns true if that finished a send. */
static inline bool peer_completed(struct peer *peer, uint64_t ticket)
{
	return peer->net->handlers->completed(peer, ticket);
}

/* The link has ended without a goodbye. A link with proof that the peer's process has ended sets
 * `peer->dead` first. */
static inline void peer_broken(struct peer *peer, enum loss why)
{
	peer->net->handlers->broken(peer, why);
}

/* Whether the peer's entry in the table can be given back. A process that may be running keeps its
 * entry, because the listener tells a dialler with an unknown identity that it is lost. */
static inline bool peer_is_spent(const struct peer *peer)
{
	const struct net *net = peer->net;

	return peer->rank >= net->size && peer->state == PEER_ENDED &&
	       net->tenancies[peer->rank].state >= TENANT_ADMITTED &&
	       !net->tenancies[peer->rank].contexts;
}

/* Frees a peer that has ended, and to which nothing refers any more. */
void peer_free(struct peer *peer);

void peers_flush(struct task *task);
void peers_free(struct net *net);

#endif
