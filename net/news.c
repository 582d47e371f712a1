/* Mismatches, verdicts and probes. */
#include "net/news.h"

#include "net/arrival.h"
#include "net/ballot.h"
#include "net/loss.h"
#include "runtime/tuning.h"

#include <errno.h>

/* Only a mismatch needs the whole struct. */
static size_t verdict_size(uint32_t cause)
{
	const struct verdict *verdict = NULL;

	return cause == CAUSE_MISMATCH ? sizeof(*verdict)
				       : offsetof(struct verdict, late) + sizeof(verdict->late);
}

static struct frame verdict_frame(uint64_t channel, uint64_t sequence,
				  const struct verdict *verdict)
{
	return (struct frame){.type = FRAME_VERDICT,
			      .length = (uint32_t)verdict_size(verdict->cause),
			      .channel = channel,
			      .key = sequence};
}

void news_spread(struct channel *channel, uint64_t sequence, const struct verdict *verdict)
{
	struct frame frame = verdict_frame(channel_id(channel), sequence, verdict);

	if (!channel->net->collapse.cause) /* the others will hear of that as a loss */
		channel_spread(channel, &frame, verdict);
}

static void tell(struct peer *peer, uint64_t channel, uint64_t sequence,
		 const struct verdict *verdict)
{
	struct frame frame = verdict_frame(channel, sequence, verdict);

	peer_gossip(peer, &frame, verdict);
}

/* Mismatches. A digest says that two calls differ but not how, so the verdict goes round once more
 * with each side's own description, and the calls wait briefly for that. */

static int details_missing(const struct verdict *verdict)
{
	const struct side *sides = verdict->sides;

	return (sides[0].signature.digest && !sides[0].details[0]) +
	       (sides[1].signature.digest && !sides[1].details[0]);
}

static void fail_broken(struct call *call)
{
	struct channel *channel = call->channel;

	if (call->sequence < channel->broken->key ||
	    (call_failed(call) && call->verdict.cause != CAUSE_MISMATCH))
		return;
	call->verdict = *channel->broken;
	if (!channel->patience.from)
		task_schedule(channel->net->loop, &call->failed);
}

static void fail_all_broken(struct timer *timer)
{
	LIST_EACH(at, &OWNER(timer, struct channel, patience)->calls)
		fail_broken(OWNER(at, struct call, link));
}

static void add_details(struct channel *channel, struct verdict *verdict)
{
	struct mailbox *mailbox = mailbox_find(channel->net, channel_id(channel), verdict->key);
	struct details details = {0};

	if (mailbox && mailbox->call && mailbox->call->signature.digest)
		mailbox->call->describe(mailbox->call, &details);
	else if (channel->details && channel_recall(channel, verdict->key))
		details = channel->details[verdict->key % HISTORY];
	for (struct side *side = verdict->sides; side < verdict->sides + 2; side++)
		if (side->rank == channel->net->rank && side->signature.digest && !side->details[0])
			details_word(&details, side);
}

/* The two sides have details to add. Any other member with a link to this rank should know why, if
 * it now exits. */
static void tell_directly(const struct channel *channel, const struct verdict *verdict)
{
	LIST_EACH(at, &channel->net->known) {
		struct peer *peer = OWNER(at, struct peer, known);
		bool is_side = peer->rank == verdict->sides[0].rank ||
			       peer->rank == verdict->sides[1].rank;
		bool is_linked = peer->state == PEER_OPEN && channel->state == CHANNEL_OPEN &&
				 channel_rank_of(channel, peer->rank) >= 0;

		if (peer->rank != channel->net->rank && (is_side || is_linked))
			tell(peer, channel_id(channel), verdict->key, verdict);
	}
}

