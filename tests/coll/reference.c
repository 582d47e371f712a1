/* Compares every operation, form and algorithm with the serial model. Each test sweeps one thing
 * and draws the rest at random, with several calls in flight. The default run gives each group size
 * a share of the cases, and the full run gives it all. */
#include "coll/api/tuning.h"
#include "coll/op/thresholds.h"
#include "net/p2p/tuning.h"
#include "net/transport/shm/tuning.h"
#include "net/transport/tcp/tuning.h"
#include "net/wire/credit.h"
#include "runtime/base/span.h"
#include "tests/coll/kernels_reference.h"
#include "tests/coll/model/model.h"
#include "tests/harness.h"
#include "tests/stand_ins.h"

TestSuite(reference, .timeout = 3600);

enum {
	IN_FLIGHT = 3,
	LARGEST_BYTES = 4 * MIB /* at a threshold; calls of half of it or more run alone */
};

/* Sizes in bytes at which the library changes its ways. */
/* clang-format off */
static const size_t thresholds[] = {
	BRUCK_BYTES, DIRECT_BYTES, DOUBLING_BYTES, SPLIT_BYTES, PACKED_BYTES, TREE_BYTES,
	PAIR_EXCHANGE_HOST_BYTES, PAIR_EXCHANGE_NETWORK_BYTES, HALVING_CUBE_BYTES,
	CHUNK_LEAST_BYTES, CHUNK_HOST_BYTES, CHUNK_NETWORK_BYTES, CHUNK_MOST_BYTES,
	FAST_PATH_BYTES, SHM_CELL_BYTES, SHM_SLOT_BYTES, BULK_COPY_BYTES, SLICE_BYTES,
	TCP_GATHER_BYTES, TCP_LAND_BYTES, TCP_FRAME_BYTES,
	RUN_AHEAD_SMALL, SHM_ZERO_COPY_BYTES, EAGER_TAGGED_BYTES, EAGER_COLLECTIVE_BYTES,
};
/* clang-format on */

struct sweep {
	tutti_group *world;
	int size;
	struct user_ops user;
	uint64_t random; /* the same on every rank */
	size_t tried;
	struct trial *flying[IN_FLIGHT];
};

/* What the test asks of its ranks: the cases of a form and algorithm, and one in how many to run.
 */
static void (*cases)(struct sweep *sweep, struct variant variant, const char *algorithm);
static size_t one_in;
static atomic_size_t *tried; /* by all ranks */

static void make_room(struct sweep *sweep, size_t slot)
{
	if (sweep->flying[slot])
		trial_finish(sweep->flying[slot]);
	sweep->flying[slot] = NULL;
}

static bool is_sampled(struct sweep *sweep)
{
	return draw(&sweep->random, one_in) == 0;
}

static void try(struct sweep *sweep, const struct call *call)
{
	if (!is_sampled(sweep))
		return;

	bool alone = call->count * element_size(call) * sweep->size >= LARGEST_BYTES / 2;
	size_t slot = sweep->tried++ % IN_FLIGHT;
	make_room(sweep, slot);
	sweep->flying[slot] = trial_start(sweep->world, call, &sweep->user, NULL);
	if (alone)
		make_room(sweep, slot);
}

static struct call any_call(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	struct call call = call_random(&sweep->random, variant, sweep->size);

	call.algorithm = algorithm;
	return call;
}

static void sweep_variants(tutti_group *world)
{
	struct sweep sweep = {.world = world,
			      .size = tutti_size(world),
			      .user = user_ops_register(world),
			      .random = mix(tutti_size(world), in_mode(MODE_TCP))};

	for (size_t v = 0; v < variant_count; v++) {
		tutti_kind kind = call_kind(
			&(struct call){.kind = variants[v].kind, .form = variants[v].form});

		cases(&sweep, variants[v], NULL);
		for (size_t i = 0; tutti_algorithm_name(kind, i); i++)
			cases(&sweep, variants[v], tutti_algorithm_name(kind, i));
	}
	for (size_t slot = 0; slot < IN_FLIGHT; slot++)
		make_room(&sweep, slot);
	*tried += sweep.tried;
}

