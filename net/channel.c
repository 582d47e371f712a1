/* The lives of channels, calls and mailboxes. */
#include "net/channel.h"

#include "net/agreement.h"
#include "net/arrival.h"
#include "net/ballot.h"
#include "net/delivery.h"
#include "net/match.h"
#include "net/news.h"
#include "net/roll.h"
#include "runtime/tuning.h"

#include <errno.h>

static struct channel *channel_new(struct net *net, uint64_t id)
{
	struct channel *channel = memory_zalloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->net = net;
	list_init(&channel->link);
	list_init(&channel->mailboxes);
	list_init(&channel->calls);
	table_add(&net->channels, &channel->entry, id, 0);
	net->rumours++;
	return channel;
}

static struct channel *find_or_make(struct net *net, uint64_t id)
{
	struct channel *channel = channel_find(net, id);

	return channel ? channel : channel_new(net, id);
}

struct channel *channel_expect(struct net *net, uint64_t id)
{
	return net->rumours < RUMOURS_MAX ? find_or_make(net, id) : channel_find(net, id);
}

static struct mailbox *mailbox_new(struct channel *channel, uint64_t first_key, uint64_t second_key,
				   struct peer *peer)
{
	struct mailbox *mailbox = pool_take(channel->net->pool, sizeof(*mailbox));

	if (!mailbox)
		return NULL;
	mailbox->call = NULL;
	mailbox->verdict = NULL;
	mailbox->peer = peer;
	list_init(&mailbox->receives);
	list_init(&mailbox->arrivals);
	list_init(&mailbox->sends);
	list_append(&channel->mailboxes, &mailbox->in_channel);
	table_add(&channel->net->mailboxes, &mailbox->entry, first_key, second_key);
	return mailbox;
}

struct mailbox *mailbox_new_tagged(struct channel *channel, uint64_t tag, struct peer *peer)
{
	return mailbox_new(channel, tagged_key(channel_id(channel), peer), tag, peer);
}

struct mailbox *mailbox_expect(struct net *net, uint64_t id, uint64_t sequence)
{
	struct channel *channel = find_or_make(net, id);

	return channel ? mailbox_new(channel, id, sequence, NULL) : NULL;
}

struct mailbox *mailbox_open_tagged(struct net *net, uint64_t id, uint64_t tag, struct peer *peer)
{
	struct mailbox *mailbox = mailbox_find_tagged(net, id, tag, peer);
	struct channel *channel = mailbox ? NULL : find_or_make(net, id);

	return channel ? mailbox_new_tagged(channel, tag, peer) : mailbox;
}

static inline void mailbox_free(struct net *net, struct mailbox *mailbox)
{
	list_remove(&mailbox->in_channel);
	table_remove(&net->mailboxes, &mailbox->entry);
	pool_return(net->pool, mailbox, sizeof(*mailbox));
}

void mailbox_tidy(struct net *net, struct mailbox *mailbox)
{
	if (!mailbox->call && !mailbox->verdict && list_empty(&mailbox->receives) &&
	    list_empty(&mailbox->arrivals) && list_empty(&mailbox->sends))
		mailbox_free(net, mailbox);
}

/* Frees a mailbox without transfers, and what came for a call that is over or will never be made.
 */
static inline void mailbox_clear(struct net *net, struct mailbox *mailbox)
{
	LIST_EACH(at, &mailbox->arrivals)
		arrival_free(mailbox_is_for_any(mailbox) ? OWNER(at, struct arrival, in_tag)
							 : OWNER(at, struct arrival, link));
	if (mailbox->verdict) {
		memory_free(mailbox->verdict);
		net->rumours--;
	}
	mailbox_free(net, mailbox);
}

struct channel *channel_open(struct net *net, uint64_t id, const int *members, int size, int rank)
{
	struct channel *channel = find_or_make(net, id);

	if (!channel)
		return NULL;

