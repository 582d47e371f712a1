/* Uniform consensus over a self-repairing binomial tree. Votes go up, the root's proposal comes
 * down, acknowledgements go up, and the decision comes down. The children of a rank that is gone
 * attach to its nearest live ancestor, or else to the root, which is the lowest live rank.
 *
 * No rank decides until every live rank holds the proposal, and a new root proposes what it holds,
 * so no two ranks decide differently. This relies on a gone rank's link never reopening.
 *
 * The root checks the quorum last, from the acknowledgements. */
#include "net/fault/agreement.h"

#include "net/fault/stragglers.h"
#include "net/tuning.h"

#include <errno.h>

/* The bits of `marks`: which steps this rank has exchanged with another in the current round. */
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
	struct tally *vote; /* follows this struct, in the same allocation */
	bool makes_group;   /* this rank called shrink, grow or recover */
	bool retries;       /* it follows such a call that this rank stopped waiting for */
};

struct agreements {
	struct context *context;
	struct task task;
	struct list rounds; /* the first is the current one */
	uint64_t decided;   /* how many rounds have been decided */
	size_t bytes;       /* in the largest tally */
	struct tally *proposal, *decision;
	int proposer; /* the root that made `proposal`; later roots have higher ranks */
	/* Counts that root's proposals: it repeats one when more ranks go silent. */
	uint32_t attempt;
	int voted_to, acknowledged_to;
	uint8_t *marks; /* by rank; it follows `proposal`, in the same allocation */

	int gone_when_proposed; /* how many ranks were gone then; used by the root */
	struct timer proof;     /* runs while a root without a quorum waits for proof of deaths */
	bool proof_is_over;
	bool unclaimed; /* `decision` created a group that no call on this rank has received */
};

static struct tally *votes_of(const struct agreements *self)
{
	return OWNER(self->rounds.next, struct round, link)->vote;
}

static size_t size_of(const struct agreements *self, const struct tally *tally)
{
	return tally_size_with(self->context, tally->newcomer_count);
}

enum purpose tally_purpose(const struct tally *tally)
{
	int purposes = 0, last = PURPOSES;

	for (int purpose = 0; purpose < PURPOSES; purpose++)
		if (tally->called[purpose] != NOBODY) {
			purposes++;
			last = purpose;
		}
	return purposes == 1 ? last : PURPOSES;
}

/* A newcomer whose sponsor is gone gets no welcome, and applies again under another identity. The
 * newcomers never outnumber the survivors, or their deaths could leave those without a quorum. */
int tally_admit(const struct context *context, const struct tally *outcome, int *members)
{
	const struct member *newcomers = tally_newcomers(context, outcome);
	int count = 0, survivors = 0;

	for (int rank = 0; rank < context->size && outcome->newcomer_count; rank++)
		survivors += !tally_gone(outcome, rank);
	for (const struct member *at = newcomers; at < newcomers + outcome->newcomer_count; at++) {
		if (tally_gone(outcome, at->sponsor) || count == survivors)
			continue;

		int rank = peer_table_add(context->net, at, context_member(context, at->sponsor));
		if (rank < 0)
			return -1;
		if (members)
			members[count] = rank;
		count++;
	}
	return count;
}

static bool is_gone(const struct context *context, int rank)
{
	const struct peer *peer = context->net->peers[context_member(context, rank)];

	return peer && peer->state == PEER_ENDED && rank != context->rank;
}

static int parent_of(const struct context *context)
{
	int rank = context->rank;

	while (rank && is_gone(context, rank &= rank - 1))
		;
	while (is_gone(context, rank))
		rank++;
	return rank == context->rank ? NOBODY : rank;
}

/* Returns the child after `rank`, or NOBODY. Pass this rank to get the first. A subtree is a range
 * of ranks, so the search enters the subtree of a gone rank and skips that of a live one. */
static int next_child(const struct context *context, int rank, bool root)
{
	int own = context->rank;
	int end = root ? context->size : MIN(own + (own & -own), context->size);

	rank += rank == own ? 1 : rank & -rank;
	while (rank < end && is_gone(context, rank))
		rank++;
	return rank < end ? rank : NOBODY;
}

