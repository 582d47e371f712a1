/* The scenario. It allocates nothing itself, so that every allocation is the library's. */
#include "tests/standalone/faults/scenario.h"

#include "runtime/base/list.h"
#include "tests/payload.h"

#include <string.h>

enum {
	BLOCK = 5,
	BULK = 100003, /* several chunks, and too much for an eager message */
	RECOVERIES = 4,
};

static tutti_group *world;
static struct story *story;
static int rank, size;
static uint32_t in[BULK], out[BULK], spare[BLOCK];

static bool succeeded(tutti_status status, int line)
{
	if (status == TUTTI_OK)
		return true;
	CHECK_THAT(story->excused, "line %d gave '%s' for no reason", line,
		   tutti_status_name(status));
	CHECK_THAT(status != TUTTI_PENDING && status != TUTTI_INVALID && status != TUTTI_MISMATCH,
		   "line %d gave '%s'", line, tutti_status_name(status));
	CHECK(tutti_last_error()[0]);
	story->failed = true;
	return false;
}

#define OK(call) (note_place(__FILE__, __LINE__), succeeded(call, __LINE__))
#define DONE(future) OK(tutti_await(future))

static bool everybody(bool flag)
{
	bool own = flag, agreed = DONE(tutti_agree(world, &flag, NULL));

	CHECK(!agreed || own || !flag);
	return agreed && flag;
}

/* Block i of `in` is this rank's payload with the salt i. */
static void refill(void)
{
	for (int i = 0; i < size; i++)
		payload_fill(in + i * BLOCK, BLOCK, rank, (size_t)i);
	payload_fill(out, BLOCK * RANKS_MAX, POISON, 0);
}

static void check_block_of_each(const uint32_t *blocks, int salt)
{
	for (int i = 0; i < size; i++)
		CHECK_PAYLOAD(blocks + i * BLOCK, BLOCK, i, (size_t)salt);
	refill();
}

static void check_block(int from, int salt)
{
	CHECK_PAYLOAD(out, BLOCK, from, (size_t)salt);
	refill();
}

static void plain_forms(void)
{
	DONE(tutti_barrier(world, NULL));
	if (DONE(tutti_allreduce(world, in, out, BLOCK, TUTTI_U32, TUTTI_SUM, NULL)))
		check_block(SUM_OF_ALL, 0);
	if (DONE(tutti_reduce(world, in, out, BLOCK, TUTTI_U32, TUTTI_SUM, 0, NULL)) && rank == 0)
		check_block(SUM_OF_ALL, 0);
	if (DONE(tutti_broadcast(world, rank ? out : in, BLOCK, TUTTI_U32, 0, NULL)) && rank)
		check_block(0, 0);
	if (DONE(tutti_allgather(world, in, out, BLOCK, TUTTI_U32, NULL)))
		check_block_of_each(out, 0);
	if (DONE(tutti_gather(world, in, out, BLOCK, TUTTI_U32, 0, NULL)) && rank == 0)
		check_block_of_each(out, 0);
	if (DONE(tutti_scatter(world, in, out, BLOCK, TUTTI_U32, 0, NULL)))
		check_block(0, rank);
	if (DONE(tutti_reduce_scatter(world, in, out, BLOCK, TUTTI_U32, TUTTI_SUM, NULL)))
		check_block(SUM_OF_ALL, rank);
	if (DONE(tutti_alltoall(world, in, out, BLOCK, TUTTI_U32, NULL)))
		check_block_of_each(out, rank);
}

static void other_forms(void)
{
	size_t counts[RANKS_MAX];
	tutti_buffer list[RANKS_MAX];
	tutti_part parts[] = {{in, out, 2}, {in + 2, out + 2, BLOCK - 2}};

	for (int i = 0; i < size; i++)
		list[i] = (tutti_buffer){out + i * BLOCK, counts[i] = BLOCK};
	if (DONE(tutti_alltoallv(world, in, counts, out, counts, TUTTI_U32, NULL)))
		check_block_of_each(out, rank);
	if (DONE(tutti_allgather_list(world, in, BLOCK, list, TUTTI_U32, NULL)))
		check_block_of_each(out, 0);
	if (DONE(tutti_allreduce_coalesced(world, parts, 2, TUTTI_U32, TUTTI_SUM, NULL)))
		check_block(SUM_OF_ALL, 0);
	counts[0]--;
	if (DONE(tutti_allgatherv(world, in, out, counts, TUTTI_U32, NULL)))
		CHECK_PAYLOAD(out + BLOCK - 1, BLOCK, 1, 0);
	memset(spare, 0, sizeof(spare));
	if (DONE(tutti_allreduce_multi(world, (void *[]){in, spare}, 2, BLOCK, TUTTI_U32, TUTTI_SUM,
				       NULL)))
		CHECK_PAYLOAD(spare, BLOCK, SUM_OF_ALL, 0);
}