	struct memory *history = memory_zalloc(HISTORY, sizeof(*history));
	int *copy = members ? memory_zalloc((size_t)size, sizeof(*copy)) : NULL;
	if (!history || (members && !copy)) {
		memory_free(history);
		memory_free(copy);
		return NULL;
	}
	channel->state = CHANNEL_OPEN;
	channel->users = 1;
	channel->size = size;
	channel->rank = rank;
	channel->history = history;
	channel->members = copy;
	for (int i = 0; members && i < size; i++) {
		struct peer *peer = net->peers[copy[i] = members[i]];

		if (peer && peer->lost && !channel->lost)
			channel->lost = peer;
	}
	list_append(&net->open_channels, &channel->link);
	net->rumours--;
	return channel;
}

/* Frees all but what a tombstone needs. */
static void channel_empty(struct channel *channel)
{
	LIST_EACH(at, &channel->mailboxes)
		mailbox_clear(channel->net, OWNER(at, struct mailbox, in_channel));
	timer_stop(channel->net->loop, &channel->patience);
	roll_free(channel);
	list_remove(&channel->link);
	memory_free(channel->members);
	memory_free(channel->history);
	memory_free(channel->details);
	channel->details = NULL;
	channel->members = NULL;
	channel->history = NULL;
	channel->state = CHANNEL_CLOSED;
}

static void channel_free(struct table_entry *entry, void *net)
{
	struct channel *channel = (struct channel *)entry;

	agreements_free(channel);
	channel_empty(channel);
	table_remove(&((struct net *)net)->channels, entry);
	memory_free(channel->broken);
	memory_free(channel);
}

NOINLINE static void channel_close(struct channel *channel)
{
	struct net *net = channel->net;

	channel_empty(channel);
	list_append(&net->tombstones, &channel->link);
	if (net->tombstone_count < TOMBSTONES)
		net->tombstone_count++;
	else
		channel_free(&OWNER(net->tombstones.next, struct channel, link)->entry, net);
	agreements_close(channel);
}

void channel_release(struct channel *channel)
{
	if (--channel->users == 0)
		channel_close(channel);
}

void channel_forgo(struct net *net, uint64_t id)
{
	struct channel *channel = find_or_make(net, id);

	if (channel && channel->state == CHANNEL_UNBORN) {
		net->rumours--;
		channel_close(channel);
	}
}

int channel_rank_of(const struct channel *channel, int world_rank)
{
	if (!channel->members)
		return world_rank < channel->size ? world_rank : -1;
	for (int rank = 0; rank < channel->size; rank++)
		if (channel->members[rank] == world_rank)
			return rank;
	return -1;
}

int channel_neighbour(const struct channel *channel, struct neighbours *walk)
{
	int size = channel->size;

	for (int distance; (distance = 1 << walk->turn / 2) < size;) {
		bool back = walk->turn++ % 2;
		int offset = back ? size - distance : distance;

		if (!back || offset & (offset - 1)) /* else it is also a step forward */
			return channel_member(channel, (channel->rank + offset) % size);
	}
	return -1;
}

void channel_spread(struct channel *channel, const struct frame *frame, const void *payload)
{
	struct neighbours walk = {0};

	if (channel->state != CHANNEL_OPEN || channel->net->state > NET_RUNNING)
		return;
	for (int rank; (rank = channel_neighbour(channel, &walk)) >= 0;)
		peer_gossip(peer_of(channel->net, rank), frame, payload);
}

static void fail_transfers(struct call *call, const struct peer *peer,
			   const struct verdict *verdict)
{
	LIST_EACH(at, &call->transfers) {
		struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->peer == peer)
			transfer_fail(transfer, verdict);
	}
}

void channels_fail_transfers(struct peer *peer, const struct verdict *verdict)
{
	LIST_EACH(open, &peer->net->open_channels) {
		LIST_EACH(at, &OWNER(open, struct channel, link)->calls)
			fail_transfers(OWNER(at, struct call, link), peer, verdict);
	}
}

void channels_free(struct net *net)
{
	table_visit(&net->channels, channel_free, net);
	table_free(&net->mailboxes);
	table_free(&net->channels);
}

