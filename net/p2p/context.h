/* Contexts, calls and mailboxes: a group, an operation and its messages, as this layer sees them.
 * Like the context of an MPI communicator, a context keeps a group's messages apart from all
 * others. */
#ifndef NET_P2P_CONTEXT_H
#define NET_P2P_CONTEXT_H

#include "net/p2p/details.h"
#include "net/peer/peer.h"
#include "net/tuning.h"

struct history_entry {
	uint64_t sequence;
	struct signature signature;
	int32_t rank; /* `rank`, `code` and `cause` are from the collective's error info */
	int16_t code;
	uint8_t cause;
	bool told; /* an error of this collective has been sent to the neighbours */
};

/* A context is unborn if peers have sent frames for it before this rank has opened it. A closed one
 * stays as a tombstone, by which late frames are recognised, until TOMBSTONES more have closed. */
enum context_state {
	CONTEXT_UNBORN,
	CONTEXT_OPEN,
	CONTEXT_CLOSED
};

struct revocation {
	int32_t by;    /* the identity of the process that has revoked the context */
	bool recovers; /* it has done so in order to recover */
	char reason[REASON_SIZE];
};

struct context {
	struct table_entry entry; /* the key is {id, 0}; the id is the same on all members */
	struct net *net;
	enum context_state state;
	unsigned users;
	struct list link; /* in the net's list of open contexts, or of tombstones */
	struct list mailboxes;
	int size, rank;
	int *members;      /* world ranks; NULL for the world itself */
	uint64_t sequence; /* of the last collective called */
	uint64_t votes;    /* how many agreements have been called */
	struct list calls;
	struct history_entry *history; /* finished collectives, by sequence number % HISTORY */
	/* Indexed like `history`; allocated for the first call with a digest. */
	struct details *details;

	struct peer *lost;          /* the first member to be lost */
	struct error_info *broken;  /* a mismatch, which fails that collective and all later ones */
	struct timer details_timer; /* runs while `broken` lacks the other side's details */
	struct revocation *revoked; /* see fault/revocation.h */
	bool is_settled; /* a grow or a recover has shown that every member has had the last flood
			  */
	struct query *query;
	struct agreements *agreements;

	/* The overlay that brings news of the members: see fault/membership.h. The context has a
	 * use of it, unless it is its own. The fields after it are used only in that case. */
	struct context *overlay;
	struct list in_overlays;
	bool is_outgrown;  /* a process is waiting to join, or a grow has succeeded */
	uint8_t *departed; /* a bit for each rank, or NULL: see fault/departures.h */
};

/* One operation. Its owner sets the fields from `signature` to `fallback` before opening it. */
struct call {
	struct context *context;
	struct list link;        /* in the context's list, in the order of opening */
	uint64_t sequence;       /* 0 for tagged messages */
	struct mailbox *mailbox; /* of a collective, once it is registered */
	struct list transfers;
	struct list received;        /* tagged receives that need no more frames */
	struct delivery *deliveries; /* see delivery.h */
	int source;                  /* the context rank that the last tagged receive matched */
	uint16_t post_flags;  /* the POST_ flags of link.h, for sends that bypass the queue */
	bool survives_revoke; /* it is an agree, a shrink or a recover */
	unsigned spins;       /* how often its receives may still poll for a frame */
	int last_rank;        /* the context rank of a collective's last finished transfer, or -1 */
	union {
		uint64_t count; /* of the last tagged receive */
		/* If not 0, a collective's wait from then on counts against the next such rank. */
		int64_t waits_since;
	};

	struct signature signature;
	struct task failed; /* scheduled when the call fails; it must close the call */
	void (*describe)(const struct call *, struct details *);
	struct task *fallback;        /* needed only with signature.negotiation */
	struct error_info error_info; /* until the call fails, only `cause` is initialized */
};

/* Ranks may negotiate which backend runs a collective, with the `negotiation` bit of its signature.
 * The backend implements that protocol, and passes these functions to net_join. */
struct negotiator {
	/* Called for a frame whose signature differs from `ours`, or whose call has ended. `ours`
	 * is NULL if no longer known. Returns true if the pending call wants the frame anyway. */
	bool (*on_frame)(struct peer *, const struct frame *, struct call *,
			 const struct signature *ours);
	/* Called when a call opens for which messages or an error have already arrived. */
	void (*catch_up)(struct call *);
	/* The peer has ended this call, and no longer has its outcome. */
	void (*on_forgotten)(struct call *, const struct peer *);
	/* Returns true if the call continues in spite of this failure. */
	bool (*outlives)(struct call *, const struct error_info *);
};

/* A mailbox holds the sends, receives and buffered messages that can match each other: those of one
 * collective, of one peer and tag, or of any source and one tag. It is freed when it is empty. Each
 * list is in order of posting or arrival. */