static void say(const struct agreements *self, struct peer *peer, enum agreement_step step,
		uint64_t round, const struct tally *tally)
{
	struct frame frame = {.type = FRAME_AGREE,
			      .length = (uint32_t)size_of(self, tally),
			      .step = step,
			      .total = (uint32_t)self->proposer,
			      .context = context_id(self->context),
			      .key = round,
			      .signature.count = self->attempt};

	peer_notify(peer, &frame, tally);
}

static void say_to(struct agreements *self, int rank, enum agreement_step step,
		   const struct tally *tally)
{
	struct context *context = self->context;

	say(self, peer_of(context->net, context_member(context, rank)), step, self->decided + 1,
	    tally);
}

/* Sends `step` to each child that has not had it. Returns true if all have sent their `reply`. */
static bool canvass(struct agreements *self, bool root, enum agreement_step step, uint8_t said,
		    uint8_t reply)
{
	const struct context *context = self->context;
	bool complete = true;

	for (int child = context->rank; (child = next_child(context, child, root)) != NOBODY;) {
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

static void add_gone(const struct agreements *self, struct tally *into, const struct tally *from)
{
	for (size_t i = 0; i < tally_bitmap_size(self->context); i++)
		into->gone[i] |= from->gone[i];
}

/* Records that `rank` abandoned its call. To tell the root, this rank acknowledges again. */
static void note_abandoned(struct agreements *self, struct tally *votes, int32_t rank)
{
	if (lowest(votes->abandoned_by, rank) == votes->abandoned_by)
		return;
	votes->abandoned_by = rank;
	self->acknowledged_to = NOBODY;
	task_schedule(self->context->net->loop, &self->task);
}

static void add_newcomers(const struct context *context, struct tally *into,
			  const struct tally *from)
{
	struct member *known = tally_newcomers(context, into);
	const struct member *given = tally_newcomers(context, from);

	for (const struct member *at = given; at < given + from->newcomer_count; at++) {
		size_t i = 0;

		while (i < into->newcomer_count && known[i].identity != at->identity)
			i++;
		if (i == into->newcomer_count && i < tally_room(context))
			known[into->newcomer_count++] = *at;
	}
}

static void merge(struct agreements *self, struct tally *into, const struct tally *from)
{
	for (int purpose = 0; purpose < PURPOSES; purpose++)
		into->called[purpose] = lowest(into->called[purpose], from->called[purpose]);
	into->spoiler = lowest(into->spoiler, from->spoiler);
	note_abandoned(self, into, from->abandoned_by);
	into->dissent |= from->dissent;
	into->needs_quorum |= from->needs_quorum;
	into->lacks_quorum |= from->lacks_quorum;
	add_gone(self, into, from);
	add_newcomers(self->context, into, from);
}

/* Marks the ended and lost ranks as gone in the tally, and returns how many ranks are gone. */
static int note_gone(const struct context *context, struct tally *tally)
{
	int gone = 0;

	for (int rank = 0; rank < context->size; rank++) {
		const struct peer *peer = context->net->peers[context_member(context, rank)];

		if (is_gone(context, rank) || (peer && peer->lost))
			tally_set_gone(tally, rank);
		gone += tally_gone(tally, rank);
	}
	return gone;
}

/* The proposal's newcomers enter the peer table now, so every live rank knows them before any rank
 * decides, and so before they dial. */
static void hold_proposal(struct agreements *self, int proposer, uint32_t attempt,
			  const struct tally *tally)
{
	memmove(self->proposal, tally, size_of(self, tally));
	tally_admit(self->context, self->proposal, NULL);
	add_gone(self, votes_of(self), self->proposal);
	self->gone_when_proposed = note_gone(self->context, votes_of(self));
	self->proposer = proposer;
	self->attempt = attempt;
	self->acknowledged_to = NOBODY;
	for (int rank = 0; rank < self->context->size; rank++)
		self->marks[rank] &= (uint8_t) ~(PROPOSED_TO | ACKNOWLEDGED);
}

static void reset(struct agreements *self)
{
	self->proposer = self->voted_to = self->acknowledged_to = NOBODY;
	self->proof_is_over = false;
	timer_stop(self->context->net->loop, &self->proof);
	memset(self->marks, 0, (size_t)self->context->size);
}

static void round_free(struct round *round)
{
	if (round->voter)
		round->voter->round = NULL;
	list_remove(&round->link);
	memory_free(round);
}

static bool makes_group(const struct context *context, const struct tally *outcome)
{
	enum purpose purpose = tally_purpose(outcome);

	for (int rank = 0; rank < context->size; rank++)
		if (tally_gone(outcome, rank) && (rank == context->rank || purpose == FOR_GROW))
			return false;
	return purpose != FOR_AGREE && purpose != PURPOSES && outcome->spoiler == NOBODY &&
	       outcome->abandoned_by == NOBODY && !outcome->lacks_quorum;
}

/* Ends the current round with `self->decision`. This may close the context. */
static void conclude(struct agreements *self)
{
	struct round *round = OWNER(self->rounds.next, struct round, link);
	struct context *context = self->context;

	if (round->voter) {
		memcpy(round->voter->outcome, self->decision, size_of(self, self->decision));
		task_schedule(context->net->loop, round->voter->decided);
	}
	self->unclaimed = !round->voter && makes_group(context, self->decision);
	round_free(round);
	reset(self);
	task_schedule(context->net->loop, &self->task);
	context_release(context);
}

/* Sends the decision to every rank in `marks`. agreement_on_step answers any that asks later. */
static void decide(struct agreements *self, const struct tally *outcome, int from)
{
	memcpy(self->decision, outcome, size_of(self, outcome));
	self->decision->number = (uint32_t)self->decided + 1;
	for (int rank = 0; rank < self->context->size; rank++)
		if (self->marks[rank] && rank != from)
			say_to(self, rank, STEP_DECIDE, self->decision);
	self->decided++;
	conclude(self);
}

static void decline_unclaimed(struct agreements *self)
{
	if (self->unclaimed) {
		self->unclaimed = false;
		context_decline(self->context->net, tally_group(self->context, self->decision));
	}
}

static void end_proof_time(struct timer *timer)
{
	struct agreements *self = OWNER(timer, struct agreements, proof);

	self->proof_is_over = true;
	task_schedule(self->context->net->loop, &self->task);
}

/* Runs on the root once all live ranks have acknowledged. A rank that acknowledged before others
 * went silent has not disowned them, and they might later count it as dead, so it is asked
 * again. */
static void count_and_decide(struct agreements *self, const struct tally *votes, int gone)
{
	struct context *context = self->context;
	struct loop *loop = context->net->loop;
	struct tally *proposal = self->proposal;

	if (gone > self->gone_when_proposed && quorum_silent(context, votes)) {
		hold_proposal(self, context->rank, self->attempt + 1, proposal);
		task_schedule(loop, &self->task);
		return;
	}

	bool lacks =
		proposal->needs_quorum && (votes->lacks_quorum || !quorum_holds(context, votes));
	if (lacks && !votes->lacks_quorum && !self->proof_is_over) {
		if (!self->proof.from)
			timer_start(loop, &self->proof, loop_now(loop) + PROOF_TIME,
				    end_proof_time);
		return;
	}
	proposal->lacks_quorum = lacks;
	proposal->abandoned_by =
		votes->abandoned_by != NOBODY && !tally_gone(proposal, votes->abandoned_by)
			? votes->abandoned_by
			: NOBODY;
	decide(self, proposal, NOBODY);
}

/* Sends every step that is due and has not yet been sent to the current parent or children. */
static void advance(struct task *task)
{
	struct agreements *self = OWNER(task, struct agreements, task);
	struct context *context = self->context;

	/* A finalizing rank sees its links close, and would mistake live peers for gone ones. */
	if (list_empty(&self->rounds) || context->net->dropped_out.cause ||
	    context->net->state > NET_RUNNING)
		return;
	if (self->unclaimed && OWNER(self->rounds.next, struct round, link)->retries) {
		context->votes--;
		conclude(self);
		return;
	}
	decline_unclaimed(self);

	struct tally *votes = votes_of(self);
	int parent = parent_of(context), gone = note_gone(context, votes);
	bool root = parent == NOBODY;

	votes->lacks_quorum |= self->decided && self->decision->lacks_quorum;

	bool voted = canvass(self, root, STEP_CALL, CALLED, VOTED);
	if (voted && !root && self->voted_to != parent)
		say_to(self, self->voted_to = parent, STEP_VOTE, votes);
	if (root && self->proposer != context->rank && (voted || self->proposer != NOBODY))
		hold_proposal(self, context->rank, 0,
			      self->proposer == NOBODY ? votes : self->proposal);
	if (self->proposer == NOBODY ||
	    !canvass(self, root, STEP_PROPOSE, PROPOSED_TO, ACKNOWLEDGED))
		return;
	quorum_disown_silent(context, votes);
	if (root) {
		count_and_decide(self, votes, gone);
	} else if (self->acknowledged_to != parent) {
		quorum_tell_dead(context, peer_of(context->net, context_member(context, parent)));
		say_to(self, self->acknowledged_to = parent, STEP_ACKNOWLEDGE, votes);
	}
}

static bool is_rank_or_nobody(const struct context *context, int32_t rank)
{
	return rank >= NOBODY && rank < context->size;
}

static bool is_sound(const struct context *context, const struct tally *tally, size_t bytes,
		     int proposer)
{
	const struct member *newcomers = tally_newcomers(context, tally);

	if (bytes < sizeof(*tally) || tally->newcomer_count > tally_room(context) ||
	    bytes != tally_size_with(context, tally->newcomer_count))
		return false;
	for (int purpose = 0; purpose < PURPOSES; purpose++)
		if (!is_rank_or_nobody(context, tally->called[purpose]))
			return false;
	for (const struct member *at = newcomers; at < newcomers + tally->newcomer_count; at++)
		if (!member_is_sound(at) || at->sponsor < 0 || at->sponsor >= context->size)
			return false;
	return is_rank_or_nobody(context, tally->spoiler) &&
	       is_rank_or_nobody(context, tally->abandoned_by) &&
	       is_rank_or_nobody(context, proposer);
}

static void take_step(struct agreements *self, int from, enum agreement_step step, int proposer,
		      uint32_t attempt, const struct tally *tally)
{
	self->marks[from] |= HEARD;
	task_schedule(self->context->net->loop, &self->task);
	/* The sender has just begun this round, and dropped any earlier vote. */
	if (step == STEP_CALL) {
		self->voted_to = self->voted_to == from ? NOBODY : self->voted_to;
	} else if (step == STEP_PROPOSE) {
		if (proposer > self->proposer ||
		    (proposer == self->proposer && attempt > self->attempt))
			hold_proposal(self, proposer, attempt, tally);
		/* The sender ignores an acknowledgement that arrived before it had this
		 * proposal. */
		self->acknowledged_to =
			self->acknowledged_to == from ? NOBODY : self->acknowledged_to;
	} else if (step == STEP_DECIDE) {
		decide(self, tally, from);
	} else {
		merge(self, votes_of(self), tally);
		if (step == STEP_VOTE || (proposer == self->proposer && attempt == self->attempt))
			self->marks[from] |= step == STEP_VOTE ? VOTED : ACKNOWLEDGED;
	}
}

/* Steps of a round that this rank has not begun are dropped, and it requests them when it begins.
 * The last steps of a lost peer are dropped too, since they may come from the other side of a
 * partition. */
bool agreement_on_step(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct context *context = context_find(peer->net, frame->context);
	struct agreements *self = context ? context->agreements : NULL;
	union {
		struct tally tally;
		_Alignas(struct member) char bytes[CONTROL_PAYLOAD_MAX];
	} copy;

	if (frame->step >= STEPS)
		return false;
	if (peer->lost)
		return true;
	if (self && self->decided && frame->key == self->decided && frame->step != STEP_DECIDE)
		say(self, peer, STEP_DECIDE, self->decided, self->decision);
	if (!self || frame->key != self->decided + 1 || list_empty(&self->rounds) ||
	    self->unclaimed)
		return true;

	int from = context_rank_of(context, peer->rank);
	memcpy(copy.bytes, payload, frame->length);
	if (from < 0 || !is_sound(context, &copy.tally, frame->length, (int32_t)frame->total))
		return false;
	take_step(self, from, frame->step, (int32_t)frame->total, (uint32_t)frame->signature.count,
		  &copy.tally);
	return true;
}

static struct agreements *agreements_of(struct context *context)
{
	if (context->agreements)
		return context->agreements;

	size_t bytes = tally_size(context);
	struct agreements *self = memory_zalloc(1, sizeof(*self));
	struct tally *decision = memory_zalloc(1, bytes);
	if (!self || !decision || !(self->proposal = memory_alloc(bytes + (size_t)context->size))) {
		memory_free(decision);
		memory_free(self);
		return NULL;
	}
	self->context = context;
	self->bytes = bytes;
	self->decision = decision;
	self->marks = (uint8_t *)self->proposal + bytes;
	task_init(&self->task, advance);
	list_init(&self->rounds);
	reset(self);
	return context->agreements = self;
}

void agreement_vote(struct context *context, const struct tally *vote, struct voter *voter)
{
	struct agreements *self = agreements_of(context);
	struct round *round = self ? memory_zalloc(1, sizeof(*round) + self->bytes) : NULL;

	if (!round) {
		net_fail(context->net, ENOMEM);
		return;
	}

	const struct round *last = OWNER(self->rounds.prev, struct round, link);
	bool abandoned =
		list_empty(&self->rounds) ? self->unclaimed : last->makes_group && !last->voter;
	bool makes = voter && vote->called[FOR_AGREE] == NOBODY;
	*round = (struct round){
		.voter = voter,
		.vote = memcpy(round + 1, vote,
			       vote->newcomer_count ? size_of(self, vote) : sizeof(*vote)),
		.makes_group = makes,
		.retries = makes && abandoned};
	list_append(&self->rounds, &round->link);
	context->votes++;
	if (voter) {
		voter->round = round;
		voter->number = context->votes;
	}
	stragglers_note_vote(context);
	context->users++;
	task_schedule(context->net->loop, &self->task);
}

struct voter *agreement_find_voter(const struct context *context, const struct task *decided)
{
	if (!context->agreements)
		return NULL;
	LIST_EACH(at, &context->agreements->rounds) {
		struct voter *voter = OWNER(at, struct round, link)->voter;

		if (voter && voter->decided == decided)
			return voter;
	}
	return NULL;
}

void agreement_leave(struct context *context, struct voter *voter)
{
	struct round *round = voter->round;

	if (!round)
		return;
	round->voter = NULL;
	voter->round = NULL;
	if (round->makes_group)
		note_abandoned(context->agreements, round->vote, context->rank);
}

void agreement_blame(const struct context *context, uint32_t query, struct error_info *error_info)
{
	const struct agreements *self = context->agreements;
	int parent = parent_of(context);

	if (!self)
		return;
	stragglers_blame_behind(context,
				(struct query_answer){.round = query, .votes = self->decided + 1},
				error_info);
	if (error_info->late_count)
		return;

	uint8_t reply = self->proposer == NOBODY ? VOTED : ACKNOWLEDGED;
	for (int child = context->rank; (child = next_child(context, child, parent < 0)) != NOBODY;)
		if (!(self->marks[child] & reply))
			error_info_blame(error_info, context_member(context, child), LATE_SLOW);
	if (!error_info->late_count && parent != NOBODY)
		error_info_blame(error_info, context_member(context, parent), LATE_SLOW);
}

void agreements_review(struct net *net)
{
	LIST_EACH(at, &net->open_contexts) {
		struct agreements *self = OWNER(at, struct context, link)->agreements;

		if (self)
			task_schedule(net->loop, &self->task);
	}
}

bool agreements_are_idle(const struct net *net)
{
	LIST_EACH(at, &net->open_contexts) {
		const struct agreements *self = OWNER(at, struct context, link)->agreements;

		if (self && (!list_empty(&self->rounds) || self->unclaimed))
			return false;
	}
	return true;
}

void agreements_close(struct context *context)
{
	struct agreements *self = context->agreements;

	if (!self)
		return;
	memory_free(self->proposal);
	self->proposal = NULL;
	self->marks = NULL;
	decline_unclaimed(self);

	struct tally *smaller = memory_resize(self->decision, size_of(self, self->decision));
	if (smaller)
		self->decision = smaller;
}

void agreements_free(struct context *context)
{
	struct agreements *self = context->agreements;

	if (!self)
		return;
	LIST_EACH(at, &self->rounds)
		round_free(OWNER(at, struct round, link));
	task_cancel(&self->task);
	timer_stop(context->net->loop, &self->proof);
	memory_free(self->proposal);
	memory_free(self->decision);
	memory_free(self);
	context->agreements = NULL;
}