/* A rank's work grows with the size of the group, so larger groups take a smaller share. */
static void run_cases(void (*these)(struct sweep *, struct variant, const char *), size_t thinning)
{
	static const int sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 16};

	cases = these;
	tried = shared_memory(sizeof(*tried));
	for (size_t i = 0; i < LENGTH(sizes); i++) {
		if (mpi_under_test() &&
		    (sizes[i] == 1 || (sizes[i] != 3 && sizes[i] != 4 && !full_run())))
			continue; /* MPI is slow to start, and a world of one does not use it */
		one_in = full_run() && !mpi_under_test() /* where every case would take hours */
				 ? 1
				 : 1 + THINNING * thinning * (sizes[i] + 2) * (sizes[i] + 2) / 100;
		RUN(sizes[i], sweep_variants, .modes = BOTH_TRANSPORTS,
		    .seconds = full_run() ? 1800 : 240);
	}
	cr_assert_gt(*tried, 0);
}

static void small_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	int roots = kind_has_root(variant.kind) ? sweep->size : 1;

	for (int i = 0; i < 2 * (roots > SPREADS ? roots : SPREADS); i++) {
		struct call call = any_call(sweep, variant, algorithm);

		call.in_place = i % 2;
		call.root = i / 2 % sweep->size;
		call.spread = i / 2 % SPREADS;
		try(sweep, &call);
	}
	for (int i = 0; i < 2; i++) {
		struct call call = any_call(sweep, variant, algorithm);

		call.count = 0;
		call.spare = i;
		try(sweep, &call);
	}
}

Test(reference, every_root_in_place_or_not_and_empty)
{
	run_cases(small_calls, 2);
}

static void typed_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	tutti_op last = kind_reduces(variant.kind) ? TUTTI_BXOR : TUTTI_SUM;

	for (tutti_type type = 0; type <= TUTTI_BOOL; type++)
		for (tutti_op op = 0; op <= last; op++) {
			struct call call = any_call(sweep, variant, algorithm);

			call_set_reduction(&call, type, op, BUILT_IN);
			if (reference_reduces(type, op))
				try(sweep, &call);
		}
}

Test(reference, every_type_and_reduction)
{
	run_cases(typed_calls, 20);
}

/* A count whose larger side has about `bytes`. */
static size_t count_for(const struct sweep *sweep, const struct call *call, size_t bytes)
{
	bool whole = call->kind <= TUTTI_KIND_BROADCAST;

	return bytes / element_size(call) / (whole ? 1 : sweep->size);
}

/* The count that fills the widest chunk that any algorithm may use. */
static size_t chunk_count(const struct sweep *sweep, const struct call *call)
{
	size_t block = in_mode(MODE_TCP) ? CHUNK_NETWORK_BYTES : CHUNK_HOST_BYTES;

	return count_for(sweep, call, block * sweep->size);
}

static void precise_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	static const tutti_op ops[] = {TUTTI_SUM, TUTTI_AVG, TUTTI_PRODUCT, TUTTI_MAX};

	for (size_t i = 0; i < 2 * LENGTH(ops) && kind_reduces(variant.kind); i++) {
		struct call call = any_call(sweep, variant, algorithm);

		call.precise = true;
		call_set_reduction(&call, i % 2 ? TUTTI_F16 : TUTTI_BF16, ops[i / 2], BUILT_IN);
		if (draw(&sweep->random, 8) == 0)
			call.count = chunk_count(sweep, &call) + 77;
		try(sweep, &call);
	}
}

Test(reference, precise_rounds_once)
{
	run_cases(precise_calls, 50);
}

static void user_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	for (enum user_op user = ARGMAX; user < USER_OPS && kind_reduces(variant.kind); user++) {
		struct call call = any_call(sweep, variant, algorithm);

		call_set_reduction(&call, draw(&sweep->random, TUTTI_BOOL + 1), TUTTI_SUM, user);
		if (user >= WIDE_RECORD)
			call.count = 1 + call.count % (user == WIDE_RECORD ? 9 : 2);
		else if (user != TOP_K && draw(&sweep->random, 6) == 0)
			call.count = chunk_count(sweep, &call) + 77;
		if (user != WIDEST_RECORD || sweep->size <= 3)
			try(sweep, &call);
	}
}

Test(reference, user_reductions_in_rank_order)
{
	run_cases(user_calls, 70);
}

/* Top-k is too slow for bulk, and many parts take too much memory. */
static struct call bulk_call(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	struct call call = any_call(sweep, variant, algorithm);

	if (call.user == TOP_K)
		call.user = ODD_RECORD;
	if (call.parts > 2)
		call.parts = 2;
	call.root_index %= 2;
	return call;
}

