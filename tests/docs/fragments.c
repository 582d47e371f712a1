/* The manual's fragments of C. Each is included where the names that it uses exist, and must do
 * what its page says. blocks.py takes them out of the pages. */
#include "tests/harness.h"

#include <liburing.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <tutti/libuv.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* These define functions. */
#include "to_file.inc"
#include "widen.inc"

TestSuite(docs_fragments, .timeout = 300);

#define die(message) FAIL("%s", message)

/* The body runs on each rank's world. */
#define ON_RANKS(ranks, name) \
	static void name(tutti_group *world); \
	Test(docs_fragments, name) \
	{ \
		RUN(ranks, name); \
	} \
	static void name(tutti_group *world)

enum {
	SIZE = 4, /* ranks, in the fragments that say so */
	LAYERS = 3,
	COUNT = 2
};

static const size_t count = COUNT;
static float grad[LAYERS][COUNT];
static tutti_status status = TUTTI_PENDING;

/* guide.md */

static void compute_gradient(int layer)
{
	grad[layer][1] = (float)(2 * this_rank() + layer);
}

ON_RANKS(2, overlap)
{
#include "overlap.inc"
	CHECK(grad[0][1] == 1 && grad[2][1] == 3);
}

ON_RANKS(3, ring)
{
#include "ring.inc"
	CHECK_EQ((got + 1) % 3, rank);
}

ON_RANKS(2, deadline)
{
	float loss = 0;

	if (this_rank() == 0) {
		capture_stderr();
#include "deadline.inc"
		CHECK_CONTAINS(
			captured_stderr(),
			"allreduce #1 'loss' on group 'world' timed out after 500 ms: rank 1");
	}
	meet();
}

ON_RANKS(SIZE, rows)
{
	float x = (float)this_rank();

#include "rows.inc"
	CHECK(x == (this_rank() < 2 ? 1 : 5));
}

/* operations.md */

ON_RANKS(3, a_reduction_of_records)
{
	float rank = (float)this_rank();
	struct range ranges[COUNT] = {{rank, rank}, {-rank, 5}};

#include "use_widen.inc"
	CHECK_OK(status);
	CHECK(ranges[0].low == 0 && ranges[0].high == 2 && ranges[1].low == -2);
}

ON_RANKS(3, the_place_of_a_maximum)
{
	float best_logit = this_rank() > 0;
	int first_token = 100 * this_rank(), best_place = 7;

#include "maxloc.inc"
	CHECK_OK(status);
	CHECK(token.value == 1 && token.index == 107);
}

ON_RANKS(3, halos)
{
	enum {
		ROWS = 2,
		WIDTH = 2
	};
	double first = 10 * this_rank();
	double grid[ROWS][WIDTH + 2] = {{-1, first, first + 1, -1}, {-1, first + 2, first + 3, -1}};

#include "halo.inc"
	CHECK_OK(status);
	CHECK(grid[1][0] == (rank > 0 ? first - 7 : -1));
	CHECK(grid[1][WIDTH + 1] == (rank < 2 ? first + 12 : -1));
}

static tutti_future *update_weights(tutti_future *scattered, void *mine)
{
	*(float *)mine += (float)(10 * this_rank());
	return NULL;
}

ON_RANKS(LAYERS, composition)
{
	float mine[COUNT], weights[LAYERS][COUNT];

	for (int i = 0; i < LAYERS; i++)
		compute_gradient(i);
#include "sharded_step.inc"
	CHECK_OK(status);
	CHECK(weights[0][1] == 2 && weights[2][0] == 20 && weights[2][1] == 4);
}

ON_RANKS(2, waiting_on_a_buffer)
{
	compute_gradient(LAYERS - 1);
#include "quiesce.inc"
	CHECK_OK(status);
	CHECK(grad[LAYERS - 1][1] == 6);
}

/* failure.md */

ON_RANKS(3, a_retry_outlives_a_rank)
{
	tutti_group *group = world;
	float in[COUNT] = {1}, out[COUNT];

	if (this_rank() == 1)
		kill_rank(1);
#include "retry.inc"
	CHECK(out[0] == 2 && tutti_size(group) == 2);
}

/* debugging.md */

ON_RANKS(1, a_dump)
{
	tutti_future *sum = tutti_allreduce(world, NULL, NULL, 1, TUTTI_F32, TUTTI_SUM, NULL);

	capture_stderr();
#include "dump.inc"
	CHECK_CONTAINS(captured_stderr(), "0 pending, 1 ended, 1 failed");
}

ON_RANKS(2, counters)
{
	CHECK_AWAIT(tutti_allreduce(world, grad, grad, count, TUTTI_F32, TUTTI_SUM, NULL));
#include "counters.inc"
	CHECK(all.ended == 1 && (this_rank() == 1 || link.bytes_sent >= sizeof(grad[0])));
}

ON_RANKS(2, metrics)
{
	tutti_group *group = world;

	CHECK_AWAIT(tutti_allreduce(world, grad, grad, count, TUTTI_F32, TUTTI_SUM, NULL));
#include "metrics_read.inc"
#include "metrics_text.inc"
	CHECK_EQ(sums.ended, 1);
	CHECK_CONTAINS(text, "\ntutti_peer_lost{");
	free(text);
}

