/* A peer is another rank, or this one, with its link, its queue of frames and its credit.
 *
 * This module lies between the transports and the protocols of p2p/ and fault/, so that neither
 * side knows the other. Links report to it, and it passes their reports on to `net->handlers`. */
#ifndef NET_PEER_PEER_H
#define NET_PEER_PEER_H

#include "net/peer/link.h"
#include "net/peer/transport.h"

enum peer_state {
	PEER_IDLE,
	PEER_DIALLING,
	PEER_OPEN,
	PEER_ENDED
};

/* Something in a peer's queue. Each gets one frame in its turn, so nothing small waits long behind
 * anything large. */
struct outgoing {
	struct list link;
	ssize_t (*post_next)(struct peer *, struct outgoing *); /* returns what the link did */
};

struct context;

/* What the protocols do about the events of peers and contexts. net/dispatch.c fills it in. */
struct net_handlers {
	/* These return false if the frame is malformed. `cancelled` is as for peer_receive. */
	bool (*data)(struct peer *, const struct frame *, const void *payload,
		     const _Atomic uint16_t *cancelled);
	bool (*control[FRAME_TYPES])(struct peer *, const struct frame *, const void *payload);
	/* See the functions of the same names below. */
	struct span (*landing)(struct peer *, const struct frame *);
	bool (*completed)(struct peer *, uint64_t ticket);
	void (*broken)(struct peer *, enum loss why);
	/* Fails the transfers that wait for the peer. */
	void (*fail_transfers)(struct peer *, const struct error_info *);
	void (*ended)(struct peer *);
	/* Gives pending collectives a moment to use what a lost peer has sent, then fails them. */
	void (*start_grace)(struct peer *lost);
	void (*context_closed)(struct context *);
	void (*context_freed)(struct context *);
};

struct peer {
	struct net *net;
	int rank;
	enum peer_state state;
	struct link *link; /* while open */
	struct list queue;
	struct list kept;   /* sends whose payload the link still uses, oldest first */
	struct list paused; /* sends that have reached the limit of a pace, at either end */

	size_t credit;         /* what we may still send eagerly */
	size_t held;           /* what its eager messages have cost, and we have not given back */
	size_t owed;           /* the part of that which is free again */
	uint32_t last_message; /* numbers tagged messages */
	uint32_t waiting;      /* our sends that wait for its receives */
	uint32_t tagged_sends; /* ours that still have bytes to send */
	uint64_t offers_made, offers_seen;
	uint32_t asks;  /* since its last offer */
	bool asked_all; /* and the last of them was for every tag */
	bool holding;   /* its sends wait for our receives, which therefore have to ask */
	bool credit_queued;

	bool linked; /* it has been open */
	bool heard;  /* a frame has come */
	bool told_goodbye;
	bool lost; /* the job counts it as lost, though its link may still be draining */
	bool dead; /* there is proof that it takes no part in any later agreement: see loss.h */
	bool announced_dead; /* this rank has passed that proof on */
	bool disowned;    /* this rank may go on without it, and so must not count as dead to it */
	bool undelivered; /* its link broke during finalize, with data still due to it */
	uint8_t cause;    /* once ended or lost */
	uint8_t loss;
	int dial_error;            /* an errno of this rank's own, from the last attempt */
	unsigned controls;         /* in the queue */
	struct link_position due;  /* the end of the last message of a successful operation */
	struct delivery *delivery; /* the newest one for it, while that call is open */
	struct connection *dial;
	struct timer grace;
	struct list known, unflushed;
	uint64_t bytes_sent, bytes_received; /* of payload */
	const char *transport;               /* the name of its link, once it has been open */
};

struct peer *peer_new(struct net *net, int rank);

/* NULL if memory has run out, which collapses the net. */
static inline struct peer *peer_of(struct net *net, int rank)
{
	struct peer *peer = net->peers[rank];

	return peer ? peer : peer_new(net, rank);
}

/* Logs "rank 2 ", `event`, "rank 3 (node7, pid 4410)" and `more`. */
COLD void peer_log(const struct peer *peer, const char *event, const char *more);