static void owned_results(void)
{
	tutti_sparse entry = {1, 1, (size_t[]){9, BLOCK}, 1, (int64_t[]){7}, in};
	tutti_future *gathered = tutti_allgather_dynamic(world, in, BLOCK, TUTTI_U32, NULL);
	tutti_future *sparse = tutti_allreduce_sparse(world, &entry, TUTTI_U32, NULL);

	if (OK(tutti_wait(sparse, TUTTI_FOREVER)))
		CHECK_PAYLOAD(tutti_future_sparse(sparse)->values, BLOCK, SUM_OF_ALL, 0);
	if (OK(tutti_wait(gathered, TUTTI_FOREVER)))
		check_block_of_each(tutti_future_gathered(gathered)->data, 0);
	tutti_release(gathered);
	tutti_release(sparse);
}

static void add(void *left, const void *right, size_t count, tutti_type type, void *arg)
{
	(void)type, (void)arg;
	for (size_t i = 0; i < count; i++)
		((uint32_t *)left)[i] += ((const uint32_t *)right)[i];
}

static void own_arithmetic(void)
{
	uint16_t one = 0x3f80;
	tutti_op op;

	if (DONE(tutti_allreduce(world, &one, &one, 1, TUTTI_BF16, TUTTI_AVG,
				 TUTTI_OPTIONS(.precise = 1))))
		CHECK_EQ(one, 0x3f80);
	if (everybody(OK(tutti_op_register(world, TUTTI_REDUCTION(.name = "add", .combine = add),
					   &op))) &&
	    DONE(tutti_allreduce(world, in, out, BLOCK, TUTTI_U32, op, NULL)))
		check_block(SUM_OF_ALL, 0);
}

static void sum_in_bulk(uint32_t *data)
{
	payload_fill(data, BULK, rank, 1);
	if (DONE(tutti_allreduce(world, data, data, BULK, TUTTI_U32, TUTTI_SUM, NULL)))
		CHECK_PAYLOAD(data, BULK, SUM_OF_ALL, 1);
}

/* The second allocation makes the peers map more. */
static void bulk(void)
{
	uint32_t *shared[2];

	sum_in_bulk(out);
	for (size_t i = 0; i < LENGTH(shared); i++) {
		shared[i] = tutti_alloc(world, sizeof(out));
		OK(shared[i] ? TUTTI_OK : TUTTI_NO_MEMORY);
		sum_in_bulk(shared[i] ? shared[i] : out);
	}
	tutti_free(world, shared[0]);
}

/* Nobody tells a rank that the other end of its message was never posted. */
static bool exchanged(tutti_future *future, tutti_future *other)
{
	while (tutti_wait(future, 20) == TUTTI_PENDING) {
		if (tutti_test(other) != TUTTI_PENDING)
			OK(tutti_test(other));
		if (story->failed)
			tutti_abort(future);
	}
	return OK(tutti_test(future));
}

static void pass_on(int distance, size_t count)
{
	int from = (rank + size - distance) % size;

	payload_fill(in, count, rank, count);

	tutti_future *send =
		tutti_send(world, in, count, TUTTI_U32, (rank + distance) % size, count, NULL);
	tutti_future *recv = tutti_recv(world, out, count, TUTTI_U32, from, count, NULL);
	if (exchanged(recv, send))
		CHECK_PAYLOAD(out, count, from, count);
	exchanged(send, recv);
	tutti_release(send);
	tutti_release(recv);
}

static void messages(void)
{
	tutti_message pair[] = {{TUTTI_KIND_SEND, in, BLOCK, TUTTI_U32, rank, 0},
				{TUTTI_KIND_RECV, out, BLOCK, TUTTI_U32, rank, 0}};

	if (DONE(tutti_batch(world, pair, 2, NULL)))
		check_block(rank, 0);
	pass_on(size / 2, BLOCK);
	pass_on(1, BULK);
}

static void count_call(tutti_future *future, void *calls)
{
	(void)future;
	++*(int *)calls;
}

static tutti_future *start_timer(tutti_future *first, void *unused)
{
	(void)first, (void)unused;
	return tutti_timer(world, 0);
}