struct mailbox {
	struct table_entry entry;
	struct list in_context;
	struct call *call;             /* the collective, once this rank has called it */
	struct error_info *error_info; /* the failure of a collective not yet called here */
	struct peer *peer;             /* for tagged messages; NULL for any source */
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

/* The inverse of context_member. Returns -1 if the rank is not a member. */
int context_rank_of(const struct context *context, int world_rank);

/* Opens a context with one user, and copies `members`. `id` is even. It shares the overlay of
 * `parent`, or is an overlay itself if that is NULL. Returns NULL if memory has run out. */
struct context *context_open(struct net *net, uint64_t id, const int *members, int size, int rank,
			     const struct context *parent);
void context_release(struct context *context);

/* The id of a group derived from `parent`. `identity` is a hash of how it was derived. */
static inline uint64_t context_child(const struct context *parent, uint64_t identity)
{
	return hash_mix(context_id(parent), identity) << 1;
}

/* Leaves a tombstone for a group that other ranks may have created, but this rank never will. Their
 * collectives on that group then fail when they probe this rank. */
void context_decline(struct net *net, uint64_t id);

static inline struct context *context_find(const struct net *net, uint64_t id)
{
	return (struct context *)table_find(&net->contexts, id, 0);
}

/* Like context_find, but creates an unborn context if memory and EARLY_ERRORS_MAX allow. */
struct context *context_expect(struct net *net, uint64_t id);

/* The overlay is the graph over which failures spread: a rank's neighbours are 1, 2, 4 and so on
 * ranks before and after it. Zero `walk`; each call then returns a neighbour's world rank, or
 * -1. */
struct neighbours {
	int turn;
};
int context_neighbour(const struct context *context, struct neighbours *walk);

static inline struct context *net_newest_overlay(const struct net *net)
{
	return OWNER(net->overlays.prev, struct context, in_overlays);
}

/* Sends a control frame to every neighbour in the overlay, with peer_try_notify. */
void context_spread(struct context *context, const struct frame *frame, const void *payload);

/* Sends a frame to the next member that is not lost or gone. Together these members form a ring,
 * which stays connected when most of the overlay is gone. */
void context_tell_successor(struct context *context, const struct frame *frame,
			    const void *payload);

/* Sends the failure of a collective to every neighbour, or to one peer. */
void context_spread_error(struct context *context, uint64_t sequence,
			  const struct error_info *error_info);
void peer_tell_error(struct peer *peer, uint64_t context, uint64_t sequence,
		     const struct error_info *error_info);

/* The history entry of a finished collective, or NULL if there is none. */
static inline struct history_entry *context_recall(const struct context *context, uint64_t sequence)
{
	struct history_entry *memory =
		context->history ? &context->history[sequence % HISTORY] : NULL;

	return memory && sequence && memory->sequence == sequence ? memory : NULL;
}

/* Where to keep the details of a finished collective whose signature has a digest. It is NULL if
 * memory has run out, and a later mismatch report then shows only the digest. */
struct details *context_details(struct context *context, uint64_t sequence);

/* Frees the incomplete messages of a peer that has ended, or all of its messages if its entry in
 * the peer table is spent. */
void contexts_forget_peer(const struct peer *peer);

void contexts_free(struct net *net);

/* Gives a collective a mailbox, through which frames find it. An open collective needs that before
 * any link is read again. If memory has run out, fails the call and returns NULL. */
struct mailbox *call_register(struct call *call);

static inline bool call_failed(const struct call *call)
{
	return call->error_info.cause != CAUSE_NONE;
}

/* Fails the call, unless it has failed already. A collective's error is sent to the other ranks. */
COLD void call_fail(struct call *call, const struct error_info *error_info);
COLD void call_fail_here(struct call *call, enum cause cause, int code);

static inline struct mailbox *mailbox_find(const struct net *net, uint64_t context,
					   uint64_t sequence)
{
	return (struct mailbox *)table_find(&net->mailboxes, context, sequence);
}

/* The first key of a tagged mailbox. It is odd, unlike the context ids that key collectives. */
static inline uint64_t tagged_key(uint64_t context, const struct peer *peer)
{
	return (context | 1) + (peer ? ((uint64_t)peer->rank + 1) * 0x5851f42d4c957f2e : 0);
}

/* `peer` is NULL for the any-source mailbox. */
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

/* Whether no message has arrived for the next collective, and no known failure affects it. */
static inline bool context_is_quiet(const struct context *context)
{
	const struct net *net = context->net;

	return !context->broken && !context->lost && !context->revoked && !net->dropped_out.cause &&
	       !(net->mailboxes.count &&
		 mailbox_find(net, context_id(context), context->sequence + 1));
}

/* Records that the next collective succeeded without a struct call. Returns its sequence number. */
static inline uint64_t context_remember_next(struct context *context,
					     const struct signature *signature)
{
	uint64_t sequence = ++context->sequence;

	context->history[sequence % HISTORY] =
		(struct history_entry){.sequence = sequence, .signature = *signature};
	return sequence;
}

/* These return NULL if memory has run out. The first two create a mailbox that must not exist yet.
 * The last two also create an unborn context if needed. */
struct mailbox *mailbox_new_tagged(struct context *context, uint64_t tag, struct peer *peer);
struct mailbox *mailbox_expect(struct net *net, uint64_t id, uint64_t sequence);
struct mailbox *mailbox_open_tagged(struct net *net, uint64_t id, uint64_t tag, struct peer *peer);
/* Frees a mailbox that has no transfers, together with its arrivals. */
void mailbox_clear(struct net *net, struct mailbox *mailbox);
/* Frees the mailbox if it is empty. */
void mailbox_tidy(struct net *net, struct mailbox *mailbox);

#endif
