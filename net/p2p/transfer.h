/* A transfer is one side of one message. It belongs to a call, and reports to a waiter. */
#ifndef NET_P2P_TRANSFER_H
#define NET_P2P_TRANSFER_H

#include "net/p2p/arrival.h"
#include "net/p2p/context.h"
#include "runtime/loop/copy_batch.h"

/* The caller's description of a send or a receive. */
struct message {
	struct call *call;
	struct waiter *waiter;
	struct span data; /* the buffer; for a tagged receive, its size is the capacity */
	uint64_t key;     /* the tag, or the collective's sequence number */
	uint32_t step;    /* numbers a collective's messages from one rank to another */
	int rank;         /* in the context; -1 for a tagged receive from any source */
	struct signature signature;
	bool repeats;   /* this send has the same payload as the previous one */
	bool alone;     /* the call of this tagged receive succeeds as soon as the receive does */
	bool allocates; /* this tagged receive gets its buffer when it is matched */
	bool streams;   /* the received bytes are not needed soon, so they bypass the cache */

	/* If set, a receive reduces: data = operand op incoming. The op must be commutative. */
	combine_fn *combine;
	union {
		struct span operand;
		void **storage; /* gets the buffer if `allocates`; the caller frees it */
	};
};

/* A pace limits how many bytes of a tagged message may move. By raising the limit, its owner
 * streams a large message through a small buffer. The waiter's task also runs as bytes move. */
struct pace {
	struct waiter waiter; /* counts only this message */
	size_t limit;         /* bytes that may move: a multiple of PACE_UNIT, or all */
	size_t moved;         /* bytes moved so far; finally the message's size */
	/* Valid while the waiter is pending and the call has not failed. */
	struct transfer *transfer;

	/* For a receive: the bytes that the owner has taken out of the buffer, and the arrival that
	 * needs them again if the message has been given back. See match_to_restore. */
	size_t consumed;
	struct arrival *given_back;

	enum bypass_state bypass; /* see bypass.h */
	uint64_t bypass_number;
};

enum transfer_state {
	SEND_BEHIND,  /* not offered yet, because of earlier sends with the same tag */
	SEND_OFFER,   /* the OFFER is queued */
	SEND_OFFERED, /* waiting for a READY */
	SEND_EAGER,   /* credit is spent, but nothing has been sent yet */
	SEND_STREAM,  /* sending data */
	SEND_KEPT,    /* all posted, but the link still uses the payload */
	RECEIVE_POSTED,
	RECEIVE_MATCHED,
	RECEIVE_COMPLETE, /* a tagged receive that has all its frames; kept until its call ends */
};

struct transfer {
	struct outgoing outgoing; /* in one of the peer's lists */
	struct list in_call, in_mailbox;
	struct mailbox *mailbox;            /* while it is in one */
	struct peer *peer;                  /* NULL until an any-source receive is matched */
	void (*retract)(struct transfer *); /* cancels a send */
	enum transfer_state state;
	bool zero_copy;
	bool steps_aside; /* later sends may finish first: see send.c */
	uint32_t granted; /* the limit of the receiver's pace, in PACE_UNITs; 0 for none */
	struct pace *pace;
	size_t moved;
	/* For a send, the number of its last offer. For a tagged receive, its position in the order
	 * of posting. */
	uint64_t mark;
	uint64_t ticket;         /* of the last payload that the link has kept, or 0 */
	struct arrival *arrival; /* the buffered message that a tagged receive has taken, or NULL */
	struct message message;  /* if tagged, `step` becomes the message's number on the link */
};

/* Creates a pending transfer. If memory has run out, fails the call and returns NULL. */
struct transfer *transfer_new(const struct message *message, struct peer *peer,
			      enum transfer_state state);
/* Appends the transfer to a mailbox's list. Without memory, fails the transfer and returns
 * false. */
bool transfer_post(struct transfer *transfer, struct mailbox *mailbox, size_t list_offset);
void transfer_unpost(struct transfer *transfer);

void pace_attach(struct pace *pace, struct transfer *transfer);
void pace_report(const struct transfer *transfer);

/* Whether both ends of the message could bypass the link, and neither has given that up. */
static inline bool transfer_bypasses(const struct transfer *transfer)
{
	return transfer->pace && transfer->pace->bypass >= BYPASS_MATCHED;
}

/* Sends the READY for a matched receive, with the limit of its pace. */
void transfer_grant(struct transfer *receive);

/* Tells the waiter that the transfer has finished. */
void transfer_count_down(struct transfer *transfer);

/* Each of these frees the transfer. */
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

/* The mailbox for a message to or from `peer`, or NULL if there is none yet. */
static inline struct mailbox *message_mailbox(const struct message *message,
					      const struct peer *peer)
{
	if (!message_tagged(message))
		return message->call->mailbox;
	return mailbox_find_tagged(message_net(message), context_id(message->call->context),
				   message->key, peer);
}

/* Copies or reduces `bytes` into the receive buffer, starting at `offset`. */
static inline void message_take(const struct message *message, size_t offset, struct span bytes)
{
	span_transfer(
		message->combine, message->streams, span_slice(message->data, offset, bytes.size),
		message->combine ? span_slice(message->operand, offset, bytes.size) : bytes, bytes);
}

void message_take_later(const struct message *message, size_t offset, struct span bytes);

/* Like message_take, for a payload in the peer's link that is not a zero-copy send. It may leave
 * the copy to the loop's batch. */
static inline void message_take_frame(const struct message *message, const struct peer *peer,
				      size_t offset, struct span bytes)
{
	if (copy_batch_takes(peer->net->loop, bytes.size) && peer->link->class->batches)
		message_take_later(message, offset, bytes);
	else
		message_take(message, offset, bytes);
}

/* Stores the next piece of a receive's message. Returns false if the piece does not fit. */
static inline bool transfer_take(struct transfer *receive, const struct frame *frame,
				 const void *payload, bool zero_copy)
{
	const struct message *message = &receive->message;

	if (!piece_fits(receive->moved, frame->length, message->data.size, message->combine))
		return false;
	if (zero_copy || receive->pace)
		message_take(message, receive->moved, span_of(payload, frame->length));
	else
		message_take_frame(message, receive->peer, receive->moved,
				   span_of(payload, frame->length));
	receive->moved += frame->length;
	if (receive->pace)
		pace_report(receive);
	return true;
}

/* Whether the sender cancelled a zero-copy send while its payload was being read. */
static inline bool payload_was_cancelled(const _Atomic uint16_t *cancelled)
{
	if (!cancelled)
		return false;
	/* Pairs with the fence in the link's `cancel`: if any byte that was read was written after
	 * the cancellation, the flag is visible too. */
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

/* The message's peer, dialled if needed. Without memory, fails the call and returns NULL. */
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

/* Whether a message of this size may be sent eagerly. Sender and receiver get the same answer. */
bool eager_sized(const struct net *net, size_t bytes, bool tagged);

#endif