static void composition(void)
{
	tutti_future *inputs[] = {tutti_timer(world, 1), tutti_promise(world)};
	tutti_future *any = tutti_any(world, inputs, 2), *all = tutti_all(world, inputs, 2);
	int calls = 0, registered = OK(tutti_on_done(inputs[0], count_call, &calls));

	OK(tutti_runtime_fd(tutti_group_runtime(world)) < 0 ? TUTTI_SYSTEM : TUTTI_OK);
	DONE(tutti_then(any, start_timer, NULL));
	DONE(inputs[0]);
	CHECK_EQ(calls, registered);
	tutti_abort(inputs[1]);
	CHECK(tutti_await(all) != TUTTI_OK);
	DONE(tutti_quiesce(world, NULL, 0));
	tutti_release(any);
	tutti_release(inputs[1]);
}

/* Returns a bit for each of the group's ranks, or 0 if the sum failed. */
static unsigned sum_bits(tutti_group *group)
{
	unsigned bits = 1U << rank, members = 0;

	for (int i = 0; i < tutti_size(group); i++)
		members |= 1U << tutti_group_translate(group, i, world);
	if (!DONE(tutti_allreduce(group, &bits, &bits, 1, TUTTI_U32, TUTTI_SUM, NULL)))
		return 0;
	CHECK_EQ(bits, members);
	return bits;
}

static void fail_on_purpose(tutti_group *group)
{
	tutti_future *gate = tutti_promise(world);
	const tutti_options *late = TUTTI_OPTIONS(.after = gate, .timeout_ms = 2);

	CHECK(tutti_await(tutti_barrier(group, rank ? NULL : late)) != TUTTI_OK);
	tutti_release(gate);
	CHECK(tutti_await(tutti_allreduce(group, rank ? in : NULL, out, 1, TUTTI_U32, TUTTI_SUM,
					  NULL)) != TUTTI_OK);
	CHECK(tutti_await(tutti_allreduce(group, in, out, rank ? 1 : 2, TUTTI_U32, TUTTI_SUM,
					  NULL)) != TUTTI_OK);
}

static void groups(void)
{
	tutti_group *reversed, *half, *alone;
	int ranks[RANKS_MAX];

	for (int i = 0; i < size; i++)
		ranks[i] = size - 1 - i;
	if (everybody(DONE(tutti_group_create(world, ranks, (size_t)size, &reversed, NULL))))
		fail_on_purpose(reversed);
	tutti_group_release(reversed);
	if (everybody(DONE(tutti_group_split(world, rank % 2, 0, &half, NULL))))
		sum_bits(half);
	if (DONE(tutti_group_join(world, &rank, 1, &alone, NULL)))
		sum_bits(alone);
}

static void recover(void)
{
	for (int i = 0; i < RECOVERIES && !story->survivors[rank]; i++) {
		tutti_group *survivors;
		bool shrunk = everybody(DONE(tutti_group_shrink(world, &survivors, NULL)));
		unsigned bits = shrunk ? sum_bits(survivors) : 0;

		if (everybody(bits))
			story->survivors[rank] = bits;
	}
}

static tutti_status echo(tutti_call *call, const void *bytes, size_t count, void *unused)
{
	(void)unused;
	return tutti_call_return(call, bytes, count);
}

/* It comes last, since only the master's finalize ends the workers of one that has failed. */
static void command_workers(void)
{
	tutti_master *master;
	tutti_handle buffer;

	if (rank) {
		OK(tutti_serve(world, 0, &(tutti_function){"echo", echo, NULL}, 1));
		return;
	}
	if (!OK(tutti_master_open(world, &master)))
		return;
	if (DONE(tutti_master_call(master, size - 1, "echo", in, sizeof(spare), out, sizeof(spare),
				   NULL, NULL)))
		check_block(0, 0);
	if (DONE(tutti_master_create(master, size - 1, sizeof(spare), &buffer, NULL)) &&
	    DONE(tutti_master_write(master, buffer, 0, in, sizeof(spare), NULL)) &&
	    DONE(tutti_master_read(master, buffer, 0, out, sizeof(spare), NULL)))
		check_block(0, 0);
	DONE(tutti_master_shutdown(master, NULL));
}

void scenario_run(tutti_group *joined, struct story *shared)
{
	static void (*const acts[])(void) = {
		plain_forms, other_forms, owned_results, own_arithmetic, bulk,
		messages,    groups,      composition,   recover,        command_workers,
	};

	world = joined;
	story = shared;
	rank = tutti_rank(world);
	size = tutti_size(world);
	for (size_t i = 0; i < LENGTH(acts); i++) {
		refill();
		acts[i]();
	}
}
