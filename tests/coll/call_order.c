/* Collectives match by call order, overlap in any number, and do not queue behind each other. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(call_order, .timeout = 600);

static void one_at_a_time(tutti_group *world)
{
	for (size_t count = 0; count < 300000; count = count * 3 + 1) {
		int root = (int)(count % 7) % job_size();
		uint32_t *data = payload_new(count, this_rank(), count);

		CHECK_SUM(sum_start(world, count, count, NULL));
		CHECK_AWAIT(tutti_broadcast(world, data, count, TUTTI_U32, root, NULL));
		CHECK_PAYLOAD(data, count, root, count);
		free(data);
	}
	CHECK_AWAIT(tutti_allreduce(world, NULL, NULL, 0, TUTTI_F32, TUTTI_SUM, NULL));
}

Test(call_order, any_number_of_ranks_sums_and_broadcasts)
{
	for (int ranks = 1; ranks <= 7; ranks++)
		RUN(ranks, one_at_a_time, .modes = BOTH_TRANSPORTS);
}

/* Each rank has 140 MiB in flight, twice what a peer will hold for it unasked. The last rank starts
 * only when the others have posted everything, and every rank awaits in an order of its own. */
static void hundreds_in_flight(tutti_group *world)
{
	static const size_t counts[] = {1, 0, 1000, SMALL, MEDIUM, 17, 4096, 20000};
	static struct sum sums[1201];
	size_t n = full_run() ? LENGTH(sums) : 401; /* primes, so that any stride visits all */
	int late = job_size() - 1;

	if (this_rank() == late)
		gate_wait_driving(world, 0, late);
	for (size_t i = 0; i < n; i++)
		sums[i] = sum_start(world, i % 27 ? counts[i % LENGTH(counts)] : LARGE, i, NULL);
	if (this_rank() != late)
		CHECK_STATUS(tutti_wait(sums[n - 1].future, 20), TUTTI_PENDING);
	gate_open(0);
	for (size_t i = 0; i < n; i++)
		CHECK_SUM(sums[i * (1 + 133 * (size_t)this_rank()) % n]);
}

Test(call_order, hundreds_of_allreduces_overlap_while_one_rank_is_late)
{
	RUN(4, hundreds_in_flight, .modes = EVERY_MODE, .seconds = 200);
	if (full_run())
		RUN(7, hundreds_in_flight, .modes = BOTH_TRANSPORTS, .seconds = 200);
}

/* Each is small enough to be sent unasked, and together they pass the allowance for that. */
static void thousands_in_flight(tutti_group *world)
{
	static struct sum sums[20000];

	if (this_rank() == 1)
		gate_wait_driving(world, 0, 1);
	for (size_t i = 0; i < LENGTH(sums); i++)
		sums[i] = sum_start(world, 1024, i, NULL);
	if (this_rank() == 0)
		CHECK_STATUS(tutti_wait(sums[0].future, 50), TUTTI_PENDING);
	gate_open(0);
	for (size_t i = 0; i < LENGTH(sums); i++)
		CHECK_SUM(sums[this_rank() ? LENGTH(sums) - 1 - i : i]);
}

Test(call_order, thousands_of_small_allreduces_wait_for_a_late_rank)
{
	RUN(2, thousands_in_flight, .modes = full_run() ? EVERY_MODE : BOTH_TRANSPORTS);
}

enum {
	HUGE_BYTES = 64 << 20
};

static tutti_future *post(tutti_group *world, tutti_kind kind, void *data, size_t bytes)
{
	if (kind == TUTTI_KIND_ALLREDUCE)
		return tutti_allreduce(world, data, data, bytes, TUTTI_U8, TUTTI_MAX, NULL);
	if (kind == TUTTI_KIND_BROADCAST)
		return tutti_broadcast(world, data, bytes, TUTTI_U8, 0, NULL);
	if (this_rank() == 0)
		return tutti_send(world, data, bytes, TUTTI_U8, 1, bytes, NULL);
	return tutti_recv(world, data, bytes, TUTTI_U8, 0, bytes, NULL);
}

static void note_turn(tutti_future *future, void *turn)
{
	static int turns;

	(void)future;
	*(int *)turn = ++turns;
}

/* The ranks post in turn, each while the other is stopped, so that no scheduling of threads lets
 * the large operation finish before the small one exists. */