static void break_channel(struct channel *channel, struct verdict verdict)
{
	struct net *net = channel->net;
	struct verdict *known = channel->broken;

	add_details(channel, &verdict);
	if (known &&
	    (known->key == verdict.key ? details_missing(known) <= details_missing(&verdict)
				       : known->key < verdict.key))
		return;
	if (!known && !(channel->broken = memory_alloc(sizeof(verdict)))) {
		loss_collapse(net, CAUSE_SYSTEM, net->rank, ENOMEM);
		return;
	}
	*channel->broken = verdict;
	news_spread(channel, verdict.key, &verdict);
	tell_directly(channel, &verdict);

	bool waits = details_missing(&verdict) && channel->state != CHANNEL_CLOSED;
	timer_start(net->loop, &channel->patience,
		    waits ? loop_now(net->loop) + DETAILS_TIME : NEVER, fail_all_broken);
	fail_all_broken(&channel->patience);
}

void news_mismatch(struct channel *channel, uint64_t sequence, const struct peer *peer,
		   const struct signature *ours, const struct signature *theirs)
{
	struct verdict verdict = {
		.cause = CAUSE_MISMATCH, .rank = channel->net->rank, .key = sequence};
	bool we_lead = channel->net->rank < peer->rank;

	verdict.sides[!we_lead] = (struct side){.rank = channel->net->rank, .signature = *ours};
	verdict.sides[we_lead] = (struct side){.rank = peer->rank, .signature = *theirs};
	break_channel(channel, verdict);
}

/* A call that was refused has no signature. */
static void compare(struct channel *channel, uint64_t sequence, const struct peer *peer,
		    const struct signature *ours, const struct signature *theirs)
{
	struct signature alike = *theirs;

	alike.ballot = ours->ballot;
	if (ours->kind && !signatures_agree(ours, &alike))
		news_mismatch(channel, sequence, peer, ours, theirs);
}

NOINLINE enum call_state news_check_slowly(struct peer *peer, const struct frame *frame,
					   struct call *call)
{
	struct channel *channel = channel_find(peer->net, frame->channel);

	if (!channel || (channel->state != CHANNEL_CLOSED && frame->key > channel->sequence))
		return CALL_AHEAD;

	const struct memory *memory = channel_recall(channel, frame->key);
	const struct signature *ours = call ? &call->signature : memory ? &memory->signature : NULL;
	if (ours)
		compare(channel, frame->key, peer, ours, &frame->signature);
	return ballot_on_frame(peer, frame, call, ours) ? CALL_PENDING : CALL_OVER;
}

NOINLINE void news_catch_up(struct call *call)
{
	struct channel *channel = call->channel;

	LIST_EACH(at, &call->mailbox->arrivals) {
		const struct arrival *arrival = OWNER(at, struct arrival, link);

		compare(channel, call->sequence, arrival->peer, &call->signature,
			&arrival->signature);
	}
	ballot_catch_up(call);
	if (channel->net->collapse.cause)
		call_fail(call, &channel->net->collapse);
	if (channel->broken)
		fail_broken(call);
	if (call->mailbox->verdict)
		call_fail(call, call->mailbox->verdict);
	if (channel->lost && !list_empty(&call->mailbox->arrivals)) {
		/* The lost rank may have done its part before it exited. */
		loss_start_grace(channel->lost);
	} else if (channel->lost) {
		struct verdict verdict = peer_verdict(channel->lost);

		call_fail(call, &verdict);
	}
}

void news_probe(struct call *call)
{
	const struct peer *last = NULL;

	LIST_EACH(at, &call->transfers) {
		struct transfer *transfer = OWNER(at, struct transfer, in_call);
		struct frame frame = message_frame(&transfer->message, FRAME_PROBE);

		if (transfer->peer != last)
			peer_gossip(transfer->peer, &frame, NULL);
		last = transfer->peer;
	}
}

bool news_on_probe(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct mailbox *mailbox = mailbox_find(peer->net, frame->channel, frame->key);
	enum call_state state = news_check(peer, frame, mailbox);
	const struct channel *channel = channel_find(peer->net, frame->channel);

	(void)payload;
	if (channel && channel->broken && channel->broken->key <= frame->key) {
		tell(peer, frame->channel, channel->broken->key, channel->broken);
	} else if (channel && state == CALL_OVER && !(mailbox && mailbox->call)) {
		const struct memory *memory = channel_recall(channel, frame->key);
		struct verdict verdict = {.cause = CAUSE_FORGOTTEN, .rank = peer->net->rank};

		if (memory)
			verdict = (struct verdict){
				.cause = memory->cause, .rank = memory->rank, .code = memory->code};
		if (verdict.cause)
			tell(peer, frame->channel, frame->key, &verdict);
	}
	return !(frame->channel & 1);
}