static void log_to_file(void)
{
	char text[4096] = "";
	FILE *file = fmemopen(text, sizeof(text) - 1, "w");
	tutti_group *world;

#include "log_to_file.inc"
	CHECK_OK(status);
	CHECK_OK(tutti_finalize(world));
	fclose(file);
	CHECK_CONTAINS(text, "has joined job");
}

Test(docs_fragments, a_log_in_a_file)
{
	RUN(1, NULL, .raw = log_to_file);
}

/* event-loops.md */

static int32_t total;
static bool called_back;

static void on_total(tutti_future *sum, void *arg)
{
	CHECK_AWAIT(sum);
	CHECK_EQ(total, job_size());
	called_back = true;
}

/* Only a dispatch can run its callback. */
static tutti_runtime *post_for_a_loop(tutti_group *world)
{
	total = 1;
	CHECK_OK(tutti_runtime_confine_callbacks(tutti_group_runtime(world), true));
	CHECK_OK(
		tutti_on_done(tutti_allreduce(world, &total, &total, 1, TUTTI_I32, TUTTI_SUM, NULL),
			      on_total, NULL));
	return tutti_group_runtime(world);
}

ON_RANKS(2, a_loop_on_poll)
{
	tutti_runtime *runtime = post_for_a_loop(world);

#include "with_poll.inc"
	CHECK(called_back);
}

ON_RANKS(2, a_loop_on_epoll)
{
	tutti_runtime *runtime = post_for_a_loop(world);
	int epoll = epoll_create1(0);

#include "with_epoll.inc"
	CHECK(called_back);
	close(epoll);
}

static void on_a_ring(tutti_group *world)
{
	tutti_runtime *runtime = post_for_a_loop(world);
	struct io_uring ring;

	CHECK_EQ(io_uring_queue_init(4, &ring, 0), 0);
#include "with_uring.inc"
	CHECK(called_back);
	io_uring_queue_exit(&ring);
}

Test(docs_fragments, a_loop_on_io_uring)
{
	if (!uring_is_available())
		cr_skip_test("the kernel refuses io_uring");
	RUN(2, on_a_ring);
}

static tutti_group *joining;

static void on_joined(tutti_future *joined, void *arg)
{
	CHECK_OK(tutti_test(joined));
	post_for_a_loop(joining);
}

static void join_in_a_loop(void)
{
	uv_loop_t *loop = uv_default_loop();
	tutti_group *world;

#include "join.inc"
	joining = world;
	uv_run(loop, UV_RUN_DEFAULT);
	CHECK(called_back);
	CHECK_OK(tutti_finalize(world));
	uv_run(loop, UV_RUN_DEFAULT);
	CHECK_EQ(uv_loop_close(loop), 0);
}

Test(docs_fragments, joining_without_blocking)
{
	RUN(2, NULL, .raw = join_in_a_loop);
}

/* settings.md and stores.md */

static int port;
static char url[64];

/* So that only a fragment's config can bring the ranks together. */
static void forget_the_job(void)
{
	unsetenv("RANK");
	unsetenv("WORLD_SIZE");
	unsetenv("MASTER_ADDR");
	unsetenv("MASTER_PORT");
}

static void check_joined(tutti_group *world)
{
	CHECK_OK(status);
	CHECK_EQ(tutti_size(world), SIZE);
	CHECK_OK(tutti_finalize(world));
}

static void run_without_a_job(void (*raw)(void))
{
	port = free_port();
	snprintf(url, sizeof(url), "tcp://127.0.0.1:%d", port);
	RUN(SIZE, NULL, .raw = raw, .before = forget_the_job);
}

static void configure(void)
{
	const char *host = "127.0.0.1";
	int rank = this_rank();
	tutti_group *world;

#include "configure.inc"
	CHECK_EQ(tutti_group_timeout(world), 30000);
	check_joined(world);
}

Test(docs_fragments, a_config)
{
	run_without_a_job(configure);
}

static void meet_at_url(void)
{
	tutti_group *world;

#include "meet_at_url.inc"
	check_joined(world);
}

Test(docs_fragments, meeting_at_a_url)
{
	run_without_a_job(meet_at_url);
}

static tutti_store *open_store(void)
{
	tutti_store *store;

	CHECK_OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = url, .serve = this_rank() == 0),
				  &store));
	return store;
}

static void share_seed(void)
{
	tutti_store *server = open_store();
	int seed = 1 + this_rank(), *seeds = job_scratch();

#include "share_seed.inc"
	seeds[this_rank()] = seed;
	meet();
	CHECK(seed == seeds[0] && (ticket == 1) == (seed == 1 + this_rank()));
	tutti_store_close(server);
}

Test(docs_fragments, sharing_a_seed)
{
	run_without_a_job(share_seed);
}

static void meet_in_store(void)
{
	tutti_store *store = open_store();
	int rank = this_rank();
	tutti_group *world;

#include "meet_in_store.inc"
	check_joined(world);
	meet();
	tutti_store_close(store);
}

Test(docs_fragments, meeting_through_a_store)
{
	run_without_a_job(meet_in_store);
}
