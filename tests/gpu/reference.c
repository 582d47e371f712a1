/* Every form of every operation against the serial model, with buffers on the device. */
#include "tests/coll/model/model.h"
#include "tests/gpu/cases.h"

enum {
	IN_FLIGHT = 3
};

static const struct elsewhere on_device = {device_alloc, device_free, copy_now};

struct sweep {
	tutti_group *world;
	struct user_ops user;
	uint64_t random; /* the same on every rank */
	bool mixed;      /* some ranks pass host memory */
	size_t tried, served[TUTTI_BACKEND_IPC + 1];
	struct trial *flying[IN_FLIGHT];
};

static struct sweep sweep_new(tutti_group *world, bool mixed)
{
	return (struct sweep){world, user_ops_register(world), mix(tutti_size(world), job_mode()),
			      .mixed = mixed};
}

/* All are done before any is freed, which on a real device would wait for NCCL's kernels. */
static void land(struct sweep *sweep)
{
	for (size_t i = 0; i < sweep->tried; i++) {
		tutti_wait(sweep->flying[i]->future, TUTTI_FOREVER);
		/* NCCL may carry the messages of a mixed batch that are between two devices. */
		if (!sweep->mixed ||
		    tutti_future_kind(sweep->flying[i]->future) != TUTTI_KIND_BATCH)
			sweep->served[tutti_future_backend(sweep->flying[i]->future)]++;
	}
	for (size_t i = 0; i < sweep->tried; i++)
		trial_finish(sweep->flying[i]);
	sweep->tried = 0;
}

static void try(struct sweep *sweep, struct call call)
{
	size_t hosts =
		sweep->mixed ? 1 + draw(&sweep->random, (1U << tutti_size(sweep->world)) - 2) : 0;

	call.elsewhere = hosts >> tutti_rank(sweep->world) & 1 ? NULL : &on_device;
	if (call.op == TUTTI_AVG && tutti_size(sweep->world) == 3)
		call.op = TUTTI_SUM; /* NCCL divides before it adds, which by 3 is not exact */
	sweep->flying[sweep->tried++] = trial_start(sweep->world, &call, &sweep->user, NULL);
	if (sweep->tried == IN_FLIGHT)
		land(sweep);
}

static struct call any_call(struct sweep *sweep, size_t variant)
{
	return call_random(&sweep->random, variants[variant], tutti_size(sweep->world));
}

static void try_small(struct sweep *sweep, int rounds)
{
	for (int round = 0; round < (full_run() ? 10 : 1) * rounds; round++)
		for (size_t variant = 0; variant < variant_count; variant++)
			try(sweep, any_call(sweep, variant));
	land(sweep);
}

/* More slabs than a pipeline has stages, by each algorithm in turn. */
static void try_large(struct sweep *sweep)
{
	for (size_t variant = 0; variant < variant_count; variant++) {
		struct call call = any_call(sweep, variant);
		bool cut = call.kind >= TUTTI_KIND_ALLGATHER;

		call.count = ((cut ? 500000 : 1400000) + draw(&sweep->random, 1000)) /
			     element_size(&call);
		call.algorithm = tutti_algorithm_name(call_kind(&call), draw(&sweep->random, 5));
		try(sweep, call);
	}
	land(sweep);
}

static void try_all_staged(tutti_group *world, bool mixed)
{
	struct sweep sweep = sweep_new(world, mixed);

	try_small(&sweep, 4);
	try_large(&sweep);
	CHECK(sweep.served[TUTTI_BACKEND_STAGING] > variant_count);
	CHECK_EQ(sweep.served[TUTTI_BACKEND_NCCL], 0);
}

CASE(reference, ranks_that_share_a_gpu, 3, .modes = BOTH_TRANSPORTS)
{
	try_all_staged(world, false);
}

CASE(reference, one_rank_that_is_set_to_staging, 1)
{
	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	try_all_staged(world, false);
}

CASE(reference, some_ranks_with_host_memory, 4, OWN_GPUS, .modes = BOTH_TRANSPORTS)
{
	try_all_staged(world, true);
}

static void try_on_nccl(tutti_group *world, int rounds)
{
	struct sweep sweep = sweep_new(world, false);

	try_small(&sweep, rounds);
	CHECK(sweep.served[TUTTI_BACKEND_NCCL] > variant_count * (size_t)rounds / 4);
	CHECK(sweep.served[TUTTI_BACKEND_STAGING] > 0);
}

CASE(reference, nccl_on_one_rank, 1, OWN_GPUS)
{
	try_on_nccl(world, 8);
}

CASE(reference, nccl_on_two_ranks, 2, OWN_GPUS, .modes = BOTH_PROGRESS)
{
	try_on_nccl(world, 8);
}

CASE(reference, nccl_on_three_ranks, 3, OWN_GPUS, .modes = BOTH_TRANSPORTS)
{
	try_on_nccl(world, 6);
}

static void try_on_ipc(tutti_group *world)
{
	struct sweep sweep = sweep_new(world, false);

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_IPC));
	try_small(&sweep, 6);
	CHECK(sweep.served[TUTTI_BACKEND_IPC] > variant_count);
}

CASE(reference, ipc_on_one_gpu, 3, SHARED_GPU)
{
	try_on_ipc(world);
}

CASE(reference, ipc_between_gpus, 2, OWN_GPUS, .modes = BOTH_PROGRESS)
{
	try_on_ipc(world);
}

CASE(reference, batches_on_nccl, 3, OWN_GPUS)
{
	struct sweep sweep = sweep_new(world, false);
	struct variant batch = {TUTTI_KIND_ALLTOALL, BATCH};

	CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_NCCL));
	for (int i = 0; i < 20; i++)
		try(&sweep, call_random(&sweep.random, batch, tutti_size(world)));
	land(&sweep);
	CHECK_EQ(sweep.served[TUTTI_BACKEND_NCCL], 20);
}
