/* Channels, calls and mailboxes: a group, an operation and its messages, as this layer sees them.
 */
#ifndef NET_CHANNEL_H
#define NET_CHANNEL_H

#include "net/details.h"
#include "net/peer.h"
#include "runtime/tuning.h"

struct memory {
	uint64_t sequence;
	struct signature signature;
	int32_t rank; /* these three as in its verdict */
	int16_t code;
	uint8_t cause;
	bool told; /* a verdict on it has been passed on */
};

/* A channel is unborn while only a peer has spoken of it. After its last user it stays as a
 * tombstone, so that late frames are known to be late, until TOMBSTONES more have closed. */
enum channel_state {
	CHANNEL_UNBORN,
	CHANNEL_OPEN,
	CHANNEL_CLOSED
};

struct channel {
	struct table_entry entry; /* its id, which is the same on all its ranks, and 0 */
	struct net *net;
	enum channel_state state;
	unsigned users;
	struct list link; /* in the net's list of open channels, or of tombstones */
	struct list mailboxes;
	int size, rank;
	int *members;      /* their ranks in the world; NULL for the world itself */
	uint64_t sequence; /* of the last collective called */
	uint64_t votes;    /* agreements called */
	struct list calls;
	struct memory *history;  /* by sequence number, modulo HISTORY */
	struct details *details; /* likewise, of those with a digest; NULL until there is one */

	struct peer *lost;      /* the first member to be lost */
	struct verdict *broken; /* a mismatch, which fails that collective and all later ones */
	struct timer patience;  /* runs while `broken` waits for the other side's details */
	struct roll *roll;
	struct agreements *agreements;
};

/* One operation. Its owner sets the fields from `signature` to `outvoted` before it opens it. */
struct call {
	struct channel *channel;
	struct list link;        /* in the channel's list, in the order of opening */
	uint64_t sequence;       /* 0 for tagged messages */
	struct mailbox *mailbox; /* of a collective, once it is registered */
	struct list transfers;
	struct list received;        /* its tagged receives that need no more frames */
	struct delivery *deliveries; /* see delivery.h */
	int source; /* what the last tagged receive matched, by the channel's ranks */
	uint64_t count;

	struct signature signature;
	struct task failed; /* scheduled when there is a verdict; it has to close the call */
	void (*describe)(const struct call *, struct details *);
	struct task *outvoted;  /* needed only if the signature has `ballot` */
	struct verdict verdict; /* only the cause is set until it has failed */
};

/* Where the two ends of messages meet: those of one collective, those with one peer and tag, or
 * those from any source with one tag. It exists only while it holds something. Each list is in
 * order of posting or arrival. */
struct mailbox {
	struct table_entry entry;
	struct list in_channel;
	struct call *call;       /* the collective, once this rank has called it */
	struct verdict *verdict; /* on one that it has not called yet */
	struct peer *peer;       /* of tagged messages, unless they are from any source */
	struct list receives;
	struct list arrivals; /* messages that came before their receive */
	struct list sends;
};

static inline bool mailbox_is_for_any(const struct mailbox *mailbox)
{
	return mailbox->entry.key[0] & 1 && !mailbox->peer;
}

static inline uint64_t channel_id(const struct channel *channel)
{
	return channel->entry.key[0];
}

static inline int channel_member(const struct channel *channel, int rank)
{
	return channel->members ? channel->members[rank] : rank;
}

/* The inverse, or -1. */
int channel_rank_of(const struct channel *channel, int world_rank);

/* With one user. `members` is copied. NULL if memory has run out. Ids are even. */
struct channel *channel_open(struct net *net, uint64_t id, const int *members, int size, int rank);
void channel_release(struct channel *channel);

/* The id of the group that is made from `parent` in the way that `identity` stands for. */
static inline uint64_t channel_child(const struct channel *parent, uint64_t identity)
{
	return hash_mix(channel_id(parent), identity) << 1;
}

/* Leaves a tombstone for a group that other ranks may have made, and that this rank never will.
 * Their collectives on it then fail when they probe this rank. */
void channel_forgo(struct net *net, uint64_t id);

static inline struct channel *channel_find(const struct net *net, uint64_t id)
{
	return (struct channel *)table_find(&net->channels, id, 0);
}

