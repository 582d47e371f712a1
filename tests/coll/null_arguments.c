/* What every public function does with a NULL handle or output: one row for each case, and a check
 * that no function with a pointer lacks a row. bad_input.c has the NULL buffers and arrays. */
#include "tests/harness.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

TestSuite(null_arguments, .timeout = 300);

#define I32 TUTTI_I32
#define SUM TUTTI_SUM

/* A status or a future is TUTTI_INVALID, and its message has `word`. */
#define REFUSED(call, word) (begin_row(#call), expect(#call, STATUS_OF(call), TUTTI_INVALID, word))
/* The same, or without a GPU TUTTI_UNSUPPORTED. */
#define REFUSED_BY_GPU(call, word) \
	(begin_row(#call), \
	 expect(#call, STATUS_OF(call), has_gpu ? TUTTI_INVALID : TUTTI_UNSUPPORTED, \
		has_gpu ? (word) : ""))
#define TAKEN_BY_GPU(call) \
	(begin_row(#call), \
	 expect(#call, STATUS_OF(call), has_gpu ? TUTTI_OK : TUTTI_UNSUPPORTED, ""))
#define ANSWERS(call, want) \
	(begin_row(#call), CHECK_THAT((call) == (want), "%s is not %s", #call, #want))
#define SAYS(call, want) \
	(begin_row(#call), CHECK_THAT(!strcmp(call, want), "%s is not %s", #call, #want))
#define IGNORED(call) (begin_row(#call), call)
#define STATUS_OF(call) _Generic((call), tutti_future * : tutti_await, default : as_it_is)(call)

static char rows[1 << 15];
static bool has_gpu;
static int store_port;

static int32_t x, y;
static const size_t counts[] = {1};
static const tutti_buffer list[] = {{&y, 1}};
static const tutti_part parts[] = {{&x, &y, 1}};
static void *const buffers[] = {&y};
static const int ranks[] = {0};

static tutti_status as_it_is(tutti_status status)
{
	return status;
}

/* It also replaces the last error, so that an earlier row's message cannot pass for this one's. */
static void begin_row(const char *call)
{
	size_t used = strlen(rows);

	CHECK(snprintf(rows + used, sizeof(rows) - used, " %s", call) < (int)(sizeof(rows) - used));
	CHECK_STATUS(tutti_store_wait(NULL, ""), TUTTI_INVALID);
}

static void expect(const char *call, tutti_status got, tutti_status want, const char *word)
{
	CHECK_THAT(got == want, "%s is '%s', not '%s'", call, tutti_status_name(got),
		   tutti_status_name(want));
	CHECK_THAT(strstr(tutti_last_error(), word), "%s does not say '%s'", call, word);
}

static void collectives(tutti_group *g)
{
	const tutti_sparse sparse = {.sparse_dims = 1, .shape = counts};
	tutti_op op;

	REFUSED(tutti_barrier(NULL, NULL), "group is NULL");
	REFUSED(tutti_allreduce(NULL, &x, &y, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_reduce(NULL, &x, &y, 1, I32, SUM, 0, NULL), "group is NULL");
	REFUSED(tutti_broadcast(NULL, &y, 1, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_scan(NULL, &x, &y, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_scan(g, &x, NULL, 1, I32, SUM, NULL), "out is NULL");
	REFUSED(tutti_exscan(NULL, &x, &y, 1, I32, SUM, NULL), "group is NULL");
	ANSWERS(tutti_await(tutti_exscan(g, &x, NULL, 1, I32, SUM, NULL)), TUTTI_OK);
	REFUSED(tutti_allgather(NULL, &x, &y, 1, I32, NULL), "group is NULL");
	REFUSED(tutti_gather(NULL, &x, &y, 1, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_scatter(NULL, &x, &y, 1, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_reduce_scatter(NULL, &x, &y, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_alltoall(NULL, &x, &y, 1, I32, NULL), "group is NULL");
	REFUSED(tutti_allgatherv(NULL, &x, &y, counts, I32, NULL), "group is NULL");
	REFUSED(tutti_gatherv(NULL, &x, &y, counts, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_scatterv(NULL, &x, &y, counts, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_reduce_scatterv(NULL, &x, &y, counts, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_alltoallv(NULL, &x, counts, &y, counts, I32, NULL), "group is NULL");
	REFUSED(tutti_allgather_list(NULL, &x, 1, list, I32, NULL), "group is NULL");
	REFUSED(tutti_gather_list(NULL, &x, 1, list, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_scatter_list(NULL, list, &x, 1, I32, 0, NULL), "group is NULL");
	REFUSED(tutti_reduce_scatter_list(NULL, list, &x, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_alltoall_list(NULL, list, list, I32, NULL), "group is NULL");
	REFUSED(tutti_allreduce_coalesced(NULL, parts, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_allgather_coalesced(NULL, parts, 1, I32, NULL), "group is NULL");
	REFUSED(tutti_reduce_scatter_coalesced(NULL, parts, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_allreduce_multi(NULL, buffers, 1, 1, I32, SUM, NULL), "group is NULL");
	REFUSED(tutti_reduce_multi(NULL, buffers, 1, 1, I32, SUM, 0, 0, NULL), "group is NULL");
	REFUSED(tutti_broadcast_multi(NULL, buffers, 1, 1, I32, 0, 0, NULL), "group is NULL");
	REFUSED(tutti_allgather_multi(NULL, buffers, buffers, 1, 1, I32, NULL), "group is NULL");
	REFUSED(tutti_allgather_dynamic(NULL, &x, 1, I32, NULL), "group is NULL");
	ANSWERS(tutti_future_gathered(NULL), NULL);
	REFUSED(tutti_allreduce_sparse(NULL, &sparse, I32, NULL), "group is NULL");
	ANSWERS(tutti_future_sparse(NULL), NULL);
	REFUSED(tutti_op_register(NULL, TUTTI_REDUCTION("a"), &op), "group is NULL");
	REFUSED(tutti_op_register(g, TUTTI_REDUCTION("a"), NULL), "op is NULL");
	REFUSED(tutti_send(NULL, &x, 1, I32, 0, 0, NULL), "group is NULL");
	REFUSED(tutti_recv_dynamic(NULL, I32, 0, 0, NULL), "group is NULL");
	REFUSED(tutti_alltoall_dynamic(NULL, &x, counts, I32, NULL), "group is NULL");
	REFUSED(tutti_alltoall_dynamic(g, &x, NULL, I32, NULL), "in_counts is NULL");
	REFUSED(tutti_recv(NULL, &y, 1, I32, 0, 0, NULL), "group is NULL");
	REFUSED(tutti_send_strided(NULL, &x, NULL, I32, 0, 0, NULL), "group is NULL");
	REFUSED(tutti_recv_strided(g, &y, NULL, I32, 0, 0, NULL), "layout is NULL");
	REFUSED(tutti_batch(NULL, NULL, 0, NULL), "group is NULL");
	ANSWERS(tutti_await(tutti_batch(g, NULL, 0, NULL)), TUTTI_OK);
}

static void never_called(tutti_future *future, void *arg)
{
	(void)future, (void)arg;
	FAIL("a callback that was refused has run");
}

static void futures(tutti_group *g)
{
	tutti_future *promise = tutti_promise(g);

	REFUSED(tutti_test(NULL), "future is NULL");
	REFUSED(tutti_wait(NULL, 0), "future is NULL");
	REFUSED(tutti_await(NULL), "future is NULL");
	IGNORED(tutti_abort(NULL));
	IGNORED(tutti_release(NULL));
	ANSWERS(tutti_retain(NULL), NULL);
	REFUSED(tutti_on_done(NULL, never_called, NULL), "future is NULL");
	REFUSED(tutti_on_done(promise, NULL, NULL), "callback is NULL");
	SAYS(tutti_future_error(NULL), "future is NULL");
	ANSWERS(tutti_future_source(NULL), -1);
	ANSWERS(tutti_future_message(NULL), NULL);
	ANSWERS(tutti_future_count(NULL), 0);
	ANSWERS(tutti_future_kind(NULL), TUTTI_KIND_OTHER);
	SAYS(tutti_future_name(NULL), "future");
	ANSWERS(tutti_future_sequence(NULL), 0);
	ANSWERS(tutti_future_started_ns(NULL), -1);
	ANSWERS(tutti_future_elapsed_ns(NULL), -1);
	REFUSED(tutti_then(NULL, NULL, NULL), "future is NULL");
	REFUSED(tutti_then(promise, NULL, NULL), "next is NULL");
	REFUSED(tutti_all(NULL, &promise, 1), "group is NULL");
	REFUSED(tutti_all(g, (tutti_future *[]){NULL}, 1), "futures[0] is NULL");
	REFUSED(tutti_any(NULL, &promise, 1), "group is NULL");
	REFUSED(tutti_any(g, NULL, 1), "futures is NULL");
	REFUSED(tutti_timer(NULL, 0), "group is NULL");
	REFUSED(tutti_promise(NULL), "group is NULL");
	REFUSED(tutti_complete(NULL, TUTTI_OK, ""), "promise");
	ANSWERS(tutti_complete(promise, TUTTI_SYSTEM, NULL), TUTTI_OK);
	tutti_release(promise);
}

static void groups(tutti_group *g)
{
	tutti_group *made[4] = {g, g, g, g};
	bool flag = true;

	ANSWERS(tutti_rank(NULL), TUTTI_NO_RANK);
	ANSWERS(tutti_size(NULL), -1);
	ANSWERS(tutti_group_translate(NULL, 0, g), TUTTI_NO_RANK);
	ANSWERS(tutti_group_translate(g, 0, NULL), TUTTI_NO_RANK);
	REFUSED(tutti_group_create(NULL, ranks, 1, &made[0], NULL), "group is NULL");
	REFUSED(tutti_group_create(g, ranks, 1, NULL, NULL), "out is NULL");
	REFUSED(tutti_group_split(NULL, 0, 0, &made[1], NULL), "group is NULL");
	REFUSED(tutti_group_split(g, 0, 0, NULL, NULL), "out is NULL");
	REFUSED(tutti_group_join(NULL, ranks, 1, &made[2], NULL), "group is NULL");
	REFUSED(tutti_group_join(g, ranks, 1, NULL, NULL), "out is NULL");
	REFUSED(tutti_group_shrink(NULL, &made[3], NULL), "group is NULL");
	REFUSED(tutti_group_shrink(g, NULL, NULL), "out is NULL");
	CHECK(!made[0] && !made[1] && !made[2] && !made[3]);
	IGNORED(tutti_group_release(NULL));
	REFUSED(tutti_group_grow(NULL, &made[3], NULL), "group is NULL");
	REFUSED(tutti_group_grow(g, NULL, NULL), "out is NULL");
	REFUSED(tutti_group_recover(NULL, &made[3], NULL), "group is NULL");
	REFUSED(tutti_group_recover(g, NULL, NULL), "out is NULL");
	REFUSED(tutti_group_revoke(NULL, ""), "group is NULL");
	REFUSED(tutti_group_evict(NULL, 0, ""), "group is NULL");
	REFUSED(tutti_group_changed(NULL), "group is NULL");
	REFUSED(tutti_group_member(NULL, 0, &(tutti_member_info){0}), "group is NULL");
	REFUSED(tutti_group_member(g, 0, NULL), "member is NULL");
	ANSWERS(tutti_joined_late(NULL), false);
	ANSWERS(tutti_future_culprits(NULL, NULL, 0), 0);
	REFUSED(tutti_agree(NULL, &flag, NULL), "group is NULL");
	REFUSED(tutti_agree(g, NULL, NULL), "flag is NULL");
	REFUSED(tutti_group_require_majority(NULL, true), "group is NULL");
	SAYS(tutti_group_name(NULL), "");
	SAYS(tutti_group_description(NULL), "");
	REFUSED(tutti_group_set_description(NULL, ""), "group is NULL");
	REFUSED(tutti_group_set_description(g, NULL), "description");
	ANSWERS(tutti_group_timeout(NULL), 0);
	REFUSED(tutti_group_set_compression(NULL, 0), "group is NULL");
	REFUSED(tutti_group_set_timeout(NULL, 1), "group is NULL");
	ANSWERS(tutti_alloc(NULL, 1), NULL);
	CHECK_CONTAINS(tutti_last_error(), "group is NULL");
	IGNORED(tutti_free(NULL, &x));
	IGNORED(tutti_free(g, NULL));
	ANSWERS(tutti_pending(NULL, NULL, 0), 0);
	REFUSED(tutti_quiesce(NULL, NULL, 0), "group is NULL");
}

static void worlds(tutti_group *g)
{
	tutti_runtime *runtime = tutti_group_runtime(g);
	tutti_counters counters = {.size = sizeof(counters)};
	tutti_link_counters link = {.size = sizeof(link)};
	char text[8] = "stale";

	REFUSED(tutti_init(NULL, NULL), "world is NULL");
	REFUSED(tutti_init_start(NULL, NULL), "world is NULL");
	REFUSED(tutti_finalize(NULL), "world is NULL");
	REFUSED(tutti_finalize_start(NULL), "is NULL");
	REFUSED(tutti_examine(NULL, NULL, NULL, NULL), "report is NULL");
	ANSWERS(tutti_group_runtime(NULL), NULL);
	ANSWERS(tutti_runtime_loop(NULL), TUTTI_LOOP_DEFAULT);
	ANSWERS(tutti_runtime_fd(NULL), -1);
	CHECK_CONTAINS(tutti_last_error(), "runtime is NULL");
	ANSWERS(tutti_runtime_dispatch(NULL), -1);
	ANSWERS(tutti_runtime_dispatch_for(NULL, 0), -1);
	ANSWERS(tutti_runtime_busy(NULL), false);
	REFUSED(tutti_runtime_confine_callbacks(NULL, true), "runtime is NULL");
	REFUSED(tutti_runtime_attach(NULL, TUTTI_ADAPTER(), &x), "runtime is NULL");
	REFUSED(tutti_runtime_attach(runtime, NULL, &x), "adapter");
	REFUSED(tutti_runtime_attach(runtime, TUTTI_ADAPTER(), NULL), "loop is NULL");
	REFUSED(tutti_runtime_detach(NULL), "runtime is NULL");
	ANSWERS(tutti_dump(NULL, text, sizeof(text)) + strlen(text), 0);
	ANSWERS(tutti_dump(g, NULL, 0) > sizeof(text), true);
	REFUSED(tutti_counters_read(NULL, &counters), "group is NULL");
	REFUSED(tutti_counters_read(g, NULL), "counters is NULL");
	REFUSED(tutti_metrics_read(NULL, TUTTI_KIND_SEND, NULL), "group is NULL");
	REFUSED(tutti_metrics_read(g, TUTTI_KIND_SEND, NULL), "metrics is NULL");
	ANSWERS(tutti_metrics_text(NULL, NULL, 0), 0);
	REFUSED(tutti_link_counters_read(NULL, 0, &link), "group is NULL");
	REFUSED(tutti_link_counters_read(g, 0, NULL), "counters is NULL");
}

static void stores(void)
{
	tutti_store *store;
	char url[64];

	snprintf(url, sizeof(url), "tcp://127.0.0.1:%d", store_port);
	CHECK_OK(tutti_store_open(TUTTI_STORE_CONFIG(.url = url, .serve = 1), &store));
	REFUSED(tutti_store_open(NULL, NULL), "store is NULL");
	REFUSED(tutti_store_get(NULL, "k", &y, sizeof(y), NULL), "cannot get");
	REFUSED(tutti_store_get(store, NULL, &y, sizeof(y), NULL), "cannot get");
	REFUSED(tutti_store_get(store, "k", NULL, 1, NULL), "value is NULL");
	ANSWERS(tutti_store_get(store, "k", NULL, 0, NULL), TUTTI_OK);
	REFUSED(tutti_store_set(NULL, "k", &x, sizeof(x)), "cannot set");
	REFUSED(tutti_store_compare_set(NULL, "k", NULL, 0, &x, sizeof(x)), "cannot set");
	REFUSED(tutti_store_add(NULL, "k", 1, NULL), "cannot add");
	ANSWERS(tutti_store_add(store, "k", 1, NULL), TUTTI_OK);
	REFUSED(tutti_store_delete(NULL, "k"), "cannot delete");
	REFUSED(tutti_store_wait(NULL, "k"), "cannot find 'k'");
	IGNORED(tutti_store_close(NULL));
	tutti_store_close(store);
}

static void workers(tutti_group *g)
{
	const tutti_member member = {1, 1};
	tutti_master *master = (tutti_master *)&x;
	tutti_handle handle = 1;
	size_t bytes = 1;

	REFUSED(tutti_serve(NULL, 0, NULL, 0), "group is NULL");
	REFUSED(tutti_call_return(NULL, NULL, 0), "call is NULL");
	REFUSED(tutti_call_fail(NULL, TUTTI_SYSTEM, NULL), "call is NULL");
	ANSWERS(tutti_call_buffer(NULL, 1, &bytes), NULL);
	REFUSED(tutti_master_open(NULL, &master), "group is NULL");
	REFUSED(tutti_master_open(g, NULL), "master is NULL");
	REFUSED(tutti_master_shutdown(NULL, NULL), "master is NULL");
	REFUSED(tutti_master_create(NULL, 1, 1, &handle, NULL), "master is NULL");
	REFUSED(tutti_master_free(NULL, 1, NULL), "master is NULL");
	REFUSED(tutti_master_write(NULL, 1, 0, &x, 1, NULL), "master is NULL");
	REFUSED(tutti_master_read(NULL, 1, 0, &y, 1, NULL), "master is NULL");
	REFUSED(tutti_master_call(NULL, 1, "f", NULL, 0, NULL, 0, NULL, NULL), "master is NULL");
	REFUSED(tutti_master_collective(NULL, TUTTI_KIND_REDUCE, &member, 1, 1, I32, SUM, 0, NULL),
		"master is NULL");
	CHECK(!master && !handle && !bytes);
}

static void devices(tutti_group *g)
{
	has_gpu = tutti_device_count() > 0;
	REFUSED(tutti_event_future(NULL, &x), "group is NULL");
	REFUSED_BY_GPU(tutti_event_future(g, NULL), "event is NULL");
	REFUSED(tutti_stream_future(NULL, NULL), "group is NULL");
	TAKEN_BY_GPU(tutti_stream_future(g, NULL));
	REFUSED_BY_GPU(tutti_stream_wait(NULL, NULL), "future is NULL");
	REFUSED(tutti_group_set_backend(NULL, TUTTI_BACKEND_AUTO), "group is NULL");
	ANSWERS(tutti_group_backend(NULL), TUTTI_BACKEND_AUTO);
	REFUSED(tutti_group_check_launches(NULL, true), "group is NULL");
	ANSWERS(tutti_future_backend(NULL), TUTTI_BACKEND_HOST);
	ANSWERS(tutti_device_of(NULL), TUTTI_NO_DEVICE);
	REFUSED_BY_GPU(tutti_device_get(NULL), "device is NULL");
	REFUSED_BY_GPU(tutti_stream_get(NULL), "stream is NULL");
	TAKEN_BY_GPU(tutti_stream_set(NULL));
	TAKEN_BY_GPU(tutti_stream_spin(NULL, 1));
	TAKEN_BY_GPU(tutti_stream_synchronize(NULL));
	REFUSED_BY_GPU(tutti_blas_handle(NULL), "handle is NULL");
	REFUSED_BY_GPU(tutti_pinned_alloc(1, NULL), "memory is NULL");
	TAKEN_BY_GPU(tutti_pinned_free(NULL, NULL));
	REFUSED_BY_GPU(tutti_random_initial_seed(0, NULL), "is NULL");
	REFUSED_BY_GPU(tutti_random_save(0, NULL, TUTTI_RANDOM_STATE_BYTES), "is NULL");
	REFUSED_BY_GPU(tutti_random_restore(0, NULL, TUTTI_RANDOM_STATE_BYTES), "no state");
	REFUSED_BY_GPU(tutti_random_bits(NULL, 1, NULL), "must be on a device");
	REFUSED_BY_GPU(tutti_random_uniform(NULL, 1, TUTTI_F32, NULL), "must be on a device");
	REFUSED_BY_GPU(tutti_random_normal(NULL, 1, TUTTI_F32, 0, 1, NULL), "must be on a device");
}

/* Returns how many of the header's functions take a pointer. */
static int check_rows_for(const char *header)
{
	static char text[1 << 16];
	FILE *file = fopen(header, "r");
	int count = 0;

	CHECK(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	for (const char *at = text; (at = strstr(at, "\nTUTTI_API ")); at++) {
		const char *open = strchr(at, '('), *name = open;
		char call[80];

		while (!strchr(" *\n", name[-1]))
			name--;
		snprintf(call, sizeof(call), " %.*s(", (int)(open - name), name);
		if (open[strcspn(open, "*;")] == '*') {
			CHECK_THAT(strstr(rows, call), "there is no row for%s)", call);
			count++;
		}
	}
	return count;
}

static void every_row(tutti_group *world)
{
	glob_t headers;
	int count = 0;

	collectives(world);
	futures(world);
	groups(world);
	worlds(world);
	stores();
	workers(world);
	devices(world);

	CHECK_EQ(glob(TUTTI_SOURCE_DIR "/include/tutti/*.h", 0, NULL, &headers), 0);
	for (size_t i = 0; i < headers.gl_pathc; i++)
		count += check_rows_for(headers.gl_pathv[i]);
	globfree(&headers);
	CHECK(count > 100);
}

Test(null_arguments, every_function_does_what_its_header_says)
{
	store_port = free_port();
	RUN(1, every_row);
}

#ifdef TUTTI_GPU_TESTS_DIR
static void on_the_simulated_driver(tutti_group *world)
{
	CHECK(dlopen(TUTTI_GPU_TESTS_DIR "/sim/libcuda.so.1", RTLD_NOW));
	CHECK(dlopen(TUTTI_GPU_TESTS_DIR "/sim/libcublas.so.13", RTLD_NOW));
	CHECK(dlopen(TUTTI_GPU_TESTS_DIR "/sim/libcurand.so.10", RTLD_NOW));
	devices(world);
	CHECK(has_gpu);
}
#endif

Test(null_arguments, so_do_those_for_devices_on_the_simulated_driver)
{
#ifdef TUTTI_GPU_TESTS_DIR
	RUN(1, on_the_simulated_driver);
#else
	cr_skip_test("the simulated driver needs the headers of CUDA and NCCL");
#endif
}
