/* Contexts, calls and mailboxes: a group, an operation and its messages, as this layer sees them.
 */
#ifndef NET_P2P_CONTEXT_H
#define NET_P2P_CONTEXT_H

#include "net/p2p/details.h"
#include "net/peer/peer.h"
#include "net/tuning.h"

struct history_entry {
	uint64_t sequence;
	struct signature signature;
	int32_t rank; /* these three as in its error info */
	int16_t code;
	uint8_t cause;
	bool told; /* error info on it has been passed on */
};

/* A context is unborn while only a peer has spoken of it. After its last user it stays as a
 * tombstone, so that late frames are known to be late, until TOMBSTONES more have closed. */
enum context_state {
	CONTEXT_UNBORN,
	CONTEXT_OPEN,
	CONTEXT_CLOSED
};

struct context {
	struct table_entry entry; /* its id, which is the same on all its ranks, and 0 */
	struct net *net;
	enum context_state state;
	unsigned users;
	struct list link; /* in the net's list of open contexts, or of tombstones */
	struct list mailboxes;
	int size, rank;
	int *members;      /* their ranks in the world; NULL for the world itself */
	uint64_t sequence; /* of the last collective called */
	uint64_t votes;    /* agreements called */
	struct list calls;
	struct history_entry *history; /* by sequence number, modulo HISTORY */
	struct details *details; /* likewise, of those with a digest; NULL until there is one */

	struct peer *lost;         /* the first member to be lost */
	struct error_info *broken; /* a mismatch, which fails that collective and all later ones */
	struct timer patience;     /* runs while `broken` waits for the other side's details */
	struct query *query;
	struct agreements *agreements;
};

/* One operation. Its owner sets the fields from `signature` to `outvoted` before it opens it. */
struct call {
	struct context *context;
	struct list link;        /* in the context's list, in the order of opening */
	uint64_t sequence;       /* 0 for tagged messages */
	struct mailbox *mailbox; /* of a collective, once it is registered */
	struct list transfers;
	struct list received;        /* its tagged receives that need no more frames */
	struct delivery *deliveries; /* see delivery.h */
	int source;          /* what the last tagged receive matched, by the context's ranks */
	unsigned post_flags; /* for its sends that can be posted at once: see link.h */
	unsigned spins;      /* polls that its receives may still spend waiting for a frame */
	uint64_t count;

	struct signature signature;
	struct task failed; /* scheduled when there is error info; it has to close the call */
	void (*describe)(const struct call *, struct details *);
	struct task *outvoted;        /* needed only if the signature has `negotiation` */
	struct error_info error_info; /* only the cause is set until it has failed */
};

/* Ranks may negotiate which backend runs a collective, with the `negotiation` bit of its signature.
 * The protocol for that belongs to the backend, which gives net_join these functions. */
struct negotiator {
	/* Gets each frame that a pending call has not simply accepted. `ours` is NULL if the call
	 * is forgotten. True if the call is pending and wants the frame after all. */
	bool (*on_frame)(struct peer *, const struct frame *, struct call *,
			 const struct signature *ours);
	/* A call has been opened, and messages may have arrived for it already. */
	void (*catch_up)(struct call *);
	/* A peer ended this call too long ago to say how. */
	void (*on_forgotten)(struct call *, const struct peer *);
	/* True if the call goes on in spite of this failure. */
	bool (*outlives)(struct call *, const struct error_info *);
};

/* Where the two ends of messages meet: those of one collective, those with one peer and tag, or
 * those from any source with one tag. It exists only while it holds something. Each list is in
 * order of posting or arrival. */
struct mailbox {
	struct table_entry entry;
	struct list in_context;
	struct call *call;             /* the collective, once this rank has called it */
	struct error_info *error_info; /* on one that it has not called yet */
	struct peer *peer;             /* of tagged messages, unless they are from any source */
	struct list receives;
	struct list arrivals; /* messages that came before their receive */
	struct list sends;
};

static inline bool mailbox_is_for_any(const struct mailbox *mailbox)
{
	return mailbox->entry.key[0] & 1 && !mailbox->peer;
}

static inline uint64_t context_id(const struct context *context)
{
	return context->entry.key[0];
}

static inline int context_member(const struct context *context, int rank)
{
	return context->members ? context->members[rank] : rank;
}

/* The inverse, or -1. */
int context_rank_of(const struct context *context, int world_rank);

/* With one user. `members` is copied. NULL if memory has run out. Ids are even. */
struct context *context_open(struct net *net, uint64_t id, const int *members, int size, int rank);
void context_release(struct context *context);

