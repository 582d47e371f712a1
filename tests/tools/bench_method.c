/* The benchmark's measuring code, run against a world of one in which every collective is a copy,
 * and which can be told to copy badly. */
#include "tools/bench/bench.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>
#include <unistd.h>

TestSuite(bench_method, .timeout = 120);

enum fault {
	NO_FAULT,
	FLIPS_LAST_BIT, /* of the output's last element */
	WRITES_NOTHING,
	REPEATS_FIRST_HALF,
	FAILS,
};

static struct {
	enum fault fault;
	size_t faulty_call; /* counted from 1 */
	size_t calls, posts, posted, most_posted;
} fake;

static bool copy(void *self, const struct bench_case *c, const tutti_part *parts)
{
	enum fault fault = ++fake.calls == fake.faulty_call ? fake.fault : NO_FAULT;
	size_t bytes = c->count * bench_type_bytes[c->plan->type];
	unsigned char *last = parts[c->parts - 1].out;

	(void)self;
	for (size_t i = 0; bytes && fault != WRITES_NOTHING && i < c->parts; i++)
		memmove(parts[i].out, parts[i].in, bytes);
	if (fault == FLIPS_LAST_BIT)
		last[bytes - 1] ^= 1;
	if (fault == REPEATS_FIRST_HALF)
		memcpy(last + bytes / 2, last, bytes / 2);
	return fault != FAILS;
}

static bool post(void *self, const struct bench_case *c, const tutti_part *parts)
{
	fake.posts++;
	if (++fake.posted > fake.most_posted)
		fake.most_posted = fake.posted;
	return copy(self, c, parts);
}

/* In a world of one, a message goes to the receive with its tag, which is posted first. */
static bool pass_message(void *self, const tutti_message *message)
{
	static void *receives[2];
	size_t bytes = message->count * bench_type_bytes[message->type];
	unsigned char *to = receives[message->tag];

	(void)self;
	if (message->kind == TUTTI_KIND_RECV) {
		receives[message->tag] = message->buffer;
		return true;
	}
	memcpy(to, message->buffer, bytes);
	if (message->tag == 0 && ++fake.calls == fake.faulty_call && fake.fault == FLIPS_LAST_BIT)
		to[bytes - 1] ^= 1;
	return true;
}

static bool settle(void *self)
{
	(void)self;
	fake.posted = 0;
	return true;
}

static bool combine(void *self, double *values, size_t n, tutti_op op)
{
	(void)self, (void)values, (void)n, (void)op;
	return true;
}

static const struct bench_library library = {
	.name = "fake",
	.size = 1,
	.run = copy,
	.post = post,
	.message = pass_message,
	.wait = settle,
	.barrier = settle,
	.combine = combine,
};

static struct bench_plan plan_of(size_t bytes)
{
	return (struct bench_plan){
		.wanted[BENCH_ALLREDUCE] = true,
		.sizes = {bytes},
		.size_count = 1,
		.type = TUTTI_F32,
		.in_flight = 1,
		.parts = 3,
		.iterations = 4, /* and 2 to warm up */
	};
}

static void arm(enum fault fault, size_t faulty_call)
{
	memset(&fake, 0, sizeof(fake));
	fake.fault = fault;
	fake.faulty_call = faulty_call;
}

static size_t wrong_elements(struct bench_plan plan, enum bench_id id, enum fault fault,
			     size_t call)
{
	struct bench_case *c = bench_case_open(&plan, &library, id, plan.sizes[0]);
	struct bench_result result;

	arm(fault, call);
	cr_assert(c && bench_measure(c, &BENCH_NO_FAIRNESS, &result));
	cr_assert_eq(result.iterations, plan.iterations);
	bench_case_close(c);
	return result.wrong;
}

Test(bench_method, one_wrong_bit_is_one_wrong_element_in_every_collective_and_type)
{
	struct bench_plan plan = plan_of(24000);

	for (enum bench_id id = 0; id < BENCH_OPERATIONS; id++) {
		for (plan.type = 0; id != BENCH_BARRIER && plan.type <= TUTTI_BOOL; plan.type++) {
			cr_assert_eq(wrong_elements(plan, id, NO_FAULT, 0), 0);
			cr_assert_eq(wrong_elements(plan, id, FLIPS_LAST_BIT, 4), 1, "%s of %s",
				     bench_operations[id].name, bench_type_names[plan.type]);
		}
	}
}

Test(bench_method, every_call_of_a_batch_and_of_the_warm_up_is_checked)
{
	size_t calls = (size_t)6 * 64;

	for (size_t call = 1; call <= calls; call += 1 + call % 7)
		cr_assert_eq(wrong_elements(plan_of(8), BENCH_ALLREDUCE, FLIPS_LAST_BIT, call), 1);
	cr_assert_eq(fake.calls, calls);
	cr_assert_eq(fake.posts, 0);
}

