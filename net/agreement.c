/* Uniform agreement over a tree that mends itself. Votes go up a binomial tree, the root's proposal
 * comes down, acknowledgements go up, and the decision comes down. The children of a rank that is
 * gone hang on its nearest live ancestor, or on the lowest live rank, which is the root.
 *
 * Nobody decides until every live rank holds the proposal, and a new root proposes what it holds,
 * so no two ranks decide differently. This relies on a gone rank's link being closed for good. */
#include "net/agreement.h"

#include "net/loss.h"
#include "net/roll.h"

#include <errno.h>

/* What has passed between this rank and another in the current round. */
enum {
	CALLED = 1,
	VOTED = 2,
	PROPOSED_TO = 4,
	ACKNOWLEDGED = 8,
	HEARD = 16
};

enum {
	NOBODY = -1
};

struct round {
	struct list link;
	struct voter *voter;
	struct tally *vote;
};

struct agreements {
	struct channel *channel;
	struct task task;
	struct list rounds; /* the first is the current one */
	uint64_t decided;   /* how many rounds are */
	size_t bytes;       /* in a tally */
	struct tally *proposal, *decision;
	int proposer; /* the root that it came from; later roots are higher ranks */
	int voted_to, acknowledged_to;
	uint8_t *marks; /* by rank */
};

static struct tally *votes_of(const struct agreements *self)
{
	return OWNER(self->rounds.next, struct round, link)->vote;
}

static bool is_gone(const struct channel *channel, int rank)
{
	const struct peer *peer = channel->net->peers[channel_member(channel, rank)];

	return peer && peer->state == PEER_ENDED && rank != channel->rank;
}

static int parent_of(const struct channel *channel)
{
	int rank = channel->rank;

	while (rank && is_gone(channel, rank &= rank - 1))
		;
	while (is_gone(channel, rank))
		rank++;
	return rank == channel->rank ? NOBODY : rank;
}

/* The next child after `rank`, starting from this rank itself; NOBODY at the end. A subtree is a
 * range of ranks, so the walk steps into a gone rank's and over a live one's. */
static int next_child(const struct channel *channel, int rank, bool root)
{
	int own = channel->rank;
	int end = root ? channel->size : MIN(own + (own & -own), channel->size);

	rank += rank == own ? 1 : rank & -rank;
	while (rank < end && is_gone(channel, rank))
		rank++;
	return rank < end ? rank : NOBODY;
}

static void say(const struct agreements *self, struct peer *peer, enum agreement_step step,
		uint64_t round, const struct tally *tally)
{
	struct frame frame = {.type = FRAME_AGREE,
			      .length = (uint32_t)self->bytes,
			      .step = step,
			      .total = (uint32_t)self->proposer,
			      .channel = channel_id(self->channel),
			      .key = round};

	peer_notify(peer, &frame, tally);
}

static void say_to(struct agreements *self, int rank, enum agreement_step step,
		   const struct tally *tally)
{
	struct channel *channel = self->channel;

	say(self, peer_of(channel->net, channel_member(channel, rank)), step, self->decided + 1,
	    tally);
}

/* Says `step` to each child that has not had it. True if all of them have given their `reply`. */
static bool canvass(struct agreements *self, bool root, enum agreement_step step, uint8_t said,
		    uint8_t reply)
{
	const struct channel *channel = self->channel;
	bool complete = true;

	for (int child = channel->rank; (child = next_child(channel, child, root)) != NOBODY;) {
		if (!(self->marks[child] & (said | reply)))
			say_to(self, child, step,
			       step == STEP_CALL ? votes_of(self) : self->proposal);
		self->marks[child] |= said;
		complete &= (self->marks[child] & reply) != 0;
	}
	return complete;
}

static int32_t lowest(int32_t a, int32_t b)
{
	return a == NOBODY || (b != NOBODY && b < a) ? b : a;
}

static void merge(const struct agreements *self, struct tally *into, const struct tally *from)
{
	for (int purpose = 0; purpose < PURPOSES; purpose++)
		into->called[purpose] = lowest(into->called[purpose], from->called[purpose]);
	into->spoiler = lowest(into->spoiler, from->spoiler);
	into->dissent |= from->dissent;
	into->needs_majority |= from->needs_majority;
	for (size_t i = 0; i < self->bytes - sizeof(*into); i++)
		into->gone[i] |= from->gone[i];
}

