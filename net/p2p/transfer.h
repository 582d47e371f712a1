/* A transfer: one end of one message. It belongs to a call, and tells a waiter when it is done. */
#ifndef NET_P2P_TRANSFER_H
#define NET_P2P_TRANSFER_H

#include "net/p2p/arrival.h"
#include "net/p2p/context.h"

/* Its task is scheduled when its last pending transfer finishes. One that fails does not count
 * down: the call fails instead. */
struct waiter {
	struct task task;
	unsigned pending;
};

/* What the caller says of a message. */
struct message {
	struct call *call;
	struct waiter *waiter;
	struct span data; /* what to send, or where to receive; a tagged receive's capacity */
	uint64_t key;     /* the tag, or the collective's sequence number */
	uint32_t step;    /* of a collective: unique among its messages from one rank to another */
	int rank;         /* in the context; -1 for a tagged receive from any */
	struct signature signature;
	bool repeats; /* a send has the very bytes of the send before it */
	bool alone;   /* a tagged receive's call succeeds as soon as the receive does */
	bool streams; /* a receive's bytes are not needed soon, and go past the cache */

	/* A receive may combine: data = operand op incoming, where the order cannot matter. */
	combine_fn *combine;
	struct span operand;
};

/* Lets a tagged message of any size pass through a window of memory that moves along it. The
 * waiter's task is scheduled as bytes move, too. */
struct pace {
	struct waiter waiter;      /* of this message alone */
	size_t limit;              /* bytes that may move: a multiple of PACE_UNIT, or all */
	size_t moved;              /* and in the end, the message's size */
	struct transfer *transfer; /* while the waiter is pending and the call has not failed */

	/* Of a receive: the bytes that have left the window, and the arrival that needs them if the
	 * message has been given back. See match_to_restore. */
	size_t consumed;
	struct arrival *given_back;
};

enum transfer_state {
	SEND_BEHIND,  /* is not offered yet, because of earlier messages with its tag */
	SEND_OFFER,   /* its offer is queued */
	SEND_OFFERED, /* waits to be asked for */
	SEND_EAGER,   /* its credit is paid, and none of it has gone */
	SEND_STREAM,  /* the peer expects its bytes */
	SEND_KEPT,    /* waits to be read in place */
	RECEIVE_POSTED,
	RECEIVE_MATCHED,
	RECEIVE_COMPLETE, /* is tagged, needs no more frames, and lasts until its call ends */
};

struct transfer {
	struct outgoing outgoing; /* in one of the peer's lists */
	struct list in_call, in_mailbox;
	struct mailbox *mailbox;            /* while it is in one */
	struct peer *peer;                  /* NULL while a receive from any has not matched */
	void (*retract)(struct transfer *); /* of a send: undoes what it has begun */
	enum transfer_state state;
	bool zero_copy;
	bool steps_aside; /* see send.c */
	uint32_t granted; /* by a send's paced receiver, in PACE_UNITs; 0 for all */
	struct pace *pace;
	size_t moved;
	/* A send has the number of its last offer here, and a tagged receive its place in the order
	 * of posting. */
	uint64_t mark;
	uint64_t ticket;         /* of the last payload of a send that the link has kept, or 0 */
	struct arrival *arrival; /* that a tagged receive has taken, or NULL */
	struct message message;  /* a tagged one's step becomes its number on the link */
};

/* A pending transfer in no queue or mailbox. NULL, with the call failed, if memory has run out. */
struct transfer *transfer_new(const struct message *message, struct peer *peer,
			      enum transfer_state state);
/* Puts it in one of its mailbox's lists. False, with the transfer failed, without memory. */
bool transfer_post(struct transfer *transfer, struct mailbox *mailbox, size_t list_offset);
void transfer_unpost(struct transfer *transfer);

void pace_attach(struct pace *pace, struct transfer *transfer);
void pace_report(const struct transfer *transfer);

/* Tells the sender of a matched receive how much it may send. */
void transfer_grant(struct transfer *receive);

/* Tells its waiter that it is done. */
void transfer_count_down(struct transfer *transfer);

/* Each of these frees it. */
void transfer_finish(struct transfer *transfer);
void transfer_cancel(struct transfer *transfer);
COLD void transfer_fail(struct transfer *transfer, const struct error_info *error_info);

static inline bool message_tagged(const struct message *message)
{
	return message->call->sequence == 0;
}

static inline struct net *message_net(const struct message *message)
{
	return message->call->context->net;
}

/* The mailbox for a message to or from `peer`, if there is one yet. */
static inline struct mailbox *message_mailbox(const struct message *message,
					      const struct peer *peer)
{
	if (!message_tagged(message))
		return message->call->mailbox;
	return mailbox_find_tagged(message_net(message), context_id(message->call->context),
				   message->key, peer);
}

/* Copies or combines bytes of a message into its receive, starting at `offset`. */
static inline void message_take(const struct message *message, size_t offset, struct span bytes)
{
	struct span to = span_slice(message->data, offset, bytes.size);

	if (message->combine && message->streams)
		span_combine_streaming(message->combine, to,
				       span_slice(message->operand, offset, bytes.size), bytes);
	else if (message->combine)
		span_combine(message->combine, to, span_slice(message->operand, offset, bytes.size),
			     bytes);
	else if (message->streams)
		span_stream(to, bytes);
	else
		span_copy(to, bytes);
}

/* Takes the next piece of a receive's message. False if it does not fit. */
static inline bool transfer_take(struct transfer *receive, const struct frame *frame,
				 const void *payload)
{
	const struct message *message = &receive->message;

	if (!piece_fits(receive->moved, frame->length, message->data.size, message->combine))
		return false;
	message_take(message, receive->moved, span_of(payload, frame->length));
	receive->moved += frame->length;
	if (receive->pace)
		pace_report(receive);
	return true;
}

/* Whether the sender took back a lent payload while it was being read. */
static inline bool payload_was_cancelled(const _Atomic uint16_t *cancelled)
{
	if (!cancelled)
		return false;
	/* Pairs with the fence in the link's withdraw: if any byte that was read came from after
	 * the withdrawal, so does the flag. */
	atomic_thread_fence(memory_order_seq_cst);
	return *cancelled;
}

static inline struct frame message_frame(const struct message *message, enum frame_type type)
{
	return (struct frame){.type = type,
			      .tagged = message_tagged(message),
			      .step = message->step,
			      .context = context_id(message->call->context),
			      .key = message->key,
			      .signature = message->signature};
}

/* The peer at the other end, dialled if need be. NULL, with the call failed, without memory. */
static inline struct peer *message_peer(const struct message *message)
{
	struct net *net = message_net(message);
	struct peer *peer = peer_of(net, context_member(message->call->context, message->rank));

	if (!peer)
		call_fail(message->call, &net->dropped_out);
	else if (peer->state == PEER_IDLE)
		peer_dial(peer);
	return peer;
}

/* Whether a message of this size is ever sent eagerly. Both ends can tell. */
bool eager_sized(const struct net *net, size_t bytes, bool tagged);

#endif