/* The id of the group that is made from `parent` in the way that `identity` stands for. */
static inline uint64_t context_child(const struct context *parent, uint64_t identity)
{
	return hash_mix(context_id(parent), identity) << 1;
}

/* Leaves a tombstone for a group that other ranks may have made, and that this rank never will.
 * Their collectives on it then fail when they probe this rank. */
void context_forgo(struct net *net, uint64_t id);

static inline struct context *context_find(const struct net *net, uint64_t id)
{
	return (struct context *)table_find(&net->contexts, id, 0);
}

/* Like context_find, but makes an unborn context where it can. */
struct context *context_expect(struct net *net, uint64_t id);

/* The overlay: each rank's neighbours are 1, 2, 4 and so on places before and after it. Starting
 * from zero, each call gives the next one's rank in the world, and at last -1. */
struct neighbours {
	int turn;
};
int context_neighbour(const struct context *context, struct neighbours *walk);

/* Gossips a frame to every neighbour. */
void context_spread(struct context *context, const struct frame *frame, const void *payload);

/* Sends the failure of a collective to every neighbour, or to one peer. */
void context_spread_error(struct context *context, uint64_t sequence,
			  const struct error_info *error_info);
void peer_tell_error(struct peer *peer, uint64_t context, uint64_t sequence,
		     const struct error_info *error_info);

/* What is remembered of a finished collective, or NULL. */
static inline struct history_entry *context_recall(const struct context *context, uint64_t sequence)
{
	struct history_entry *memory =
		context->history ? &context->history[sequence % HISTORY] : NULL;

	return memory && sequence && memory->sequence == sequence ? memory : NULL;
}

void contexts_free(struct net *net);

/* Lets frames find a collective. One that is still open needs this before any link is read again.
 * NULL, with the call failed, if memory has run out. */
struct mailbox *call_register(struct call *call);

static inline bool call_failed(const struct call *call)
{
	return call->error_info.cause != CAUSE_NONE;
}

/* The first error info stands. A collective's is passed on to the other ranks. */
COLD void call_fail(struct call *call, const struct error_info *error_info);
COLD void call_fail_here(struct call *call, enum cause cause, int code);

/* A collective's mailbox, or NULL. */
static inline struct mailbox *mailbox_find(const struct net *net, uint64_t context,
					   uint64_t sequence)
{
	return (struct mailbox *)table_find(&net->mailboxes, context, sequence);
}

/* Context ids are even, and these keys are odd. */
static inline uint64_t tagged_key(uint64_t context, const struct peer *peer)
{
	return (context | 1) + (peer ? ((uint64_t)peer->rank + 1) * 0x5851f42d4c957f2e : 0);
}

/* `peer` is NULL for the mailbox of any source. */
static inline struct mailbox *mailbox_find_tagged(const struct net *net, uint64_t context,
						  uint64_t tag, const struct peer *peer)
{
	return (struct mailbox *)table_find(&net->mailboxes, tagged_key(context, peer), tag);
}

static inline struct mailbox *mailbox_of(const struct peer *peer, const struct frame *frame)
{
	return frame->tagged ? mailbox_find_tagged(peer->net, frame->context, frame->key, peer)
			     : mailbox_find(peer->net, frame->context, frame->key);
}

/* Whether nothing has come for the next collective, and nothing dooms it. */
static inline bool context_is_quiet(const struct context *context)
{
	const struct net *net = context->net;

	return !context->broken && !context->lost && !net->dropped_out.cause &&
	       !(net->mailboxes.count &&
		 mailbox_find(net, context_id(context), context->sequence + 1));
}

/* The next collective has succeeded without a call. Returns its sequence number. */
static inline uint64_t context_remember_next(struct context *context,
					     const struct signature *signature)
{
	uint64_t sequence = ++context->sequence;

	context->history[sequence % HISTORY] =
		(struct history_entry){.sequence = sequence, .signature = *signature};
	return sequence;
}

/* These return NULL if memory has run out. The first two make a mailbox that does not exist yet,
 * and the last two make its context too if need be. */
struct mailbox *mailbox_new_tagged(struct context *context, uint64_t tag, struct peer *peer);
struct mailbox *mailbox_expect(struct net *net, uint64_t context, uint64_t sequence);
struct mailbox *mailbox_open_tagged(struct net *net, uint64_t context, uint64_t tag,
				    struct peer *peer);
/* Frees a mailbox that has no transfers, with whatever has arrived in it. */
void mailbox_clear(struct net *net, struct mailbox *mailbox);
/* Frees it if it holds nothing. */
void mailbox_tidy(struct net *net, struct mailbox *mailbox);

#endif
