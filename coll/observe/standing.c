/* Tells `tutti doctor` where this rank stands. Only work that outlasts the enquiry's first moments
 * counts as waiting. For that work the rank calls the roll, which reaches other hosts too.
 *
 * The answer is lines, each a word, some numbers and a text. tools/doctor/job.c reads them.
 *
 *   self BLOCKED PENDING ENDED LAST   whether a thread waits; how many operations are pending, and
 *                                     how many ended during the enquiry; the last to end, if any
 *   work TEXT                         an operation that waits
 *   wait RANK FIRM                    for that world rank: 1 for a call, 0 for data under way
 *   peer RANK STATE CALLED PID HOST   an enum presence, and the last collective of the world
 *                                     that the rank is known to have called */
#include "coll/observe/observe.h"
#include "net/roll.h"

#include <inttypes.h>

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

static struct world *world_of(const struct enquiry *enquiry)
{
	return OWNER(enquiry->desk, struct world, desk);
}

static bool was_pending_when_asked(const struct op *op, const struct enquiry *enquiry)
{
	return op->posted_at <= enquiry->asked_at + COARSE_CLOCK_LAG;
}

static enum presence presence_of(const tutti_group *group, int rank, uint64_t *called)
{
	const struct peer *peer = group->world->net.peers[channel_member(group->channel, rank)];
	bool answered = roll_answer(group->channel, rank, group->roll, called);

	if (peer && peer->lost)
		return LOST;
	if (peer && peer->cause == CAUSE_FINALIZED)
		return FINALIZED;
	return answered ? ANSWERING : SILENT;
}

static void add_peer(const struct world *world, int rank, struct text *answer)
{
	const struct card *card = &world->net.cards[rank];
	struct error host;
	uint64_t called;
	enum presence presence = presence_of(world->group, rank, &called);

	error_set(&host, TUTTI_OK, "%s", card->hostname);
	text_add(answer, "peer %d %d %" PRIu64 " %d %s\n", rank, presence, called, card->pid,
		 host.text);
}

static void add_self(const struct enquiry *enquiry, struct text *answer)
{
	const struct world *world = world_of(enquiry);
	struct error last = {.text = ""};
	struct entry entry;

	if (journal_recall(&world->journal, 0, &entry))
		describe_ended(world, &entry, &last);
	text_add(answer, "self %d %zu %" PRIu64 " %s\n",
		 world->runtime->driving || world->runtime->sleepers, count_pending(world),
		 world->journal.ended - enquiry->ended_before, last.text);
}

static void add_work(const struct op *op, bool holds_up, struct text *answer)
{
	struct error line = {.text = ""};
	struct verdict awaited;

	awaited_by(op, op->group->roll, &awaited);
	describe_pending(op, &awaited, &line);
	text_add(answer, "work %s\n", line.text);
	for (uint32_t i = 0; holds_up && i < MIN(awaited.late_count, LATE_NAMED); i++) {
		text_add(answer, "wait %d %d\n", awaited.late[i].rank,
			 awaited.late[i].how == LATE_NOT_CALLED);
		add_peer(op->group->world, awaited.late[i].rank, answer);
	}
}

/* How much a pending operation tells, from 0, the most. A program may leave a recv pending for as
 * long as it runs, so that tells least. */
static int rank_of_interest(const struct op *op)
{
	return op->future.waiters ? 0 : op->drains ? 1 : 2;
}

/* Only the most telling kind of work is taken to hold this rank up. */
static void add_all_work(const struct enquiry *enquiry, struct text *answer)
{
	int shown = 0;

	for (int interest = 0; interest <= 2; interest++) {
		bool holds_up = shown == 0;

		LIST_EACH(at, &world_of(enquiry)->runtime->pending) {
			const struct op *op = op_of(OWNER(at, tutti_future, link));

			if (op && was_pending_when_asked(op, enquiry) &&
			    rank_of_interest(op) == interest && shown++ < WORK_SHOWN)
				add_work(op, holds_up, answer);
		}
	}
}

static void add_standing(const struct enquiry *enquiry, struct text *answer)
{
	const struct world *world = world_of(enquiry);

	add_self(enquiry, answer);
	add_all_work(enquiry, answer);
	for (int rank = 0; rank < world->net.size; rank++)
		if (answer->length + PEER_LINE_BYTES < answer->size)
			add_peer(world, rank, answer);
}

static void reply(struct enquiry *enquiry)
{
	struct text answer = {memory_alloc(ANSWER_BYTES), ANSWER_BYTES, 0};

	if (answer.data && enquiry->question == QUESTION_DUMP)
		dump_world(world_of(enquiry), &answer);
	else if (answer.data)
		add_standing(enquiry, &answer);
	desk_answer(enquiry, answer.data, MIN(answer.length, answer.size - 1));
	memory_free(answer.data);
}

/* A round that another rank has just begun for the doctor will do. */
static void call_roll(tutti_group *group)
{
	if (!group->roll)
		group->roll = roll_call(group->channel, ENQUIRY_SETTLE / 2);
}

static void call_rolls(const struct enquiry *enquiry)
{
	struct world *world = world_of(enquiry);

	LIST_EACH(at, &world->groups)
		OWNER(at, tutti_group, link)->roll = 0;
	call_roll(world->group);
	LIST_EACH(at, &world->runtime->pending) {
		const struct op *op = op_of(OWNER(at, tutti_future, link));

		if (op && (op->call.sequence || op_is_agreement(op)) &&
		    was_pending_when_asked(op, enquiry))
			call_roll(op->group);
	}
}

static bool all_have_answered(const struct world *world)
{
	uint64_t called;

	LIST_EACH(at, &world->groups) {
		const tutti_group *group = OWNER(at, tutti_group, link);

		for (int rank = 0; group->roll && rank < group->size; rank++)
			if (presence_of(group, rank, &called) == SILENT)
				return false;
	}
	return true;
}

static void look(struct timer *timer)
{
	struct enquiry *enquiry = OWNER(timer, struct enquiry, timer);
	struct loop *loop = enquiry->desk->net->loop;
	int64_t now = loop_now(loop);

	if (!enquiry->rolled_at) {
		enquiry->rolled_at = now;
		call_rolls(enquiry);
	}
	if (now - enquiry->rolled_at >= ENQUIRY_ROLL_TIME || all_have_answered(world_of(enquiry)))
		reply(enquiry);
	else
		timer_start(loop, timer, now + ENQUIRY_LOOK_PERIOD, look);
}

void answer_enquiry(struct enquiry *enquiry)
{
	enquiry->ended_before = world_of(enquiry)->journal.ended;
	if (enquiry->question == QUESTION_DUMP)
		reply(enquiry);
	else
		timer_start(enquiry->desk->net->loop, &enquiry->timer,
			    enquiry->asked_at + ENQUIRY_SETTLE, look);
}
