/* Agree and shrink: the two operations that work on a group which has lost ranks. */
#include "coll/api/subgroups.h"
#include "net/fault/agreement.h"

struct agreeing {
	struct making making; /* an agree uses only its coroutine's line */
	bool *flag;
	struct voter voter;
};

struct agree_request {
	struct request request;
	bool *flag;
};

static void prepare_vote(struct tally *vote, const tutti_group *group, tutti_kind kind)
{
	bool agrees = kind == TUTTI_KIND_AGREE;

	*vote = (struct tally){.called = {agrees ? group->rank : -1, agrees ? -1 : group->rank},
			       .spoiler = -1,
			       .abandoned_by = -1,
			       .needs_quorum = group->needs_quorum};
}

/* A call with a bad argument still votes. Otherwise the other ranks would match their call with
 * this rank's next one. */
static void refused(tutti_group *group, const struct request *request)
{
	if (request->kind == TUTTI_KIND_GROUP_SHRINK)
		making_refused(group, request);
	if (!group)
		return;

	struct tally vote;
	prepare_vote(&vote, group, request->kind);
	vote.spoiler = group->rank;
	agreement_vote(group->context, &vote, NULL);
}

/* Fails the operation and returns false, unless the outcome is a success. */
static bool abide_by(struct op *op, const struct tally *outcome)
{
	const tutti_group *group = op->group;
	struct error who = {.text = ""};
	int left = 0;

	for (int rank = 0; rank < group->size; rank++)
		left += !tally_gone(outcome, rank);
	if (outcome->spoiler >= 0) {
		describe_rank(group, context_member(group->context, outcome->spoiler), &who);
		op_fail(op, TUTTI_ABORTED, CAUSE_ABORTED,
			" was aborted by %s, which passed a bad argument", who.text);
	} else if (outcome->called[FOR_AGREE] >= 0 && outcome->called[FOR_SHRINK] >= 0) {
		op_fail(op, TUTTI_MISMATCH, CAUSE_ABORTED,
			" does not match: rank %d called agree, and rank %d called group_shrink",
			outcome->called[FOR_AGREE], outcome->called[FOR_SHRINK]);
	} else if (tally_gone(outcome, group->rank)) {
		op_fail(op, TUTTI_PEER_LOST, CAUSE_ABORTED,
			" failed: the other ranks count this one as lost");
	} else if (outcome->lacks_quorum) {
		op_fail(op, TUTTI_PEER_LOST, CAUSE_ABORTED,
			" failed: at most %d of its %d ranks can be reached, and it requires a "
			"majority of those that are not known to be dead; the others may be going "
			"on",
			left, group->size);
	} else if (outcome->abandoned_by >= 0) {
		describe_rank(group, context_member(group->context, outcome->abandoned_by), &who);
		op_fail(op, TUTTI_ABORTED, CAUSE_ABORTED,
			" was aborted by %s, which has stopped waiting for it; call it again",
			who.text);
	} else {
		return true;
	}
	return false;
}

static void shrink_to(struct op *op, struct making *making, const struct tally *outcome)
{
	for (int rank = 0; rank < op->group->size; rank++)
		if (!tally_gone(outcome, rank))
			making->members[making->count++] = rank;
	making_finish(op, tally_group(op->group->context, outcome), outcome->number);
}

static co_result script(struct op *op)
{
	struct agreeing *s = op->state;
	struct tally vote;

	CO_BEGIN(&s->making);
	prepare_vote(&vote, op->group, op->future.kind);
	vote.dissent = s->flag && !*s->flag;
	agreement_vote(op->group->context, &vote, &s->voter);
	CO_PAUSE(&s->making);
	if (!abide_by(op, s->voter.outcome))
		return CO_WAITING;
	if (s->flag)
		*s->flag = !s->voter.outcome->dissent;
	else
		shrink_to(op, &s->making, s->voter.outcome);
	CO_END(&s->making);
}

static void on_end(struct op *op, tutti_status status)
{
	struct agreeing *s = op->state;

	(void)status;
	agreement_leave(op->group->context, &s->voter);
	if (s->making.out)
		*s->making.out = s->making.made;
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

static bool describe_shrink(struct op *op, const struct request *request)
{
	return making_begin(op, request, sizeof(struct agreeing)) && describe_vote(op);
}

tutti_future *tutti_agree(tutti_group *group, bool *flag, const tutti_options *options)
{
	struct agree_request agree = {{TUTTI_KIND_AGREE, true, describe_agree, refused, options},
				      flag};

	return op_submit(group, &agree.request);
}

tutti_future *tutti_group_shrink(tutti_group *group, tutti_group **out,
				 const tutti_options *options)
{
	struct making_request shrink = {
		{TUTTI_KIND_GROUP_SHRINK, true, describe_shrink, refused, options}, .out = out};

	return op_submit(group, &shrink.request);
}