static bool is_rank(const struct net *net, int32_t rank)
{
	return rank >= 0 && rank < net->size;
}

static bool read_verdict(const struct net *net, const struct frame *frame, const void *payload,
			 struct verdict *verdict)
{
	*verdict = (struct verdict){0};
	span_copy(span_of(verdict, sizeof(*verdict)),
		  span_of(payload, MIN(frame->length, sizeof(*verdict))));

	bool sound = verdict->cause > CAUSE_NONE && verdict->cause <= CAUSE_MISMATCH &&
		     verdict->cause != CAUSE_EXPELLED &&
		     frame->length == verdict_size(verdict->cause) && is_rank(net, verdict->rank) &&
		     frame->key && !(frame->channel & 1) &&
		     (verdict->cause != CAUSE_LOST || (uint32_t)verdict->code < LOSSES);
	verdict->key = frame->key;
	if (verdict->cause == CAUSE_MISMATCH) {
		for (struct side *side = verdict->sides; side < verdict->sides + 2; side++) {
			side->details[DETAILS_SIZE - 1] = '\0';
			sound &= is_rank(net, side->rank);
		}
		return sound;
	}
	for (uint32_t i = 0; i < MIN(verdict->late_count, LATE_NAMED); i++)
		sound &= is_rank(net, verdict->late[i].rank) && verdict->late[i].how < LATENESSES;
	return sound;
}

/* Whatever a peer sent for a call that succeeded there came before this. So if we still wait for
 * its word, it failed. But it may never have taken part in a ballot. */
static bool waits_for(const struct call *call, const struct peer *peer)
{
	LIST_EACH(at, &call->transfers) {
		const struct transfer *transfer = OWNER(at, struct transfer, in_call);

		if (transfer->peer == peer && transfer->state != SEND_LENT &&
		    !transfer->message.signature.ballot)
			return true;
	}
	return false;
}

/* Keeps a verdict for when this rank calls. Without room it is dropped, and a probe brings it. */
static void keep_verdict(struct net *net, struct channel *channel, struct mailbox *mailbox,
			 const struct frame *frame, const struct verdict *verdict)
{
	if ((mailbox && mailbox->verdict) || net->rumours >= RUMOURS_MAX)
		return;
	if (!mailbox && !(mailbox = mailbox_expect(net, frame->channel, frame->key)))
		return;
	mailbox->verdict = memory_alloc(sizeof(*verdict));
	if (mailbox->verdict) {
		*mailbox->verdict = *verdict;
		net->rumours++;
		if (channel)
			news_spread(channel, frame->key, verdict);
	}
	mailbox_tidy(net, mailbox);
}

bool news_on_verdict(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct net *net = peer->net;
	struct verdict verdict;

	if (!read_verdict(net, frame, payload, &verdict))
		return false;

	struct mailbox *mailbox = mailbox_find(net, frame->channel, frame->key);
	struct channel *channel = channel_find(net, frame->channel);
	struct memory *memory = channel ? channel_recall(channel, frame->key) : NULL;
	if (verdict.cause == CAUSE_MISMATCH) {
		if ((channel = channel_expect(net, frame->channel)))
			break_channel(channel, verdict);
	} else if (mailbox && mailbox->call) {
		if (verdict.cause != CAUSE_FORGOTTEN || verdict.rank != peer->rank ||
		    waits_for(mailbox->call, peer))
			call_fail(mailbox->call, &verdict);
		else
			ballot_on_forgotten(mailbox->call, peer);
	} else if (memory && !memory->told && verdict.cause != CAUSE_FORGOTTEN) {
		memory->told = true;
		news_spread(channel, frame->key, &verdict);
	} else if (!channel ||
		   (channel->state != CHANNEL_CLOSED && frame->key > channel->sequence)) {
		keep_verdict(net, channel, mailbox, frame, &verdict);
	}
	return true;
}