static inline void call_begin(struct call *call, struct channel *channel, uint64_t sequence)
{
	call->channel = channel;
	call->sequence = sequence;
	call->mailbox = NULL;
	call->verdict.cause = CAUSE_NONE;
	list_init(&call->transfers);
	list_init(&call->received);
	call->deliveries = NULL;
	list_append(&channel->calls, &call->link);
	channel->users++;
}

void call_open_tagged(struct call *call, struct channel *channel)
{
	call_begin(call, channel, 0);
	if (channel->net->collapse.cause)
		call_fail(call, &channel->net->collapse);
}

struct mailbox *call_register(struct call *call)
{
	if (!call->mailbox)
		call->mailbox =
			mailbox_new(call->channel, channel_id(call->channel), call->sequence, NULL);
	if (call->mailbox)
		call->mailbox->call = call;
	else
		call_fail_here(call, CAUSE_SYSTEM, ENOMEM);
	return call->mailbox;
}

NOINLINE static void open_late(struct call *call, enum cause refusal)
{
	if (refusal)
		call_fail_here(call, refusal, ENOMEM);
	if (call_register(call) && !refusal)
		news_catch_up(call);
}

void call_open_collective(struct call *call, struct channel *channel, enum cause refusal)
{
	struct net *net = channel->net;

	call_begin(call, channel, ++channel->sequence);
	if (net->mailboxes.count)
		call->mailbox = mailbox_find(net, channel_id(channel), call->sequence);
	if (refusal || call->mailbox || channel->broken || channel->lost || net->collapse.cause)
		open_late(call, refusal);
}

NOINLINE void call_skip(struct channel *channel)
{
	struct call call = {0};

	task_init(&call.failed, NULL);
	call_open_collective(&call, channel, CAUSE_SYSTEM);
	call_close(&call);
}

void call_fail(struct call *call, const struct verdict *verdict)
{
	if (call_failed(call) || ballot_outlives(call, verdict))
		return;
	call->verdict = *verdict;
	if (call->sequence && call->channel->lost && verdict_is_absence(verdict))
		call->verdict = peer_verdict(call->channel->lost); /* the rest left because of it */
	if (call->sequence)
		news_spread(call->channel, call->sequence, &call->verdict);
	task_schedule(call->channel->net->loop, &call->failed);
}

void call_fail_here(struct call *call, enum cause cause, int code)
{
	call_fail(call, &(struct verdict){
				.cause = cause, .rank = call->channel->net->rank, .code = code});
}

/* Without memory for them, a mismatch shows only the digest. */
static void remember_details(const struct call *call)
{
	struct channel *channel = call->channel;

	if (!channel->details)
		channel->details = memory_zalloc(HISTORY, sizeof(*channel->details));
	if (channel->details)
		call->describe(call, &channel->details[call->sequence % HISTORY]);
}

static inline void remember(const struct call *call)
{
	struct memory *memory = &call->channel->history[call->sequence % HISTORY];

	*memory = (struct memory){.sequence = call->sequence, .signature = call->signature};
	if (call->signature.digest)
		remember_details(call);
	if (call_failed(call)) {
		memory->cause = (uint8_t)call->verdict.cause;
		memory->rank = call->verdict.rank;
		memory->code = (int16_t)call->verdict.code;
		memory->told = true;
	}
}

void call_close(struct call *call)
{
	if (!call->sequence)
		match_close(call);
	while (!list_empty(&call->transfers))
		transfer_cancel(OWNER(call->transfers.next, struct transfer, in_call));
	if (call->deliveries)
		delivery_settle(call);
	/* One that ends long after its successors must not push one of them out. */
	if (call->sequence > call->channel->history[call->sequence % HISTORY].sequence)
		remember(call);
	if (call->mailbox)
		mailbox_clear(call->channel->net, call->mailbox);
	task_cancel(&call->failed);
	list_remove(&call->link);
	channel_release(call->channel);
}
