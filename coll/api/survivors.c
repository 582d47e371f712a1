/* Agree, shrink, grow and recover: the operations that rest on an agreement among the survivors. */
#include "coll/api/subgroups.h"
#include "net/admission/admission.h"
#include "net/fault/membership.h"
#include "net/fault/revocation.h"

struct agreeing {
	struct making making; /* an agree uses only its coroutine's line */
	bool *flag;
	struct voter voter;
};

struct agree_request {
	struct request request;
	bool *flag;
};

static const tutti_kind kinds[PURPOSES] = {
	[FOR_AGREE] = TUTTI_KIND_AGREE,
	[FOR_SHRINK] = TUTTI_KIND_GROUP_SHRINK,
	[FOR_GROW] = TUTTI_KIND_GROUP_GROW,
	[FOR_RECOVER] = TUTTI_KIND_GROUP_RECOVER,
};

static void prepare_vote(struct tally *vote, const tutti_group *group, tutti_kind kind)
{
	*vote = (struct tally){
		.spoiler = -1, .abandoned_by = -1, .needs_quorum = group->needs_quorum};
	for (int purpose = 0; purpose < PURPOSES; purpose++)
		vote->called[purpose] = kinds[purpose] == kind ? group->rank : -1;
}

/* A call with a bad argument still votes. Otherwise the other ranks would match their call with
 * this rank's next one. */
static void refused(tutti_group *group, const struct request *request)
{
	if (request->kind != TUTTI_KIND_AGREE)
		making_refused(group, request);
	if (!group)
		return;

	struct tally vote;
	prepare_vote(&vote, group, request->kind);
	vote.spoiler = group->rank;
	agreement_vote(group->context, &vote, NULL);
}

/* Makes a rank the culprit of the failure that follows, and returns its description in `text`. */
static const char *blame(struct op *op, int rank, struct error *text)
{
	future_blame(&op->future, &(struct culprits){1, {rank}});
	describe_rank(op->group, context_member(op->group->context, rank), text);
	return text->text;
}

static void fail_mismatched(struct op *op, const struct tally *outcome)
{
	struct culprits culprits = {0};
	tutti_kind called[2] = {0};

	for (int purpose = 0; purpose < PURPOSES && culprits.count < 2; purpose++)
		if (outcome->called[purpose] >= 0) {
			called[culprits.count] = kinds[purpose];
			culprits.ranks[culprits.count++] = outcome->called[purpose];
		}
	future_blame(&op->future, &culprits);
	op_fail(op, TUTTI_MISMATCH, CAUSE_ABORTED,
		" does not match: rank %d called %s, and rank %d called %s", culprits.ranks[0],
		tutti_kind_name(called[0]), culprits.ranks[1], tutti_kind_name(called[1]));
}

/* Fails the operation and returns false, unless the outcome is a success. */
static bool abide_by(struct op *op, const struct tally *outcome)
{
	const tutti_group *group = op->group;
	enum purpose purpose = tally_purpose(outcome);
	bool recovers = op->future.kind == TUTTI_KIND_GROUP_RECOVER;
	struct error who = {.text = ""};
	int left = 0, first_gone = -1;

	for (int rank = group->size; rank-- > 0;) {
		left += !tally_gone(outcome, rank);
		first_gone = tally_gone(outcome, rank) ? rank : first_gone;
	}
	if (outcome->spoiler >= 0) {
		op_fail(op, TUTTI_ABORTED, CAUSE_ABORTED,
			" was aborted by %s, which passed a bad argument",
			blame(op, outcome->spoiler, &who));
	} else if (purpose == PURPOSES && outcome->called[FOR_RECOVER] < 0) {
		fail_mismatched(op, outcome);
	} else if (purpose == PURPOSES && !recovers) {
		op_fail(op, TUTTI_ABORTED, CAUSE_ABORTED,
			" was aborted, because %s is recovering the group; call "
			"tutti_group_recover",
			blame(op, outcome->called[FOR_RECOVER], &who));
	} else if (tally_gone(outcome, group->rank)) {
		blame(op, group->rank, &who);
		op_fail(op, TUTTI_PEER_LOST, CAUSE_ABORTED,
			" failed: the other ranks count this one as lost");
	} else if (outcome->lacks_quorum) {
		op_fail(op, TUTTI_PEER_LOST, CAUSE_ABORTED,
			" failed: at most %d of its %d ranks can be reached, and it requires a "
			"majority of those that are not known to be dead; the others may be going "
			"on",
			left, group->size);
	} else if (outcome->abandoned_by >= 0) {
		op_fail(op, TUTTI_ABORTED, CAUSE_ABORTED,
			" was aborted by %s, which has stopped waiting for it; call it again",
			blame(op, outcome->abandoned_by, &who));
	} else if (purpose == FOR_GROW && first_gone >= 0) {
		op_fail(op, TUTTI_PEER_LOST, CAUSE_ABORTED,
			" failed: %s has finalized or is lost; call tutti_group_recover",
			blame(op, first_gone, &who));
	} else {
		return true;
	}
	return false;
}

