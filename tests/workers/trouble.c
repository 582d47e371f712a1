/* Master and workers under aborts, timeouts, bad handles and losses. */
#include "tests/workers/fixture.h"
#include "workers/protocol.h"

#include <stdlib.h>
#include <string.h>

TestSuite(workers_trouble, .timeout = 300);

static void fill_members(tutti_master *master, tutti_member *members, int n)
{
	for (int i = 0; i < n; i++)
		members[i].in = members[i].out =
			fixture_buffer(master, i + 1, &(int32_t){i + 1}, 4);
}

static tutti_future *sum(tutti_master *master, const tutti_member *members, size_t n)
{
	return tutti_master_collective(master, TUTTI_KIND_ALLREDUCE, members, n, 1, TUTTI_I32,
				       TUTTI_SUM, 0, NULL);
}

MASTER_TEST(workers_trouble, one_bad_handle_fails_a_collective_and_the_next_works, 4, TUTTI_OK)
{
	tutti_member members[3];

	for (int bad = 0; bad < 3; bad++) {
		char culprit[] = "on worker ?: out";

		*strchr(culprit, '?') = (char)('1' + bad);
		fill_members(master, members, 3);
		members[bad].out =
			bad == 0 ? 0 : fixture_buffer(master, bad + 1, "abcd", 2 * (size_t)bad);
		if (bad == 2)
			tutti_release(tutti_master_free(master, members[bad].out, NULL));

		tutti_future *spoiled = sum(master, members, 3);
		fill_members(master, members, 3);
		CHECK_AWAIT(sum(master, members, 3));
		CHECK_FAILS(spoiled, TUTTI_INVALID, culprit);
		fixture_check_buffer(master, members[bad].out, &(int32_t){6}, 4);
	}
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

MASTER_TEST(workers_trouble, an_aborted_command_frees_its_outputs_and_still_runs, 3, TUTTI_OK)
{
	static char large[3000000], out[sizeof(large)];
	tutti_member members[2];
	tutti_handle buffer;
	size_t size = 99;

	memset(large, 7, sizeof(large));
	fill_members(master, members, 2);
	tutti_release(tutti_master_create(master, 1, sizeof(large), &buffer, NULL));

	tutti_future *commands[] = {
		tutti_master_call(master, 1, "block", "abc", 3, out, 3, &size, NULL),
		tutti_master_write(master, buffer, 0, large, sizeof(large), NULL),
		tutti_master_read(master, buffer, 0, out + 3, sizeof(out) - 3, NULL),
		sum(master, members, 2),
	};
	for (size_t i = 0; i < LENGTH(commands); i++) {
		tutti_abort(commands[i]);
		CHECK_FAILS(commands[i], TUTTI_ABORTED, "");
	}
	CHECK_FAILS(tutti_master_read(master, buffer, 0, out, 8, TUTTI_OPTIONS(.timeout_ms = 10)),
		    TUTTI_TIMEOUT, "read timed out after 10 ms: no answer from worker 1");
	fixture_unblock(world, 1);
	fixture_check_buffer(master, buffer, large, sizeof(large));
	fixture_check_buffer(master, members[1].out, &(int32_t){3}, 4);
	CHECK(size == 99 && out[0] == 0 && memcmp(out, out + 1, sizeof(out) - 1) == 0);
	CHECK_AWAIT(tutti_master_shutdown(master, TUTTI_OPTIONS(.timeout_ms = 600000)));
}

MASTER_TEST(workers_trouble, an_abort_at_any_moment_of_a_read_leaves_the_next_right, 2, TUTTI_OK)
{
	static char data[400000];

	memset(data, 7, sizeof(data));

	tutti_handle buffer = fixture_buffer(master, 1, data, sizeof(data));
	for (int polls = 0; polls < 60; polls++) {
		char *out = malloc(sizeof(data));
		tutti_future *read = tutti_master_read(master, buffer, 0, out, sizeof(data), NULL);

		for (int i = 0; i < polls * polls / 4 && tutti_wait(read, 0) == TUTTI_PENDING; i++)
			continue;
		tutti_abort(read);

		tutti_status status = tutti_await(read);
		CHECK(status == TUTTI_ABORTED || (!status && !memcmp(out, data, sizeof(data))));
		memset(out, 0, sizeof(data));
		fixture_check_buffer(master, buffer, data, 100);
		CHECK(!memchr(out, 7, sizeof(data)));
		free(out);
	}
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

MASTER_TEST(workers_trouble, a_lost_worker_fails_its_commands_and_the_others_go_on, 4, TUTTI_OK)
{
	static char large[3000000];
	tutti_member members[3];

	fill_members(master, members, 3);

	tutti_future *commands[] = {
		fixture_call(master, 3, "die"),
		sum(master, members, 3),
		tutti_master_call(master, 3, "echo", large, sizeof(large), large, sizeof(large),
				  NULL, NULL),
	};
	for (size_t i = 0; i < LENGTH(commands); i++)
		CHECK_FAILS(commands[i], TUTTI_PEER_LOST, "rank ");
	CHECK_FAILS(fixture_call(master, 3, "echo"), TUTTI_PEER_LOST, "on worker 3");
	CHECK_FAILS(sum(master, members, 3), TUTTI_PEER_LOST, "on worker 3");
	fill_members(master, members, 2);
	CHECK_AWAIT(sum(master, members, 2));
	fixture_check_buffer(master, members[0].out, &(int32_t){3}, 4);
	CHECK_FAILS(tutti_master_shutdown(master, NULL), TUTTI_PEER_LOST, "on worker 3");
}

/* Leaves worker 1 inside a function, and worker 2 in a collective that waits for worker 1. */
static tutti_future *entangle(tutti_group *world, tutti_master *master)
{
	tutti_member members[2];

	fill_members(master, members, 2);
	CHECK_AWAIT(sum(master, members, 2));
	tutti_release(fixture_call(master, 1, "block"));

	tutti_future *stuck = sum(master, members, 2);
	gate_wait_driving(world, GATE_ENTERED, 1);
	return stuck;
}

MASTER_TEST(workers_trouble, the_masters_death_ends_serve, 4, TUTTI_PEER_LOST)
{
	tutti_release(entangle(world, master));
	kill_rank(0);
}

MASTER_TEST(workers_trouble, a_master_that_finalizes_ends_serve, 3, TUTTI_PEER_LOST)
{
	CHECK_AWAIT(fixture_call(master, 1, "echo"));
}

MASTER_TEST(workers_trouble, a_shutdown_that_times_out_abandons_the_workers, 3, TUTTI_ABORTED)
{
	tutti_future *stuck = entangle(world, master);

	CHECK_FAILS(tutti_master_shutdown(master, TUTTI_OPTIONS(.timeout_ms = 20)), TUTTI_TIMEOUT,
		    "worker 1, 2");
	CHECK_FAILS(stuck, TUTTI_ABORTED, "stopped waiting");
	gate_wait_driving(world, GATE_SERVED, 1);
	fixture_unblock(world, 1);
	gate_wait_driving(world, GATE_SERVED, 2);
}

static tutti_status misuse(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	(void)in, (void)arg;
	CHECK_STATUS(tutti_call_return(NULL, NULL, 0), TUTTI_INVALID);
	CHECK_STATUS(tutti_call_fail(NULL, TUTTI_SYSTEM, NULL), TUTTI_INVALID);
	return bytes ? tutti_call_return(call, NULL, 1) : tutti_call_fail(call, TUTTI_OK, NULL);
}

static void call_a_careless_function(tutti_group *world)
{
	tutti_master *master;

	if (this_rank() == 1) {
		CHECK_OK(tutti_serve(world, 0, &(tutti_function){"misuse", misuse, NULL}, 1));
		return;
	}
	CHECK_OK(tutti_master_open(world, &master));
	CHECK_FAILS(tutti_master_call(master, 1, "misuse", "", 1, NULL, 0, NULL, NULL),
		    TUTTI_INVALID, "result is NULL");
	CHECK_FAILS(fixture_call(master, 1, "misuse"), TUTTI_INVALID, "which is no failure");
	CHECK_AWAIT(tutti_master_shutdown(master, NULL));
}

Test(workers_trouble, a_functions_bad_arguments_fail_only_its_call)
{
	RUN(2, call_a_careless_function);
}

/* The rest plays one side by hand, and badly. */

static tutti_group *control_of(tutti_group *world)
{
	tutti_group *control;
	struct error error;

	CHECK_OK(protocol_join(world, &control, &error));
	return control;
}

static void garbled_requests(tutti_group *world)
{
	static const struct worker_request requests[] = {
		{.verb = VERBS},
		{.verb = VERB_CALL, .payload = TUTTI_COMMAND_MAX + 1},
		{.verb = VERB_READ, .size = TUTTI_COMMAND_MAX + 1},
		{.verb = VERB_CALL, .name[TUTTI_NAME_MAX] = 'x'},
		{.verb = VERB_COLLECTIVE, .kind = TUTTI_KIND_BATCH, .payload = 4},
		{.verb = VERB_COLLECTIVE, .kind = TUTTI_KIND_GATHER, .payload = 8},
		{.verb = VERB_FREE}, /* sent short */
	};

	for (size_t i = 0; i < LENGTH(requests); i++) {
		size_t bytes = sizeof(*requests) - (i + 1 == LENGTH(requests));
		struct worker_reply reply;

		if (this_rank() == 1) {
			CHECK_STATUS(tutti_serve(world, 0, NULL, 0), TUTTI_MISMATCH);
			continue;
		}

		tutti_group *control = control_of(world);
		CHECK_AWAIT(protocol_send(control, 1, &requests[i], bytes, NULL, 0));
		CHECK_AWAIT(
			tutti_recv(control, &reply, sizeof(reply), TUTTI_U8, 1, TAG_HEADER, NULL));
		CHECK(reply.leaving && reply.status == TUTTI_MISMATCH);
	}
}

Test(workers_trouble, a_request_past_the_limits_ends_serve)
{
	RUN(2, garbled_requests);
}

static void garbled_replies(tutti_group *world)
{
	static const struct worker_reply replies[] = {
		{.payload = 5},
		{.payload = 3},
		{.payload = UINT64_MAX},
		{.status = TUTTI_PENDING},
		{.status = 77},
		{.payload = 4, .leaving = 1},
		{.status = TUTTI_MISMATCH, .leaving = 1},
	};

	for (size_t i = 0; i < LENGTH(replies); i++) {
		tutti_master *master;
		char out[] = "....";

		if (this_rank() == 1) {
			CHECK_AWAIT(protocol_send(control_of(world), 0, &replies[i],
						  offsetof(struct worker_reply, text), NULL, 0));
			continue;
		}
		CHECK_OK(tutti_master_open(world, &master));
		CHECK_FAILS(tutti_master_read(master, (tutti_handle)1 << HANDLE_SERIAL_BITS, 0, out,
					      4, NULL),
			    TUTTI_MISMATCH, "on worker 1");
		CHECK(strcmp(out, "....") == 0);
		CHECK_FAILS(tutti_master_shutdown(master, NULL), TUTTI_MISMATCH, "on worker 1");
	}
	CHECK_AWAIT(tutti_barrier(world, NULL));
}

Test(workers_trouble, a_reply_past_the_limits_closes_that_workers_proxy)
{
	RUN(2, garbled_replies);
}
