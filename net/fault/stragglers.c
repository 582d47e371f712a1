/* Straggler queries, by gossip over the group's overlay. A rank that learns of a new round answers
 * it, and every rank forwards the answers that are new to it, so none needs links to all others. */
#include "net/fault/stragglers.h"

#include "net/p2p/transfer.h"

enum {
	ANSWERS_PER_FRAME = CONTROL_PAYLOAD_MAX / sizeof(struct query_answer)
};

struct query {
	struct context *context;
	struct task pass_on;
	uint32_t round;
	int64_t began;
	struct {
		struct query_answer answer; /* the latest */
		bool fresh;                 /* it has not been forwarded yet */
	} ranks[];
};

static void pass_on(struct task *task)
{
	struct query *query = OWNER(task, struct query, pass_on);
	struct frame frame = {.type = FRAME_STRAGGLERS, .context = context_id(query->context)};
	struct query_answer answers[ANSWERS_PER_FRAME];
	size_t count = 0;

	for (int rank = 0, size = query->context->size; rank < size; rank++) {
		if (query->ranks[rank].fresh)
			answers[count++] = query->ranks[rank].answer;
		query->ranks[rank].fresh = false;
		if (count == LENGTH(answers) || (count && rank == size - 1)) {
			frame.length = (uint32_t)(count * sizeof(*answers));
			context_spread(query->context, &frame, answers);
			count = 0;
		}
	}
}

static struct query *query_of(struct context *context)
{
	struct query *query = context->query;

	if (query)
		return query;
	query = memory_zalloc(1, sizeof(*query) + (size_t)context->size * sizeof(*query->ranks));
	if (query) {
		query->context = context;
		task_init(&query->pass_on, pass_on);
	}
	return context->query = query;
}

static void note(struct query *query, struct query_answer answer)
{
	const struct query_answer *known = &query->ranks[answer.rank].answer;

	if (answer.round < known->round ||
	    (answer.round == known->round && answer.votes <= known->votes))
		return;
	query->ranks[answer.rank].answer = answer;
	query->ranks[answer.rank].fresh = true;
	task_schedule(query->context->net->loop, &query->pass_on);
}

static void answer_round(struct query *query)
{
	const struct context *context = query->context;

	note(query, (struct query_answer){(uint32_t)context->rank, query->round, context->sequence,
					  context->votes});
}

static void join_round(struct query *query, uint32_t round)
{
	query->round = round;
	query->began = loop_now(query->context->net->loop);
	answer_round(query);
}

void stragglers_note_vote(struct context *context)
{
	if (context->revoked && context->query && context->query->round)
		answer_round(context->query);
}

bool straggler_has_voted(const struct context *context, int rank, uint32_t round, uint64_t votes)
{
	const struct query_answer *answer = &context->query->ranks[rank].answer;

	return rank == context->rank || (answer->round >= round && answer->votes >= votes);
}

uint32_t straggler_query(struct context *context, int64_t fresh_ns)
{
	struct query *query = query_of(context);

	if (!query)
		return 0;
	if (!query->round || loop_now(context->net->loop) - query->began > fresh_ns)
		join_round(query, query->round + 1);
	return query->round;
}

bool straggler_answer(const struct context *context, int rank, uint32_t round, uint64_t *sequence)
{
	if (rank == context->rank) {
		*sequence = context->sequence;
		return true;
	}
	*sequence = context->query ? context->query->ranks[rank].answer.sequence : 0;
	return context->query && context->query->ranks[rank].answer.round >= round;
}

void stragglers_blame_behind(const struct context *context, struct query_answer expected,
			     struct error_info *error_info)
{
	for (int rank = 0; expected.round && context->query && rank < context->size; rank++) {
		const struct query_answer *answer = &context->query->ranks[rank].answer;
		int member = context_member(context, rank);
		const struct peer *peer = context->net->peers[member];
		bool answered = answer->round >= expected.round;

		if (rank == context->rank || (peer && peer->state == PEER_ENDED))
			continue;
		if (answer->sequence < expected.sequence || answer->votes < expected.votes)
			error_info_blame(error_info, member,
					 answered ? LATE_NOT_CALLED : LATE_UNKNOWN);
		else if (!answered)
			error_info_blame(error_info, member, LATE_SILENT);
	}
}

void stragglers_blame(const struct call *call, uint32_t round, struct error_info *error_info)
{
	struct query_answer expected = {.round = round, .sequence = call->sequence};

	stragglers_blame_behind(call->context, expected, error_info);
	if (error_info->late_count)
		return;
	LIST_EACH(at, &call->transfers) {
		const struct peer *peer = OWNER(at, struct transfer, in_call)->peer;

		if (peer && error_info->late_count < LATE_NAMED)
			error_info_blame(error_info, peer->rank, LATE_SLOW);
	}
}

bool stragglers_on_answers(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct context *context = context_find(peer->net, frame->context);
	struct query *query = context && context->state == CONTEXT_OPEN ? query_of(context) : NULL;

	for (size_t at = 0; query && at + sizeof(struct query_answer) <= frame->length;
	     at += sizeof(struct query_answer)) {
		struct query_answer answer;

		memcpy(&answer, (const char *)payload + at, sizeof(answer));
		if (answer.rank >= (uint32_t)context->size)
			return false;
		if (answer.round > query->round)
			join_round(query, answer.round);
		note(query, answer);
	}
	return frame->length % sizeof(struct query_answer) == 0;
}

void stragglers_free(struct context *context)
{
	if (context->query)
		task_cancel(&context->query->pass_on);
	memory_free(context->query);
	context->query = NULL;
}