/* Starts to open the link, unless that has been done. */
void peer_dial(struct peer *peer);
void peer_open(struct peer *peer, struct link *link);

/* Ends the link for good, and fails every transfer with this peer for `cause`. */
void peer_end(struct peer *peer, enum cause cause);
/* From now on, the end of this rank is no proof to the peer that it is dead. */
void peer_disown(struct peer *peer);

static inline struct frame peer_goodbye(const struct peer *peer)
{
	return (struct frame){.type = FRAME_GOODBYE, .total = !peer->disowned};
}

/* Why work that needs an ended or lost peer fails. */
struct error_info peer_error_info(const struct peer *peer);

/* Puts something at the end of the queue, to be sent by a task. */
void peer_enqueue(struct peer *peer, struct outgoing *outgoing);

/* Queues a copy of a frame that has to arrive. */
void peer_notify(struct peer *peer, const struct frame *frame, const void *payload);
/* Likewise for news that a probe would bring again, which is dropped when much is queued. */
void peer_gossip(struct peer *peer, const struct frame *frame, const void *payload);

/* Posts one frame on the open link, bypassing the queue. */
static inline ssize_t peer_post(struct peer *peer, struct frame *frame, struct post *post)
{
	size_t owed = peer->owed;

	frame->credit = (uint32_t)owed;
	frame->holding = peer->waiting > 0;
	peer->owed = 0; /* first, since the link to oneself delivers at once */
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

/* Likewise for a frame without a payload. */
static inline ssize_t peer_post_header(struct peer *peer, struct frame frame)
{
	return peer_post(peer, &frame, &(struct post){0});
}

static inline bool peer_believes(const struct peer *peer, const struct frame *frame)
{
	return frame->credit <= peer->net->allowance - peer->credit;
}

/* Notes what every frame tells of its sender. */
static inline void peer_hear(struct peer *peer, const struct frame *frame)
{
	peer->heard = true;
	peer->holding = frame->holding;
	peer->bytes_received += frame->length;
	peer->credit += frame->credit;
}

/* For a link that was given POST_MORE: has its `push` called by net_push. */
static inline void link_defer(struct net *net, struct link *link)
{
	if (!link->deferred) {
		link->deferred = true;
		link->next_deferred = net->deferred;
		net->deferred = link;
	}
}

/* Must follow posts with POST_MORE, before the lock is released. */
static inline void net_push(struct net *net)
{
	for (struct link *link; (link = net->deferred);) {
		net->deferred = link->next_deferred;
		link->deferred = false;
		link->class->push(link);
	}
}

/* The most memory that an eager message can take up at its receiver, as the pool rounds it. */
static inline size_t eager_cost(size_t bytes)
{
	return 384 + (bytes <= 64 ? 64 : (size_t)1 << (64 - __builtin_clzl(bytes - 1)));
}

/* Gives back the credit of an eager message whose memory is free again. */
void peer_repay(struct peer *peer, size_t cost);

/* Whether closing the peer's link now could lose data of a successful operation. */
bool peer_has_undelivered(struct peer *peer);

/* The rest is what a link reports. */

/* A frame has arrived. A link may hand a data frame over in pieces, each as a frame of its own. If
 * the sender has kept the payload, it is good only if `*cancelled` is still 0 after it was read. */
void peer_receive(struct peer *peer, const struct frame *frame, const void *payload,
		  const _Atomic uint16_t *cancelled);

/* The address to which the next bytes of a data frame would be copied, or an empty span. A link may
 * read them straight there, and then passes that address to peer_receive. */
static inline struct span peer_landing(struct peer *peer, const struct frame *frame)
{
	return peer->net->handlers->landing(peer, frame);
}

/* The link has room again. True if any queued frame was posted. */
bool peer_flush(struct peer *peer);

/* The payloads with tickets up to this one are free. True if that has finished a send. */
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

void peers_flush(struct task *task);
void peers_free(struct net *net);

#endif
