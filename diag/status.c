/* Reports this rank's status to `tutti doctor`. Only an operation that is still pending after
 * INQUIRY_SETTLE counts as waiting. For those the rank sends a straggler query, which reaches other
 * hosts too.
 *
 * Each line of the answer has a keyword, some numbers and a text. tools/doctor/job.c reads them.
 *
 *   self BLOCKED PENDING ENDED LAST   whether a thread waits; how many operations are pending, and
 *                                     how many ended during the inquiry; the last to end, if any
 *   work TEXT                         an operation that waits
 *   wait RANK FIRM                    for that world rank: 1 for a call, 0 for data under way
 *   peer RANK STATE CALLED PID HOST   an enum presence, and the last collective of the world
 *                                     that the rank is known to have called */
#include "diag/status.h"

#include "diag/dump.h"
#include "net/fault/stragglers.h"
#include "runtime/loop/loop.h"

#include <inttypes.h>

/* A rank answers within the sum of the first two times. */
#define INQUIRY_SETTLE (100 * MILLISECOND) /* work that ends sooner is not stuck */
#define INQUIRY_QUERY_TIME (500 * MILLISECOND)
#define INQUIRY_POLL_PERIOD (10 * MILLISECOND)

_Static_assert(TUTTI_DUMP_MAX <= ANSWER_BYTES, "a dump is an answer too");

enum {
	WORK_SHOWN = 16,
	PEER_LINE_BYTES = 128 /* at most */
};

enum presence {
	ANSWERING,
	SILENT,
	LOST,
	FINALIZED
};

static struct world *world_of(const struct inquiry *inquiry)
{
	return OWNER(inquiry->status_server->net, struct world, net);
}

static bool was_pending_when_asked(const struct op *op, const struct inquiry *inquiry)
{
	return op->posted_at <= inquiry->asked_at + COARSE_CLOCK_LAG;
}

static enum presence presence_of(const tutti_group *group, int rank, uint64_t *called)
{
	const struct peer *peer = group->world->net.peers[context_member(group->context, rank)];
	bool answered = straggler_answer(group->context, rank, group->query, called);

	if (peer && peer->lost)
		return LOST;
	if (peer && peer->cause == CAUSE_FINALIZED)
		return FINALIZED;
	return answered ? ANSWERING : SILENT;
}

static void add_peer(const struct world *world, int rank, struct text *answer)
{
	const struct endpoint *endpoint = &world->net.endpoints[rank];
	struct error host;
	uint64_t called;
	enum presence presence = presence_of(world->group, rank, &called);

	error_set(&host, TUTTI_OK, "%s", endpoint->hostname);
	text_add(answer, "peer %d %d %" PRIu64 " %d %s\n", rank, presence, called, endpoint->pid,
		 host.text);
}

static void add_self(const struct inquiry *inquiry, struct text *answer)
{
	const struct world *world = world_of(inquiry);
	struct error last = {.text = ""};
	struct journal_entry entry;

	if (journal_recall(&world->journal, 0, &entry))
		describe_ended(world, &entry, &last);
	text_add(answer, "self %d %zu %" PRIu64 " %s\n", runtime_has_waiters(world->runtime),
		 count_pending(world), world->journal.ended - inquiry->ended_before, last.text);
}

static void add_work(const struct op *op, bool blocks, struct text *answer)
{
	struct error line = {.text = ""};
	struct error_info awaited;

	awaited_by(op, op->group->query, &awaited);
	describe_pending(op, &awaited, &line);
	text_add(answer, "work %s\n", line.text);
	for (uint32_t i = 0; blocks && i < MIN(awaited.late_count, LATE_NAMED); i++) {
		text_add(answer, "wait %d %d\n", awaited.late[i].rank,
			 awaited.late[i].how == LATE_NOT_CALLED);
		add_peer(op->group->world, awaited.late[i].rank, answer);
	}
}

/* Ranks an operation by how likely it is to block this rank; 0 is the most likely. A receive comes
 * last, because a program may leave one pending for as long as it runs. */
static int priority_of(const struct op *op)
{
	return op->future.waiters ? 0 : op->drains ? 1 : 2;
}

/* Only the operations with the best priority are reported as blocking this rank. */
static void add_all_work(const struct inquiry *inquiry, struct text *answer)
{
	int shown = 0;

	for (int priority = 0; priority <= 2; priority++) {
		bool blocks = shown == 0;

		LIST_EACH(at, &world_of(inquiry)->runtime->pending) {
			const struct op *op = op_of(OWNER(at, tutti_future, link));

			if (op && was_pending_when_asked(op, inquiry) &&
			    priority_of(op) == priority && shown++ < WORK_SHOWN)
				add_work(op, blocks, answer);
		}
	}
}

static void add_status(const struct inquiry *inquiry, struct text *answer)
{
	const struct world *world = world_of(inquiry);

	add_self(inquiry, answer);
	add_all_work(inquiry, answer);
	for (int rank = 0; rank < world->net.size; rank++)
		if (answer->length + PEER_LINE_BYTES < answer->size)
			add_peer(world, rank, answer);
}

static void reply(struct inquiry *inquiry)
{
	struct text answer = {memory_alloc(ANSWER_BYTES), ANSWER_BYTES, 0};

	if (answer.data && inquiry->question == QUESTION_DUMP)
		dump_world(world_of(inquiry), &answer);
	else if (answer.data)
		add_status(inquiry, &answer);
	status_server_answer(inquiry, answer.data, MIN(answer.length, answer.size - 1));
	memory_free(answer.data);
}

/* A query that another rank has just started for the doctor is reused. */
static void start_query(tutti_group *group)
{
	if (!group->query)
		group->query = straggler_query(group->context, INQUIRY_SETTLE / 2);
}

static void start_queries(const struct inquiry *inquiry)
{
	struct world *world = world_of(inquiry);

	LIST_EACH(at, &world->groups)
		OWNER(at, tutti_group, link)->query = 0;
	start_query(world->group);
	LIST_EACH(at, &world->runtime->pending) {
		const struct op *op = op_of(OWNER(at, tutti_future, link));

		if (op && (op->call.sequence || op_is_agreement(op)) &&
		    was_pending_when_asked(op, inquiry))
			start_query(op->group);
	}
}

static bool all_have_answered(const struct world *world)
{
	uint64_t called;

	LIST_EACH(at, &world->groups) {
		const tutti_group *group = OWNER(at, tutti_group, link);

		for (int rank = 0; group->query && rank < group->size; rank++)
			if (presence_of(group, rank, &called) == SILENT)
				return false;
	}
	return true;
}

static void poll_answers(struct timer *timer)
{
	struct inquiry *inquiry = OWNER(timer, struct inquiry, timer);
	struct loop *loop = inquiry->status_server->net->loop;
	int64_t now = loop_now(loop);

	if (!inquiry->queried_at) {
		inquiry->queried_at = now;
		start_queries(inquiry);
	}
	if (now - inquiry->queried_at >= INQUIRY_QUERY_TIME || all_have_answered(world_of(inquiry)))
		reply(inquiry);
	else
		timer_start(loop, timer, now + INQUIRY_POLL_PERIOD, poll_answers);
}

void answer_inquiry(struct inquiry *inquiry)
{
	inquiry->ended_before = world_of(inquiry)->journal.ended;
	if (inquiry->question == QUESTION_DUMP)
		reply(inquiry);
	else
		timer_start(inquiry->status_server->net->loop, &inquiry->timer,
			    inquiry->asked_at + INQUIRY_SETTLE, poll_answers);
}