/* A recovery outlasts the other calls that it meets, whose ranks then call recover too. */
static bool must_vote_again(const struct op *op, const struct tally *outcome)
{
	return op->future.kind == TUTTI_KIND_GROUP_RECOVER && !outcome->lacks_quorum &&
	       !tally_gone(outcome, op->group->rank) &&
	       (tally_purpose(outcome) == PURPOSES ||
		(outcome->abandoned_by >= 0 && outcome->spoiler < 0));
}

static void make_group(struct op *op, struct making *making, const struct tally *outcome)
{
	struct context *context = op->group->context;

	for (int rank = 0; rank < context->size; rank++)
		if (!tally_gone(outcome, rank))
			making->members[making->count++] = rank;
	making->succeeds_parent = tally_purpose(outcome) != FOR_SHRINK;
	making->newcomers = tally_admit(context, outcome, making->members + making->count);
	if (making->newcomers < 0) {
		call_fail(&op->call, &context->net->dropped_out);
		return;
	}
	making_finish(op, tally_group(context, outcome), outcome->number);
	if (!making->succeeds_parent)
		return;
	membership_supersede(context, outcome);
	if (!admission_start(context->net)) /* it was stopped if an earlier call had no quorum */
		net_fail(context->net, ENOMEM);
}

/* The vote is put together in the buffer for the outcome. */
static void cast_vote(struct op *op, struct agreeing *s)
{
	struct context *context = op->group->context;
	struct tally *vote = memset(s->voter.outcome, 0, tally_size(context));
	tutti_kind kind = op->future.kind;

	prepare_vote(vote, op->group, kind);
	vote->dissent = s->flag && !*s->flag;
	if (kind == TUTTI_KIND_GROUP_GROW || kind == TUTTI_KIND_GROUP_RECOVER)
		admission_offer(context, &s->voter, vote);
	agreement_vote(context, vote, &s->voter);
}

static co_result script(struct op *op)
{
	struct agreeing *s = op->state;
	struct context *context = op->group->context;

	CO_BEGIN(&s->making);
	if (op->future.kind == TUTTI_KIND_GROUP_RECOVER)
		revoke_context(context, true, NULL);
	do {
		cast_vote(op, s);
		CO_PAUSE(&s->making);
	} while (must_vote_again(op, s->voter.outcome));
	if (s->voter.outcome->lacks_quorum && context == net_newest_overlay(context->net))
		admission_stop(context->net); /* so that newcomers find the side that goes on */
	if (!abide_by(op, s->voter.outcome))
		return CO_WAITING;
	if (s->flag)
		*s->flag = !s->voter.outcome->dissent;
	else
		make_group(op, &s->making, s->voter.outcome);
	CO_END(&s->making);
}

static void on_end(struct op *op, tutti_status status)
{
	struct agreeing *s = op->state;
	tutti_group *made = s->making.made;

	(void)status;
	agreement_leave(op->group->context, &s->voter);
	admission_settle(&op->group->world->net, &s->voter, made ? made->context : NULL);
	if (s->making.out)
		*s->making.out = made;
}

/* options.after is refused, because a delayed vote could be cast after that of a later call. */
static bool describe_vote(struct op *op)
{
	struct agreeing *s = op->state;

	s->voter.decided = &op->chunk.waiter.task;
	s->voter.outcome = op_alloc(op, 1, tally_size(op->group->context));
	op->script = script;
	op->on_end = on_end;
	return s->voter.outcome &&
	       (!op->gates || op_invalid("options.after is not available here; use tutti_then"));
}

static bool describe_agree(struct op *op, const struct request *request)
{
	bool *flag = ((const struct agree_request *)request)->flag;
	struct agreeing *s = op->state = op_alloc(op, 1, sizeof(*s));

	if (!s)
		return false;
	*s = (struct agreeing){.flag = flag};
	op->out = blocks_even(span_of(flag, sizeof(*flag)), sizeof(*flag));
	return (flag || op_invalid("flag is NULL")) && describe_vote(op);
}

static bool describe_making(struct op *op, const struct request *request)
{
	return making_begin(op, request, sizeof(struct agreeing)) && describe_vote(op);
}

tutti_future *tutti_agree(tutti_group *group, bool *flag, const tutti_options *options)
{
	struct agree_request agree = {{TUTTI_KIND_AGREE, true, describe_agree, refused, options},
				      flag};

	return op_submit(group, &agree.request);
}

static tutti_future *submit_making(tutti_kind kind, tutti_group *group, tutti_group **out,
				   const tutti_options *options)
{
	struct making_request making = {{kind, true, describe_making, refused, options},
					.out = out};

	return op_submit(group, &making.request);
}

tutti_future *tutti_group_shrink(tutti_group *group, tutti_group **out,
				 const tutti_options *options)
{
	return submit_making(TUTTI_KIND_GROUP_SHRINK, group, out, options);
}

tutti_future *tutti_group_grow(tutti_group *group, tutti_group **out, const tutti_options *options)
{
	return submit_making(TUTTI_KIND_GROUP_GROW, group, out, options);
}

tutti_future *tutti_group_recover(tutti_group *group, tutti_group **out,
				  const tutti_options *options)
{
	return submit_making(TUTTI_KIND_GROUP_RECOVER, group, out, options);
}