/* Returns how many ranks are left. */
static int note_gone(const struct channel *channel, struct tally *tally)
{
	int left = 0;

	for (int rank = 0; rank < channel->size; rank++) {
		const struct peer *peer = channel->net->peers[channel_member(channel, rank)];

		if (is_gone(channel, rank) || (peer && peer->lost))
			tally->gone[rank / 8] |= (uint8_t)(1 << rank % 8);
		left += !tally_gone(tally, rank);
	}
	return left;
}

static void hold_proposal(struct agreements *self, int proposer, const struct tally *tally)
{
	memmove(self->proposal, tally, self->bytes);
	self->proposer = proposer;
	self->acknowledged_to = NOBODY;
	for (int rank = 0; rank < self->channel->size; rank++)
		self->marks[rank] &= (uint8_t) ~(PROPOSED_TO | ACKNOWLEDGED);
}

static void reset(struct agreements *self)
{
	self->proposer = self->voted_to = self->acknowledged_to = NOBODY;
	memset(self->marks, 0, (size_t)self->channel->size);
}

static void round_free(struct round *round)
{
	if (round->voter)
		round->voter->round = NULL;
	list_remove(&round->link);
	memory_free(round->vote);
	memory_free(round);
}

/* Everyone that this rank has dealt with is told. Anyone else who asks later is answered. */
static void decide(struct agreements *self, const struct tally *outcome, int from)
{
	struct round *round = OWNER(self->rounds.next, struct round, link);
	struct channel *channel = self->channel;

	memcpy(self->decision, outcome, self->bytes);
	for (int rank = 0; rank < channel->size; rank++)
		if (self->marks[rank] && rank != from)
			say_to(self, rank, STEP_DECIDE, self->decision);
	if (round->voter) {
		memcpy(round->voter->outcome, self->decision, self->bytes);
		round->voter->outcome->number = (uint32_t)self->decided + 1;
		task_schedule(channel->net->loop, round->voter->decided);
	}
	self->decided++;
	round_free(round);
	reset(self);
	task_schedule(channel->net->loop, &self->task);
	channel_release(channel);
}

/* Says whatever is due, and has not been said to the rank that is now the right one for it. */
static void advance(struct task *task)
{
	struct agreements *self = OWNER(task, struct agreements, task);
	struct channel *channel = self->channel;

	/* A rank that is leaving sees its links close, and would take live peers for gone. */
	if (list_empty(&self->rounds) || channel->net->collapse.cause ||
	    channel->net->state > NET_RUNNING)
		return;

	struct tally *votes = votes_of(self);
	int parent = parent_of(channel), left = note_gone(channel, votes);
	bool root = parent == NOBODY;
	bool voted = canvass(self, root, STEP_CALL, CALLED, VOTED);

	if (voted && !root && self->voted_to != parent)
		say_to(self, self->voted_to = parent, STEP_VOTE, votes);
	if (root && self->proposer != channel->rank && (voted || self->proposer != NOBODY))
		hold_proposal(self, channel->rank,
			      self->proposer == NOBODY ? votes : self->proposal);
	if (self->proposer == NOBODY ||
	    !canvass(self, root, STEP_PROPOSE, PROPOSED_TO, ACKNOWLEDGED))
		return;
	if (root) {
		self->proposal->lacks_majority =
			self->proposal->needs_majority && 2 * left <= channel->size;
		decide(self, self->proposal, NOBODY);
	} else if (self->acknowledged_to != parent) {
		say_to(self, self->acknowledged_to = parent, STEP_ACKNOWLEDGE, votes);
	}
}

static bool is_sound(const struct channel *channel, const struct tally *tally, int proposer)
{
	int32_t ranks[] = {tally->called[FOR_AGREE], tally->called[FOR_SHRINK], tally->spoiler,
			   proposer};

	for (size_t i = 0; i < LENGTH(ranks); i++)
		if (ranks[i] < NOBODY || ranks[i] >= channel->size)
			return false;
	return true;
}

static void take_step(struct agreements *self, int from, enum agreement_step step, int proposer,
		      const struct tally *tally)
{
	self->marks[from] |= HEARD;
	task_schedule(self->channel->net->loop, &self->task);
	if (step == STEP_CALL) { /* it has just begun, and has forgotten any earlier vote */
		self->voted_to = self->voted_to == from ? NOBODY : self->voted_to;
	} else if (step == STEP_PROPOSE) {
		if (proposer > self->proposer)
			hold_proposal(self, proposer, tally);
		/* It may have had our acknowledgement before it had this proposal itself. */
		self->acknowledged_to =
			self->acknowledged_to == from ? NOBODY : self->acknowledged_to;
	} else if (step == STEP_DECIDE) {
		decide(self, tally, from);
	} else {
		merge(self, votes_of(self), tally);
		if (step == STEP_VOTE || proposer == self->proposer)
			self->marks[from] |= step == STEP_VOTE ? VOTED : ACKNOWLEDGED;
	}
}