Test(bench_method, stale_and_misplaced_data_is_wrong)
{
	struct bench_plan plan = plan_of(65536);

	cr_assert_gt(wrong_elements(plan, BENCH_ALLREDUCE, WRITES_NOTHING, 5), 14000);
	cr_assert_gt(wrong_elements(plan, BENCH_ALLGATHER, WRITES_NOTHING, 5), 14000);
	cr_assert_gt(wrong_elements(plan, BENCH_ALLREDUCE, REPEATS_FIRST_HALF, 5), 7000);
}

Test(bench_method, only_a_floating_average_may_be_off_and_only_in_its_last_place)
{
	static struct bench_pattern pattern;
	uint32_t bits;

	bench_pattern_reduced(&pattern, TUTTI_F32, TUTTI_AVG, 0, 3);
	memcpy(&bits, pattern.result, sizeof(bits));
	cr_assert_eq(bench_pattern_wrong(&pattern, &(uint32_t){bits + 1}, 1, 0), 0);
	cr_assert_eq(bench_pattern_wrong(&pattern, &(uint32_t){bits + 2}, 1, 0), 1);

	bench_pattern_reduced(&pattern, TUTTI_U32, TUTTI_AVG, 0, 3);
	memcpy(&bits, pattern.result, sizeof(bits));
	cr_assert_eq(bench_pattern_wrong(&pattern, &(uint32_t){bits + 1}, 1, 0), 1);
}

Test(bench_method, calls_in_flight_are_all_posted_before_the_wait)
{
	struct bench_plan plan = plan_of(8);

	plan.in_flight = 10;
	cr_assert_eq(wrong_elements(plan, BENCH_ALLREDUCE, FLIPS_LAST_BIT, 17), 1);
	cr_assert_eq(fake.most_posted, 10);
	cr_assert_eq(fake.posts, fake.calls);
}

Test(bench_method, a_sweep_tells_right_from_wrong_from_failed)
{
	struct bench_plan plan = plan_of(4096);

	cr_assert(freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr));
	arm(NO_FAULT, 0);
	cr_assert_eq(bench_sweep(&plan, &library), BENCH_RIGHT);
	arm(FLIPS_LAST_BIT, 3);
	cr_assert_eq(bench_sweep(&plan, &library), BENCH_WRONG);
	arm(FAILS, 3);
	cr_assert_eq(bench_sweep(&plan, &library), BENCH_FAILED);
}

Test(bench_method, bus_factors_are_those_of_nccl_tests)
{
	static const double of_four_ranks[] = {
		[BENCH_ALLREDUCE] = 1.5,       [BENCH_REDUCE] = 1,      [BENCH_BROADCAST] = 1,
		[BENCH_ALLGATHER] = 0.75,      [BENCH_GATHER] = 0.75,   [BENCH_SCATTER] = 0.75,
		[BENCH_REDUCE_SCATTER] = 0.75, [BENCH_ALLTOALL] = 0.75,
	};

	for (enum bench_id id = 0; id <= BENCH_ALLTOALL; id++)
		cr_assert_float_eq(bench_bus_factor(id, 4), of_four_ranks[id], 1e-12);
}

/* With one rank and 16 calls, the expected sum is 16 times the mean. */
Test(bench_method, the_time_to_subtract_is_that_of_the_slowest_rank_in_each_window)
{
	struct bench_plan plan = plan_of(8);
	struct bench_library many = library;

	plan.compute_us = 100;
	many.size = 200;

	struct bench_case *alone = bench_case_open(&plan, &library, BENCH_ALLREDUCE, 8);
	struct bench_case *several = bench_case_open(&plan, &many, BENCH_ALLREDUCE, 8);
	cr_assert(alone && several && alone->calls == 16);
	cr_assert_float_eq(bench_compute_us(alone), 1600, 300);
	cr_assert_float_eq(bench_compute_us(several), 16 * 150, 40);

	double before = bench_clock_us(CLOCK_MONOTONIC);
	for (size_t call = 0; call < alone->calls; call++)
		bench_compute(alone, call);
	cr_assert_geq(bench_clock_us(CLOCK_MONOTONIC) - before, bench_compute_us(alone));
	bench_case_close(alone);
	bench_case_close(several);
}

static int64_t encryption_ns_in_a_call;

static int64_t encryption_ns(void *self)
{
	(void)self;
	return (int64_t)fake.calls * encryption_ns_in_a_call;
}

static bool blames_encryption(int64_t ns_in_a_call)
{
	struct bench_plan plan = plan_of(1 << 20);
	struct bench_library encrypting = library;
	char output[4096] = "";

	encrypting.encryption_ns = encryption_ns;
	encryption_ns_in_a_call = ns_in_a_call;
	arm(NO_FAULT, 0);
	cr_assert_eq(bench_sweep(&plan, &encrypting), BENCH_RIGHT);
	(void)fflush(stdout);
	cr_assert_gt(read(fileno(cr_get_redirected_stdout()), output, sizeof(output) - 1), 0);
	return strstr(output, "Encryption limits the speed");
}

Test(bench_method, encryption_is_named_only_if_it_takes_much_of_the_time,
     .init = cr_redirect_stdout)
{
	cr_assert_not(blames_encryption(1));
	cr_assert(blames_encryption(1000000000));
}