static bool repeats_an_earlier_threshold(size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (thresholds[i] == thresholds[index])
			return true;
	return false;
}

/* A threshold may bound the larger buffer, or one rank's block of it. */
static void threshold_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	for (size_t i = 0; i < 6 * LENGTH(thresholds) && variant.kind != TUTTI_KIND_BARRIER; i++) {
		struct call call = bulk_call(sweep, variant, algorithm);
		size_t bytes = thresholds[i / 6] * (i % 6 < 3 ? 1 : sweep->size);
		size_t count = count_for(sweep, &call, bytes);

		call.count = count + i % 3 - (count > 0);
		call.spread = draw(&sweep->random, 2) ? EQUAL : ONLY_ONE;
		call.parts = 1;
		call.root_index = 0;
		if (bytes <= LARGEST_BYTES && !repeats_an_earlier_threshold(i / 6))
			try(sweep, &call);
	}
}

Test(reference, both_sides_of_every_threshold)
{
	run_cases(threshold_calls, 400);
}

/* Two chunks and a part of a third. Uneven blocks then end in different chunks. */
static void chunked_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	for (int i = 0; i < 2 && variant.kind != TUTTI_KIND_BARRIER; i++) {
		struct call call = bulk_call(sweep, variant, algorithm);

		call.in_place = i;
		call.spread = draw(&sweep->random, 2) ? RISING : SCATTERED;
		call.count = 2 * chunk_count(sweep, &call) + 1 +
			     draw(&sweep->random, chunk_count(sweep, &call));
		try(sweep, &call);
	}
}

Test(reference, several_chunks_with_a_ragged_end)
{
	run_cases(chunked_calls, 60);
}

static void many_part_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	struct call call = any_call(sweep, variant, algorithm);

	if (variant.form != COALESCED && variant.form != MULTI)
		return;
	call_set_reduction(&call, TUTTI_I32, TUTTI_AVG, BUILT_IN);
	call.spread = SCATTERED;
	call.parts = variant.form == COALESCED           ? 1000
		     : call.kind == TUTTI_KIND_ALLGATHER ? 40
							 : 1024;
	call.count = variant.form == COALESCED ? 1024 / sweep->size : 1;
	call.root_index = variant.form == MULTI ? call.parts - 1 : 0;
	if (call.kind == TUTTI_KIND_ALLREDUCE && variant.form == MULTI && sweep->size > 2)
		call.parts = 100; /* the model's work grows with the square */
	try(sweep, &call);
}

Test(reference, a_thousand_parts)
{
	run_cases(many_part_calls, 10);
}

static void check_same_on_all_ranks(struct sweep *sweep, const struct call *call, uint64_t digest)
{
	uint64_t first = digest;

	CHECK_AWAIT(tutti_broadcast(sweep->world, &first, 1, TUTTI_U64, 0, NULL));
	CHECK_THAT(first == digest, "%s: differs from rank 0", call_text(call, sweep->size));
}

/* With sums that round, the bits show the order of the operands. */
static void inexact_calls(struct sweep *sweep, struct variant variant, const char *algorithm)
{
	for (size_t i = 0; i < 3 && kind_reduces(variant.kind); i++) {
		struct call call = bulk_call(sweep, variant, algorithm);
		uint64_t digests[MEMORIES];

		call_set_reduction(&call, draw(&sweep->random, TUTTI_F64 + 1), TUTTI_SUM, BUILT_IN);
		call.inexact = true;
		call.count += count_for(sweep, &call,
					thresholds[draw(&sweep->random, LENGTH(thresholds))]);
		if (!is_sampled(sweep))
			continue;
		sweep->tried++;
		for (call.memory = ORDINARY; call.memory < MEMORIES; call.memory++) {
			digests[call.memory] =
				trial_finish(trial_start(sweep->world, &call, &sweep->user, NULL));
			CHECK_THAT(digests[call.memory] == digests[ORDINARY],
				   "%s: differs from ordinary memory",
				   call_text(&call, sweep->size));
		}
		call.memory = ORDINARY;
		if (call.kind == TUTTI_KIND_ALLREDUCE)
			check_same_on_all_ranks(sweep, &call, digests[ORDINARY]);
	}
}

Test(reference, shared_memory_gives_the_same_bits)
{
	run_cases(inexact_calls, 25);
}