/* Steps of a round that this rank has not begun are dropped: it will call for them again. */
bool agreement_on_step(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct channel *channel = channel_find(peer->net, frame->channel);
	struct agreements *self = channel ? channel->agreements : NULL;
	union {
		struct tally tally;
		char bytes[NOTICE_PAYLOAD_MAX];
	} copy;

	if (frame->step >= STEPS || (self && frame->length != self->bytes))
		return false;
	if (self && self->decided && frame->key == self->decided && frame->step != STEP_DECIDE)
		say(self, peer, STEP_DECIDE, self->decided, self->decision);
	if (!self || frame->key != self->decided + 1 || list_empty(&self->rounds))
		return true;

	int from = channel_rank_of(channel, peer->rank);
	memcpy(copy.bytes, payload, frame->length);
	if (from < 0 || !is_sound(channel, &copy.tally, (int32_t)frame->total))
		return false;
	take_step(self, from, frame->step, (int32_t)frame->total, &copy.tally);
	return true;
}

static struct agreements *agreements_of(struct channel *channel)
{
	if (channel->agreements)
		return channel->agreements;

	struct agreements *self = channel->agreements = memory_zalloc(1, sizeof(*self));
	if (!self)
		return NULL;
	self->channel = channel;
	self->bytes = tally_size(channel);
	self->proposal = memory_alloc(self->bytes);
	self->decision = memory_alloc(self->bytes);
	self->marks = memory_alloc((size_t)channel->size);
	task_init(&self->task, advance);
	list_init(&self->rounds);
	if (self->proposal && self->decision && self->marks)
		reset(self);
	else
		agreements_free(channel);
	return channel->agreements;
}

void agreement_vote(struct channel *channel, const struct tally *vote, struct voter *voter)
{
	struct agreements *self = agreements_of(channel);
	struct round *round = self ? memory_alloc(sizeof(*round)) : NULL;
	struct tally *copy = round ? memory_zalloc(1, self->bytes) : NULL;

	if (!copy) {
		memory_free(round);
		loss_collapse(channel->net, CAUSE_SYSTEM, channel->net->rank, ENOMEM);
		return;
	}
	memcpy(copy, vote, sizeof(*vote));
	*round = (struct round){.voter = voter, .vote = copy};
	if (voter)
		voter->round = round;
	list_append(&self->rounds, &round->link);
	channel->votes++;
	channel->users++;
	task_schedule(channel->net->loop, &self->task);
}

void agreement_leave(struct voter *voter)
{
	if (voter->round)
		voter->round->voter = NULL;
	voter->round = NULL;
}

void agreement_blame(const struct channel *channel, uint32_t roll, struct verdict *verdict)
{
	const struct agreements *self = channel->agreements;
	int parent = parent_of(channel);

	if (self)
		roll_blame_voters(channel, roll, self->decided + 1, verdict);
	if (!self || verdict->late_count)
		return;

	uint8_t reply = self->proposer == NOBODY ? VOTED : ACKNOWLEDGED;
	for (int child = channel->rank; (child = next_child(channel, child, parent < 0)) != NOBODY;)
		if (!(self->marks[child] & reply))
			verdict_blame(verdict, channel_member(channel, child), LATE_SLOW);
	if (!verdict->late_count && parent != NOBODY)
		verdict_blame(verdict, channel_member(channel, parent), LATE_SLOW);
}

void agreements_review(struct net *net)
{
	LIST_EACH(at, &net->open_channels) {
		struct agreements *self = OWNER(at, struct channel, open)->agreements;

		if (self)
			task_schedule(net->loop, &self->task);
	}
}

void agreements_free(struct channel *channel)
{
	struct agreements *self = channel->agreements;

	if (!self)
		return;
	LIST_EACH(at, &self->rounds)
		round_free(OWNER(at, struct round, link));
	task_cancel(&self->task);
	memory_free(self->proposal);
	memory_free(self->decision);
	memory_free(self->marks);
	memory_free(self);
	channel->agreements = NULL;
}
