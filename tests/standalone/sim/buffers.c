/* The data of a scenario. Every word of input follows from its step, its rank and its place, so any
 * result can be checked. A buffer is overwritten the moment that its future is done: whoever still
 * reads it gets a wrong result, and whoever still writes it is seen. */
#include "tests/standalone/sim/scenario.h"

#include <string.h>

enum {
	UNSET = 0x55,
	REUSED = 0xee,
};

const struct flow flows[TUTTI_KIND_GROUP_SHRINK + 1] = {
	[TUTTI_KIND_ALLREDUCE] = {.reduces = true},
	[TUTTI_KIND_REDUCE] = {.reduces = true, .to_root = true},
	[TUTTI_KIND_BROADCAST] = {.from_root = true},
	[TUTTI_KIND_ALLGATHER] = {.out_each = true},
	[TUTTI_KIND_GATHER] = {.out_each = true, .to_root = true},
	[TUTTI_KIND_SCATTER] = {.in_each = true, .from_root = true},
	[TUTTI_KIND_REDUCE_SCATTER] = {.in_each = true, .reduces = true},
	[TUTTI_KIND_ALLTOALL] = {.in_each = true, .out_each = true},
};

/* `source` is a rank, or the serial number of a message. */
static uint32_t key_of(int step, int source)
{
	return (uint32_t)hash_mix((uint64_t)step << 8, (uint64_t)source);
}

static uint32_t word_of(uint32_t key, size_t place)
{
	uint32_t word = key + (uint32_t)place * 0x9e3779b9;

	return word ^ word >> 15;
}

static uint32_t own_key(const struct job *job)
{
	return key_of(job->step, job->arguments.kind == TUTTI_KIND_SEND ? job->serial : job->rank);
}

static struct buffer allocate(const struct job *job, size_t count)
{
	size_t bytes = count * sizeof(uint32_t);
	void *words = job->shared ? tutti_alloc(job->team->group, bytes) : sim_alloc(bytes);

	if (!words)
		violation("the next operation works", "%s", tutti_last_error());
	return (struct buffer){memset(words, UNSET, bytes), count};
}

static bool is_in_place(const struct job *job)
{
	const struct flow *flow = &flows[job->arguments.kind];

	return job->arguments.kind == TUTTI_KIND_BROADCAST ||
	       (scenario.steps[job->step].in_place && !flow->from_root && !flow->to_root);
}

void buffers_prepare(struct job *job)
{
	const struct arguments *arguments = &job->arguments;
	const struct flow *flow = &flows[arguments->kind];
	const struct team *team = job->team;
	size_t count = arguments->count, own = count * (size_t)team->rank;
	size_t in = count * (size_t)(flow->in_each ? team->size : 1);
	size_t out = count * (size_t)(flow->out_each ? team->size : 1);

	/* With TCP alone, such memory would come from the real kernel. */
	job->shared = scenario.transport != TUTTI_TRANSPORT_TCP &&
		      one_in(&sim.chance, scenario.shared_every);
	if (is_in_place(job)) {
		uint32_t *words = (job->owned[0] = allocate(job, MAX(in, out))).words;

		job->in = (struct buffer){words + (in < out ? own : 0), in};
		job->out = (struct buffer){words + (out < in ? own : 0), out};
	} else {
		job->in = job->owned[0] =
			allocate(job, arguments->kind == TUTTI_KIND_RECV ? 0 : in);
		job->out = job->owned[1] =
			allocate(job, arguments->kind == TUTTI_KIND_SEND ? 0 : out);
	}

	uint32_t key = own_key(job);
	for (size_t i = 0; i < job->in.count; i++)
		job->in.words[i] = word_of(key, i);
}

static void expect(const struct job *job, size_t place, uint32_t word)
{
	if (job->out.words[place] != word)
		violation("never wrong data with OK", "word %zu of step %d is %08x, and not %08x",
			  place, job->step, job->out.words[place], word);
}

static void check_collective(const struct job *job)
{
	const struct flow *flow = &flows[job->arguments.kind];
	const struct team *team = job->team;
	size_t count = job->arguments.count, from = flow->in_each ? count * (size_t)team->rank : 0;
	uint32_t keys[RANKS_MAX] = {0};

	for (int i = 0; i < team->size; i++)
		keys[i] = key_of(job->step, team->members[i]);
	for (size_t i = 0; i < count; i++) {
		uint32_t sum = 0;

		for (int rank = 0; !flow->from_root && rank < team->size; rank++) {
			sum += word_of(keys[rank], from + i);
			if (flow->out_each)
				expect(job, (size_t)rank * count + i,
				       word_of(keys[rank], from + i));
		}
		if (!flow->out_each)
			expect(job, i,
			       flow->reduces ? sum : word_of(keys[job->arguments.root], from + i));
	}
}

/* Its first word tells which message it is. */
static void check_message(struct job *job)
{
	const struct record *record = &ledger.records[job->step];
	size_t count = tutti_future_count(job->future);
	int source = tutti_future_source(job->future);

	for (job->message = 0; job->message < MESSAGES_MAX; job->message++)
		if (job->out.words[0] == word_of(key_of(job->step, job->message), 0))
			break;

	const struct job *send = job->message < MESSAGES_MAX ? record->sends[job->message] : NULL;
	if (!send || count != send->arguments.count || source != send->team->rank)
		violation("never wrong data with OK", "nobody sent the %zu words of step %d", count,
			  job->step);

	uint32_t key = own_key(send);
	for (size_t i = 0; i < job->out.count; i++)
		expect(job, i, i < count ? word_of(key, i) : UNSET * 0x01010101U);
}

static bool is_filled(struct buffer buffer, int byte)
{
	const unsigned char *bytes = (const unsigned char *)buffer.words;

	return !buffer.count ||
	       (bytes[0] == byte && !memcmp(bytes, bytes + 1, buffer.count * sizeof(uint32_t) - 1));
}

void buffers_check_result(struct job *job)
{
	tutti_kind kind = job->arguments.kind;

	if (kind == TUTTI_KIND_RECV)
		check_message(job);
	else if (!flows[kind].to_root || job->arguments.root == job->team->rank)
		check_collective(job);
	else if (!is_filled(job->out, UNSET))
		violation("done means hands off", "step %d wrote its output off the root",
			  job->step);
}

void buffers_reuse(struct job *job)
{
	uint32_t key = own_key(job);

	for (size_t i = 0, count = is_in_place(job) ? 0 : job->in.count; i < count; i++)
		if (job->in.words[i] != word_of(key, i))
			violation("done means hands off", "step %d wrote its input", job->step);
	for (struct buffer *at = job->owned; at < job->owned + 2 && at->words; at++)
		memset(at->words, REUSED, at->count * sizeof(uint32_t));
}

void buffers_check_untouched(const struct job *job)
{
	if (!is_filled(job->owned[0], REUSED) || !is_filled(job->owned[1], REUSED))
		violation("done means hands off",
			  "a buffer of step %d was written after it was done", job->step);
}

/* Once the run is over, what came from tutti_alloc has gone with its world. */
void buffers_free(struct job *job)
{
	for (struct buffer *at = job->owned; at < job->owned + 2; at++) {
		if (!job->shared)
			sim_free(at->words);
		else if (sim.current)
			tutti_free(own_rank()->teams[0].group, at->words);
		*at = (struct buffer){0};
	}
}
