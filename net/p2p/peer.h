/* A peer: another rank, or this one, with its link, its queue of frames and its credit. */
#ifndef NET_P2P_PEER_H
#define NET_P2P_PEER_H

#include "net/net.h"
#include "net/transport/link.h"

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
	bool notice; /* a single frame that the queue owns; else a struct transfer */
};

struct peer {
	struct net *net;
	int rank;
	enum peer_state state;
	struct link *link; /* while open */
	struct list queue;
	struct list lent;   /* sends that it has yet to read, oldest first */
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
	unsigned notices;          /* in the queue */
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

/* Sends one frame on the open link, bypassing the queue. `ticket` is NULL unless it is lent. */
static inline ssize_t peer_emit(struct peer *peer, struct frame *frame, struct span payload,
				uint64_t *ticket)
{
	const struct link_class *class = peer->link->class;
	size_t owed = peer->owed;

	frame->credit = (uint32_t)owed;
	frame->holding = peer->waiting > 0;
	peer->owed = 0; /* first, since the link to oneself delivers at once */
	peer->held -= owed;

	ssize_t sent = ticket ? class->lend(peer->link, frame, payload, ticket)
			      : class->send(peer->link, frame, payload);
	if (sent == LINK_FULL) {
		peer->owed += owed;
		peer->held += owed;
	} else {
		peer->bytes_sent += (size_t)sent;
	}
	return sent;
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

/* Between these two, links may put off the costly end of a send, and so do it once for several. */
static inline void net_cork(struct net *net, bool several_peers)
{
	net->corking = several_peers;
}

static inline void net_uncork(struct net *net)
{
	net->corking = false;
	for (struct link *link; (link = net->corked);) {
		net->corked = link->next_corked;
		link->corked = false;
		link->class->uncork(link);
	}
}

/* For a link: true if its uncork will be called. */
static inline bool net_defer(struct net *net, struct link *link)
{
	if (net->corking && !link->corked) {
		link->corked = true;
		link->next_corked = net->corked;
		net->corked = link;
	}
	return net->corking;
}

/* Gives back the credit of an eager message whose memory is free again. */
void peer_repay(struct peer *peer, size_t cost);

void peers_flush(struct task *task);
void peers_free(struct net *net);

#endif
