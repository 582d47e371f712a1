/* What a master's commands do, and what they refuse. */
#include "tests/workers/fixture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

TestSuite(workers, .timeout = 300);

#define I32 TUTTI_I32

MASTER_TEST(workers, buffers_are_zeroed_written_read_and_freed, 3, TUTTI_OK)
{
	static char large[5000011];
	char text[] = "abc", got[4] = "";
	tutti_handle small, empty, many[100];

	tutti_release(tutti_master_create(master, 1, 6, &small, NULL));
	tutti_release(tutti_master_write(master, small, 2, text, 3, NULL));
	text[0] = 'x'; /* it was copied */
	fixture_check_buffer(master, small, "\0\0abc", 6);
	CHECK_AWAIT(tutti_master_read(master, small, 3, got, 2, NULL));
	CHECK(strcmp(got, "bc") == 0);

	CHECK_AWAIT(tutti_master_create(master, 2, 0, &empty, NULL));
	CHECK_AWAIT(tutti_master_write(master, empty, 0, NULL, 0, NULL));
	CHECK_AWAIT(tutti_master_read(master, empty, 0, NULL, 0, NULL));
	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = (char)(i % 251);
	fixture_check_buffer(master, fixture_buffer(master, 2, large, sizeof(large)), large,
			     sizeof(large));

	for (size_t i = 0; i < LENGTH(many); i++)
		many[i] = fixture_buffer(master, 1, &i, sizeof(i));
	for (size_t i = 0; i < LENGTH(many); i += 2)
		CHECK_AWAIT(tutti_master_free(master, many[i], NULL));
	for (size_t i = 1; i < LENGTH(many); i += 2)
		fixture_check_buffer(master, many[i], &i, sizeof(i));
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

MASTER_TEST(workers, functions_take_and_return_bytes_and_reach_buffers, 3, TUTTI_OK)
{
	tutti_handle buffer = fixture_buffer(master, 2, (int32_t[]){3, -4}, 8);
	char out[] = "........";
	size_t size = 99;

	CHECK_AWAIT(tutti_master_call(master, 1, "echo", "hello", 5, out, 8, &size, NULL));
	CHECK(size == 5 && strcmp(out, "hello...") == 0);
	CHECK_AWAIT(tutti_master_call(master, 1, "echo", NULL, 0, out, 8, &size, NULL));
	CHECK_EQ(size, 0);
	CHECK_AWAIT(tutti_master_call(master, 1, "echo", "12345678", 8, out, 8, NULL, NULL));
	CHECK(strcmp(out, "12345678") == 0);
	CHECK_AWAIT(tutti_master_call(master, 2, "square", &buffer, 8, NULL, 0, NULL, NULL));
	fixture_check_buffer(master, buffer, (int32_t[]){9, 16}, 8);
	CHECK_FAILS(tutti_master_call(master, 1, "square", &buffer, 8, NULL, 0, NULL, NULL),
		    TUTTI_INVALID, "no such buffer here");
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

MASTER_TEST(workers, commands_queue_in_order_behind_a_busy_worker, 3, TUTTI_OK)
{
	char want[2000], log[sizeof(want)];

	tutti_release(fixture_call(master, 1, "block"));
	for (size_t i = 0; i < sizeof(want); i++) {
		want[i] = (char)(i % 127);
		tutti_release(
			tutti_master_call(master, 1, "append", &want[i], 1, NULL, 0, NULL, NULL));
	}

	tutti_future *last =
		tutti_master_call(master, 1, "append", NULL, 0, log, sizeof(log), NULL, NULL);
	CHECK_AWAIT(fixture_call(master, 2, "echo"));

	tutti_future *shutdown = tutti_master_shutdown(master, NULL);
	CHECK_STATUS(tutti_test(last), TUTTI_PENDING);
	fixture_unblock(world, 1);
	CHECK_AWAIT(shutdown);
	CHECK_AWAIT(last);
	CHECK(memcmp(log, want, sizeof(want)) == 0);
}

MASTER_TEST(workers, a_workers_error_fails_one_command, 2, TUTTI_OK)
{
	static char large[300000];
	tutti_handle buffer = fixture_buffer(master, 1, "abcd", 4),
		     gone = fixture_buffer(master, 1, "", 1);
	const tutti_status pending = TUTTI_PENDING;
	char out[4] = "...";

	CHECK_AWAIT(tutti_master_free(master, gone, NULL));
	CHECK_FAILS(tutti_master_free(master, gone, NULL), TUTTI_INVALID, "freed");
	CHECK_FAILS(tutti_master_read(master, gone, 0, out, 1, NULL), TUTTI_INVALID, "freed");
	CHECK_FAILS(tutti_master_write(master, gone, 0, large, sizeof(large), NULL), TUTTI_INVALID,
		    "freed");
	CHECK_FAILS(tutti_master_write(master, buffer, 2, "xyz", 3, NULL), TUTTI_INVALID,
		    "4 bytes");
	CHECK_FAILS(tutti_master_read(master, buffer, SIZE_MAX, out, 2, NULL), TUTTI_INVALID,
		    "offset");
	CHECK_FAILS(fixture_call(master, 1, "ecko"), TUTTI_INVALID, "echo, append");
	CHECK_FAILS(tutti_master_call(master, 1, "echo", "hello", 5, out, 4, NULL, NULL),
		    TUTTI_INVALID, "capacity");
	CHECK_FAILS(tutti_master_call(master, 1, "fail", "100%s\nbad", 10, out, 4, NULL,
				      TUTTI_OPTIONS(.name = "step 3")),
		    TUTTI_SYSTEM, "call of fail 'step 3' on worker 1: 100%s?bad");
	memset(large, 'x', 5000);
	CHECK_FAILS(tutti_master_call(master, 1, "fail", large, 5001, NULL, 0, NULL, NULL),
		    TUTTI_SYSTEM, "xxxx");
	CHECK_FAILS(fixture_call(master, 1, "shrug"), TUTTI_UNSUPPORTED, "unsupported");
	CHECK_FAILS(tutti_master_call(master, 1, "shrug", &pending, sizeof(pending), NULL, 0, NULL,
				      NULL),
		    TUTTI_INVALID, "no outcome");
	CHECK(strcmp(out, "...") == 0);
	fixture_check_buffer(master, buffer, "abcd", 4);
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

static void refused(tutti_future *future, const char *part)
{
	CHECK_CONTAINS(tutti_future_error(future), part);
	CHECK_FAILS(future, TUTTI_INVALID, part);
}

static tutti_future *reduce(tutti_master *master, tutti_member first, tutti_member second, int root)
{
	return tutti_master_collective(master, TUTTI_KIND_REDUCE, (tutti_member[]){first, second},
				       2, 1, I32, TUTTI_SUM, root, NULL);
}

MASTER_TEST(workers, bad_arguments_are_refused_at_once_by_name, 3, TUTTI_OK)
{
	tutti_handle a = fixture_buffer(master, 1, "abcd", 4),
		     b = fixture_buffer(master, 2, "abcd", 4), made;
	const tutti_member one = {a, a}, two = {b, b};
	const tutti_kind sum = TUTTI_KIND_ALLREDUCE;
	char text[100] = "";

	refused(tutti_master_create(NULL, 1, 1, &made, NULL), "NULL");
	refused(tutti_master_shutdown(NULL, NULL), "NULL");
	refused(tutti_master_collective(NULL, sum, &one, 1, 1, I32, 0, 0, NULL), "NULL");
	for (int worker = -1; worker <= 3; worker += worker ? 1 : 3)
		refused(tutti_master_create(master, worker, 1, &made, NULL), "worker is");
	CHECK_EQ(made, 0);
	refused(tutti_master_create(master, 1, SIZE_MAX, &made, NULL), "bytes is");
	refused(tutti_master_create(master, 1, 1, NULL, NULL), "buffer is");
	refused(tutti_master_free(master, 0, NULL), "buffer is");
	refused(tutti_master_free(master, UINT64_MAX, NULL), "buffer is");
	refused(tutti_master_write(master, a, 0, NULL, 1, NULL), "in is");
	refused(tutti_master_write(master, a, 0, text, TUTTI_COMMAND_MAX + 1, NULL), "bytes is");
	refused(tutti_master_read(master, a, 0, NULL, 1, NULL), "out is");
	refused(tutti_master_call(master, 1, "echo", NULL, 0, text, SIZE_MAX, NULL, NULL),
		"capacity is");
	refused(fixture_call(master, 1, NULL), "function is");
	refused(fixture_call(master, 1, memset(text, 'x', TUTTI_NAME_MAX + 1)), "function is");
	refused(tutti_master_free(master, a, TUTTI_OPTIONS(.timing = 1)), "timing");
	refused(tutti_master_free(master, a, TUTTI_OPTIONS(.timeout_ms = -2)), "timeout_ms");
	refused(tutti_master_free(master, a, &(tutti_options){0}), "options");

	refused(reduce(master, one, one, 0), "members[1] lists worker 1 again");
	refused(reduce(master, one, (tutti_member){b, a}, 0), "members[1]");
	refused(reduce(master, (tutti_member){0}, two, 0), "members[0]");
	refused(reduce(master, one, two, 2), "root is");
	refused(reduce(master, one, two, -1), "root is");
	refused(tutti_master_collective(master, TUTTI_KIND_SEND, &one, 1, 1, I32, 0, 0, NULL),
		"kind is");
	refused(tutti_master_collective(master, sum, NULL, 1, 1, I32, 0, 0, NULL), "members is");
	refused(tutti_master_collective(master, sum, &one, 0, 1, I32, 0, 0, NULL), "n is");
	refused(tutti_master_collective(master, sum, &one, 3, 1, I32, 0, 0, NULL), "n is");
	refused(tutti_master_collective(master, sum, &one, 1, SIZE_MAX, I32, 0, 0, NULL),
		"count is");
	refused(tutti_master_collective(master, sum, &one, 1, 1, TUTTI_RECORD, 0, 0, NULL),
		"type is");
	refused(tutti_master_collective(master, sum, &one, 1, 1, I32, TUTTI_FIRST_USER_OP, 0, NULL),
		"op is");
	fixture_check_buffer(master, a, "abcd", 4);
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

static tutti_status nothing(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	(void)call, (void)in, (void)bytes, (void)arg;
	return TUTTI_OK;
}

static void serve_refused(tutti_group *group, int master, tutti_function second, const char *part)
{
	const tutti_function functions[] = {{"first", nothing, NULL}, second};

	CHECK_STATUS(tutti_serve(group, master, functions, 2), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), part);
}

static void bad_serves(tutti_group *world)
{
	const tutti_function good = {"second", nothing, NULL};
	int other = 1 - this_rank();
	tutti_master *master;

	serve_refused(NULL, other, good, "group");
	serve_refused(world, this_rank(), good, "master");
	serve_refused(world, 2, good, "master");
	serve_refused(world, other, (tutti_function){"first", nothing, NULL}, "functions[1].name");
	serve_refused(world, other, (tutti_function){"", nothing, NULL}, "functions[1].name");
	serve_refused(world, other, (tutti_function){"second", NULL, NULL}, "functions[1].run");
	CHECK_STATUS(tutti_serve(world, other, NULL, 1), TUTTI_INVALID);
	CHECK_STATUS(tutti_master_open(NULL, &master), TUTTI_INVALID);
	CHECK_STATUS(tutti_master_open(world, NULL), TUTTI_INVALID);
}

Test(workers, a_bad_serve_or_open_is_refused)
{
	RUN(2, bad_serves);
}

/* Three members, of which the second is the root, with blocks of one element. 0 marks an output
 * that is not used, and -1 the end of one. */
static const struct outcome {
	tutti_kind kind;
	int32_t out[3][3];
} outcomes[] = {
	{TUTTI_KIND_ALLREDUCE, {{63, -1}, {63, -1}, {63, -1}}},
	{TUTTI_KIND_REDUCE, {{0}, {63, -1}, {0}}},
	{TUTTI_KIND_BROADCAST, {{21, -1}, {21, -1}, {21, -1}}},
	{TUTTI_KIND_ALLGATHER, {{11, 21, 31}, {11, 21, 31}, {11, 21, 31}}},
	{TUTTI_KIND_GATHER, {{0}, {11, 21, 31}, {0}}},
	{TUTTI_KIND_SCATTER, {{21, -1}, {22, -1}, {23, -1}}},
	{TUTTI_KIND_REDUCE_SCATTER, {{63, -1}, {66, -1}, {69, -1}}},
	{TUTTI_KIND_ALLTOALL, {{11, 21, 31}, {12, 22, 32}, {13, 23, 33}}},
};

static const int32_t inputs[3][3] = {{11, 12, 13}, {21, 22, 23}, {31, 32, 33}};

static size_t bytes_of(const int32_t *out)
{
	return out[1] == -1 ? 4 : 12;
}

MASTER_TEST(workers, every_collective_runs_on_any_list_of_workers, 5, TUTTI_OK)
{
	for (size_t k = 0; k < LENGTH(outcomes); k++) {
		const struct outcome *want = &outcomes[k];
		tutti_member members[3] = {0};

		for (size_t i = 0; i < 3; i++) {
			int worker = 1 + (int)((k + 3 * i) % 4);

			members[i].in = fixture_buffer(master, worker, inputs[i], 12);
			if (want->out[i][0])
				tutti_release(tutti_master_create(master, worker,
								  bytes_of(want->out[i]),
								  &members[i].out, NULL));
		}
		CHECK_AWAIT(tutti_master_collective(master, want->kind, members, 3, 1, I32,
						    TUTTI_SUM, 1, NULL));
		for (size_t i = 0; i < 3; i++) {
			fixture_check_buffer(master, members[i].in, inputs[i], 12);
			if (members[i].out)
				fixture_check_buffer(master, members[i].out, want->out[i],
						     bytes_of(want->out[i]));
		}
	}
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

MASTER_TEST(workers, in_place_the_smaller_buffer_is_the_members_block, 4, TUTTI_OK)
{
	tutti_member members[3];

	for (int i = 0; i < 3; i++)
		members[i].in = members[i].out = fixture_buffer(master, i + 1, inputs[i], 12);
	CHECK_AWAIT(tutti_master_collective(master, TUTTI_KIND_REDUCE_SCATTER, members, 3, 1, I32,
					    TUTTI_SUM, 0, TUTTI_OPTIONS(.algorithm = "ring")));
	CHECK_AWAIT(tutti_master_collective(master, TUTTI_KIND_ALLGATHER, members, 3, 1, I32, -1,
					    -1, NULL));
	for (int i = 0; i < 3; i++)
		fixture_check_buffer(master, members[i].out, (int32_t[]){63, 66, 69}, 12);
	CHECK_FAILS(tutti_master_collective(master, TUTTI_KIND_ALLREDUCE, members, 3, 1, I32,
					    TUTTI_SUM, 0, TUTTI_OPTIONS(.algorithm = "magic")),
		    TUTTI_INVALID, "algorithm");
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

static void leads_a_talk(tutti_group *world, tutti_master *master)
{
	int32_t value = 100;
	tutti_future *stray = tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL);
	tutti_future *talks[2];

	for (int i = 0; i < 2; i++) {
		CHECK_AWAIT(tutti_send(world, &value, 1, I32, 2 * i, 0, NULL));
		talks[i] = fixture_call(master, 2 * i, "talk");
	}
	CHECK_AWAIT(tutti_allreduce(world, &value, &value, 1, I32, TUTTI_SUM, NULL));
	CHECK_EQ(value, 300);
	CHECK_AWAIT(talks[0]);
	CHECK_AWAIT(talks[1]);
	tutti_abort(stray);
	CHECK_FAILS(stray, TUTTI_ABORTED, "");
	CHECK_AWAIT(tutti_quiesce(world, NULL, 0));
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

static void twice(tutti_group *world)
{
	fixture_run(world);
	fixture_run(world);
}

Test(workers, the_group_stays_the_users_and_may_be_served_again)
{
	fixture = (struct fixture){leads_a_talk, .master = 1};
	RUN(3, twice, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
	RUN(3, twice, .threads = true);
}

/* Sums on overlapping pairs of workers, whose order between threads is left to chance. */
static void *double_up(void *master)
{
	tutti_member members[4];

	for (int i = 0; i < 3; i++)
		members[i].in = members[i].out = fixture_buffer(master, i + 1, &(int32_t){1}, 4);
	members[3] = members[0];
	for (int i = 0; i < 30; i++)
		tutti_release(tutti_master_collective(master, TUTTI_KIND_ALLREDUCE, members + i % 3,
						      2, 1, I32, i < 3 ? TUTTI_SUM : TUTTI_MAX, 0,
						      NULL));
	for (int i = 0; i < 3; i++)
		fixture_check_buffer(master, members[i].out, &(int32_t){5}, 4);
	return NULL;
}

MASTER_TEST(workers, many_threads_may_command_at_once, 4, TUTTI_OK)
{
	pthread_t threads[4];

	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, double_up, master), 0);
	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

MASTER_TEST(workers, a_master_without_workers_shuts_down, 1, TUTTI_OK)
{
	refused(fixture_call(master, 0, "echo"), "worker is");
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

/* Workers give up their teams every so often, and all members of one must do so together. */
MASTER_TEST(workers, teams_stay_in_step_through_many_collectives, 5, TUTTI_OK)
{
	uint32_t values[5] = {0};
	tutti_handle buffers[5];

	for (int worker = 1; worker < 5; worker++) {
		values[worker] = (uint32_t)worker;
		buffers[worker] = fixture_buffer(master, worker, &values[worker], sizeof(*values));
	}
	for (unsigned turn = 0, seed = 1; turn < 800; turn++) {
		int workers = turn / 300 == 1 ? 3 : 4; /* the last one misses a whole epoch */
		int a = 1 + rand_r(&seed) % workers,
		    b = 1 + (a + rand_r(&seed) % (workers - 1)) % workers;
		tutti_member members[] = {{buffers[a], buffers[a]}, {buffers[b], buffers[b]}};

		tutti_release(tutti_master_collective(master, TUTTI_KIND_ALLREDUCE, members, 2, 1,
						      TUTTI_U32, TUTTI_SUM, 0, NULL));
		values[a] = values[b] = values[a] + values[b];
	}
	for (int worker = 1; worker < 5; worker++)
		fixture_check_buffer(master, buffers[worker], &values[worker], sizeof(*values));
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

static void serves_two_masters(tutti_group *world)
{
	tutti_handle handles[2];
	tutti_master *master;

	for (int turn = 0; turn < 2; turn++) {
		if (this_rank() == 1) {
			CHECK_OK(tutti_serve(world, 0, NULL, 0));
			continue;
		}
		CHECK_OK(tutti_master_open(world, &master));
		CHECK_AWAIT(tutti_master_create(master, 1, 1, &handles[turn], NULL));
		if (turn == 1)
			CHECK_FAILS(tutti_master_write(master, handles[0], 0, "x", 1, NULL),
				    TUTTI_INVALID, "freed");
		CHECK_AWAIT(tutti_master_shutdown(master, NULL));
	}
}

Test(workers, a_handle_from_an_earlier_master_names_no_buffer)
{
	RUN(2, serves_two_masters);
}
