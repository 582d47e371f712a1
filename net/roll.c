/* Roll calls by gossip over the group's overlay. A rank that hears of a new round answers it, and
 * every rank passes on the answers that are new to it, so none needs a link to all the others. */
#include "net/roll.h"

#include "net/transfer.h"

enum {
	ANSWERS_PER_FRAME = NOTICE_PAYLOAD_MAX / sizeof(struct roll_entry)
};

struct roll {
	struct channel *channel;
	struct task pass_on;
	uint32_t round;
	int64_t began;
	struct {
		uint64_t sequence, votes;
		uint32_t round;
		bool fresh;
	} ranks[];
};

static void pass_on(struct task *task)
{
	struct roll *roll = OWNER(task, struct roll, pass_on);
	struct frame frame = {.type = FRAME_ROLL, .channel = channel_id(roll->channel)};
	struct roll_entry answers[ANSWERS_PER_FRAME];
	size_t count = 0;

	for (int rank = 0, size = roll->channel->size; rank < size; rank++) {
		if (roll->ranks[rank].fresh)
			answers[count++] = (struct roll_entry){
				(uint32_t)rank, roll->ranks[rank].round, roll->ranks[rank].sequence,
				roll->ranks[rank].votes};
		roll->ranks[rank].fresh = false;
		if (count == LENGTH(answers) || (count && rank == size - 1)) {
			frame.length = (uint32_t)(count * sizeof(*answers));
			channel_spread(roll->channel, &frame, answers);
			count = 0;
		}
	}
}

static struct roll *roll_of(struct channel *channel)
{
	struct roll *roll = channel->roll;

	if (roll)
		return roll;
	roll = memory_zalloc(1, sizeof(*roll) + (size_t)channel->size * sizeof(*roll->ranks));
	if (roll) {
		roll->channel = channel;
		task_init(&roll->pass_on, pass_on);
	}
	return channel->roll = roll;
}

static void note(struct roll *roll, struct roll_entry answer)
{
	if (answer.round <= roll->ranks[answer.rank].round)
		return;
	roll->ranks[answer.rank].round = answer.round;
	roll->ranks[answer.rank].sequence = answer.sequence;
	roll->ranks[answer.rank].votes = answer.votes;
	roll->ranks[answer.rank].fresh = true;
	task_schedule(roll->channel->net->loop, &roll->pass_on);
}

static void join_round(struct roll *roll, uint32_t round)
{
	const struct channel *channel = roll->channel;

	roll->round = round;
	roll->began = loop_now(channel->net->loop);
	note(roll, (struct roll_entry){(uint32_t)channel->rank, round, channel->sequence,
				       channel->votes});
}

uint32_t roll_call(struct channel *channel, int64_t fresh_ns)
{
	struct roll *roll = roll_of(channel);

	if (!roll)
		return 0;
	if (!roll->round || loop_now(channel->net->loop) - roll->began > fresh_ns)
		join_round(roll, roll->round + 1);
	return roll->round;
}

bool roll_answer(const struct channel *channel, int rank, uint32_t round, uint64_t *sequence)
{
	if (rank == channel->rank) {
		*sequence = channel->sequence;
		return true;
	}
	*sequence = channel->roll ? channel->roll->ranks[rank].sequence : 0;
	return channel->roll && channel->roll->ranks[rank].round >= round;
}

/* A rank that has gone holds nothing up. */
static void blame(const struct channel *channel, int rank, bool called, bool answered,
		  struct verdict *verdict)
{
	int member = channel_member(channel, rank);
	const struct peer *peer = channel->net->peers[member];

	if (peer && peer->state == PEER_ENDED)
		return;
	if (!called)
		verdict_blame(verdict, member, answered ? LATE_NOT_CALLED : LATE_UNKNOWN);
	else if (!answered)
		verdict_blame(verdict, member, LATE_SILENT);
}

void roll_blame_voters(const struct channel *channel, uint32_t round, uint64_t number,
		       struct verdict *verdict)
{
	const struct roll *roll = channel->roll;

	for (int rank = 0; round && rank < channel->size; rank++)
		if (rank != channel->rank)
			blame(channel, rank, roll->ranks[rank].votes >= number,
			      roll->ranks[rank].round >= round, verdict);
}

void roll_blame(const struct call *call, uint32_t round, struct verdict *verdict)
{
	const struct channel *channel = call->channel;

	for (int rank = 0; round && rank < channel->size; rank++) {
		uint64_t sequence;
		bool answered = roll_answer(channel, rank, round, &sequence);

		blame(channel, rank, sequence >= call->sequence, answered, verdict);
	}
	if (verdict->late_count)
		return;
	LIST_EACH(at, &call->transfers) {
		const struct peer *peer = OWNER(at, struct transfer, in_call)->peer;

		if (peer && verdict->late_count < LATE_NAMED)
			verdict_blame(verdict, peer->rank, LATE_SLOW);
	}
}

bool roll_on_entries(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct channel *channel = channel_find(peer->net, frame->channel);
	struct roll *roll = channel && channel->state == CHANNEL_OPEN ? roll_of(channel) : NULL;

	for (size_t at = 0; roll && at + sizeof(struct roll_entry) <= frame->length;
	     at += sizeof(struct roll_entry)) {
		struct roll_entry answer;

		memcpy(&answer, (const char *)payload + at, sizeof(answer));
		if (answer.rank >= (uint32_t)channel->size)
			return false;
		if (answer.round > roll->round)
			join_round(roll, answer.round);
		note(roll, answer);
	}
	return frame->length % sizeof(struct roll_entry) == 0;
}

void roll_free(struct channel *channel)
{
	if (channel->roll)
		task_cancel(&channel->roll->pass_on);
	memory_free(channel->roll);
	channel->roll = NULL;
}