/* Like channel_find, but makes an unborn channel where it can. */
struct channel *channel_expect(struct net *net, uint64_t id);

/* The overlay: each rank's neighbours are 1, 2, 4 and so on places before and after it. Starting
 * from zero, each call gives the next one's rank in the world, and at last -1. */
struct neighbours {
	int turn;
};
int channel_neighbour(const struct channel *channel, struct neighbours *walk);

/* Gossips a frame to every neighbour. */
void channel_spread(struct channel *channel, const struct frame *frame, const void *payload);

/* What is remembered of a finished collective, or NULL. */
static inline struct memory *channel_recall(const struct channel *channel, uint64_t sequence)
{
	struct memory *memory = channel->history ? &channel->history[sequence % HISTORY] : NULL;

	return memory && sequence && memory->sequence == sequence ? memory : NULL;
}

void channels_fail_transfers(struct peer *peer, const struct verdict *verdict);
void channels_free(struct net *net);

/* Either may leave the call failed. A collective takes the channel's next sequence number; with a
 * `refusal`, it only does that, and fails for that cause. */
void call_open_collective(struct call *call, struct channel *channel, enum cause refusal);
void call_open_tagged(struct call *call, struct channel *channel);

/* Lets frames find a collective. One that is still open needs this before any link is read again.
 * NULL, with the call failed, if memory has run out. */
struct mailbox *call_register(struct call *call);

/* Takes a collective's place in the order when there is no memory even for a call. */
void call_skip(struct channel *channel);

static inline bool call_failed(const struct call *call)
{
	return call->verdict.cause != CAUSE_NONE;
}

/* The first verdict stands. A collective's is passed on to the other ranks. */
COLD void call_fail(struct call *call, const struct verdict *verdict);
COLD void call_fail_here(struct call *call, enum cause cause, int code);

/* Cancels its transfers. From here on nobody touches their buffers. */
void call_close(struct call *call);

/* A collective's mailbox, or NULL. */
static inline struct mailbox *mailbox_find(const struct net *net, uint64_t channel,
					   uint64_t sequence)
{
	return (struct mailbox *)table_find(&net->mailboxes, channel, sequence);
}

/* Channel ids are even, and these keys are odd. */
static inline uint64_t tagged_key(uint64_t channel, const struct peer *peer)
{
	return (channel | 1) + (peer ? ((uint64_t)peer->rank + 1) * 0x5851f42d4c957f2e : 0);
}

/* `peer` is NULL for the mailbox of any source. */
static inline struct mailbox *mailbox_find_tagged(const struct net *net, uint64_t channel,
						  uint64_t tag, const struct peer *peer)
{
	return (struct mailbox *)table_find(&net->mailboxes, tagged_key(channel, peer), tag);
}

static inline struct mailbox *mailbox_of(const struct peer *peer, const struct frame *frame)
{
	return frame->tagged ? mailbox_find_tagged(peer->net, frame->channel, frame->key, peer)
			     : mailbox_find(peer->net, frame->channel, frame->key);
}

/* Whether nothing has come for the next collective, and nothing dooms it. */
static inline bool channel_is_quiet(const struct channel *channel)
{
	const struct net *net = channel->net;

	return !channel->broken && !channel->lost && !net->collapse.cause &&
	       !(net->mailboxes.count &&
		 mailbox_find(net, channel_id(channel), channel->sequence + 1));
}

/* The next collective has succeeded without a call. Returns its sequence number. */
static inline uint64_t channel_remember_next(struct channel *channel,
					     const struct signature *signature)
{
	uint64_t sequence = ++channel->sequence;

	channel->history[sequence % HISTORY] =
		(struct memory){.sequence = sequence, .signature = *signature};
	return sequence;
}

/* These return NULL if memory has run out. The first two make a mailbox that does not exist yet,
 * and the last two make its channel too if need be. */
struct mailbox *mailbox_new_tagged(struct channel *channel, uint64_t tag, struct peer *peer);
struct mailbox *mailbox_expect(struct net *net, uint64_t channel, uint64_t sequence);
struct mailbox *mailbox_open_tagged(struct net *net, uint64_t channel, uint64_t tag,
				    struct peer *peer);
/* Frees it if it holds nothing. */
void mailbox_tidy(struct net *net, struct mailbox *mailbox);

#endif