static void race(tutti_group *world, tutti_kind kind, void *data)
{
	int large_turn = 0, small_turn = 0;
	char small_data[1000] = "";

	meet_driving(world);
	if (this_rank() == 1)
		stop_rank(1);
	wait_until_stopped(1 - this_rank());

	tutti_future *large = post(world, kind, data, HUGE_BYTES);
	tutti_future *small = post(world, kind, small_data, sizeof(small_data));
	CHECK_OK(tutti_on_done(large, note_turn, &large_turn));
	CHECK_OK(tutti_on_done(small, note_turn, &small_turn));
	continue_rank(1 - this_rank());
	if (this_rank() == 0)
		stop_rank(0);
	CHECK_AWAIT(large);
	CHECK_AWAIT(small);
	CHECK_THAT(small_turn < large_turn, "a small %s finished after a large one",
		   tutti_kind_name(kind));
}

static void overtake(tutti_group *world)
{
	void *data = calloc(HUGE_BYTES, 1);

	CHECK_WORKS(world);
	race(world, TUTTI_KIND_ALLREDUCE, data);
	race(world, TUTTI_KIND_BROADCAST, data);
	race(world, TUTTI_KIND_SEND, data);
	free(data);
}

Test(call_order, a_small_operation_overtakes_a_large_one)
{
	RUN(2, overtake, .modes = EVERY_MODE);
}

static void hold_one_back(tutti_group *world)
{
	tutti_future *hold = tutti_promise(world);
	struct sum held =
		sum_start(world, MEDIUM, 0, TUTTI_OPTIONS(.after = this_rank() ? NULL : hold));

	CHECK_WORKS(world);
	CHECK_STATUS(tutti_test(held.future), TUTTI_PENDING);
	meet_driving(world);
	CHECK_OK(tutti_complete(hold, TUTTI_OK, NULL));
	CHECK_AWAIT(hold);
	CHECK_SUM(held);
}

Test(call_order, later_collectives_finish_while_an_earlier_one_cannot)
{
	RUN(3, hold_one_back, .modes = EVERY_MODE);
}

static void cross_two_groups(tutti_group *world)
{
	tutti_group *groups[2] = {world};
	int first = this_rank() % 2;

	CHECK_AWAIT(tutti_group_create(world, (const int[]){2, 1, 0}, 3, &groups[1], NULL));

	struct sum one = sum_start(groups[first], MEDIUM, first, NULL);
	struct sum other = sum_start(groups[!first], MEDIUM, !first, NULL);
	CHECK_SUM(other);
	CHECK_SUM(one);
	tutti_group_release(groups[1]);
}

Test(call_order, each_group_has_an_order_of_its_own)
{
	RUN(3, cross_two_groups, .modes = EVERY_MODE);
}

/* The pattern's period is a prime, so data that lands 2^32 bytes from its place shows. A factor
 * of 0 only fills. */
static void check_and_refill(uint8_t *data, size_t count, unsigned factor)
{
	uint8_t want[4093], mine[sizeof(want)];

	for (size_t i = 0; i < sizeof(want); i++) {
		want[i] = (uint8_t)(i * factor);
		mine[i] = (uint8_t)(i * (this_rank() + 1));
	}
	for (size_t at = 0; at < count; at += sizeof(want)) {
		size_t length = count - at < sizeof(want) ? count - at : sizeof(want);

		CHECK_THAT(!factor || memcmp(data + at, want, length) == 0, "wrong from %zu on",
			   at);
		memcpy(data + at, mine, length);
	}
}

static void move_more_than_32_bits(tutti_group *world)
{
	const size_t count = ((size_t)1 << 32) + 12345;
	uint8_t *data = calloc(count, 1);

	CHECK(data);
	check_and_refill(data, count, 0);
	CHECK_AWAIT(post(world, TUTTI_KIND_BROADCAST, data, count));
	check_and_refill(data, count, 1);
	CHECK_AWAIT(tutti_allreduce(world, data, data, count, TUTTI_U8, TUTTI_SUM, NULL));
	check_and_refill(data, count, 3);

	tutti_future *message = post(world, TUTTI_KIND_SEND, data, count);
	CHECK_OK(tutti_wait(message, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_count(message), this_rank() ? count : 0);
	check_and_refill(data, count, 1);
	tutti_release(message);
	free(data);
}

Test(call_order, a_count_may_exceed_32_bits)
{
	ONLY_IN_FULL_RUN("it needs 8 GiB of memory");
	if ((size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) < (size_t)14 << 30)
		cr_skip_test("it needs a machine with 14 GiB of memory");
	RUN(2, move_more_than_32_bits, .modes = BOTH_TRANSPORTS, .seconds = 280);
}
