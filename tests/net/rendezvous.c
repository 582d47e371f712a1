/* Ranks find each other, or all learn why they cannot. The default timeout is ten minutes, so a
 * test that ends has also shown that the failure did not wait for it. */
#include "net/bootstrap/rendezvous/state.h"
#include "tests/net/fixture.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(rendezvous, .init = fixture_open, .fini = fixture_close, .timeout = 60);

static struct participant members[200];

static void turn_for(int ms)
{
	int64_t end = now_ms() + ms;

	RUN_UNTIL(now_ms() >= end);
}

/* Making the endpoint and sending the claim are one step, so the store will hear of these ranks. */
static void await_claims(int count)
{
	for (int i = 0; i < count; i++)
		RUN_UNTIL(members[i].endpoints_made);
	for (int turn = 0; turn < 20; turn++)
		run_test_loop();
}

Test(rendezvous, every_rank_gets_every_endpoint)
{
	for (int rank = 0; rank < 200; rank++)
		ARRIVE(&members[rank], rank, 200);
	assert_joins(members, 200);
}

Test(rendezvous, every_rank_but_0_is_the_child_of_one_tree)
{
	static int parents[WORLD_SIZE_MAX];
	int children = 0, wrong = 0, of_rank_0 = 0;

	for (int rank = 0; rank < WORLD_SIZE_MAX; rank++)
		for (int child = rank;
		     (child = table_tree_next_child(rank, child, WORLD_SIZE_MAX)) >= 0;) {
			children++;
			of_rank_0 += rank == 0;
			wrong += table_tree_parent(child) != rank || parents[child]++;
		}
	cr_assert(children == WORLD_SIZE_MAX - 1 && !wrong);
	cr_assert_eq(of_rank_0, 4 * 15);
}

/* Rank 16 is the parent of the three after it. */
static struct store_server *start_a_world_with_a_parent(void)
{
	for (int rank = 0; rank < 19; rank++)
		ARRIVE(&members[rank], rank, 20);
	await_claims(19);
	RUN_UNTIL(members[16].rendezvous->exchange.children.serving);
	return &members[16].rendezvous->exchange.children;
}

Test(rendezvous, ranks_whose_parent_refuses_them_read_from_rank_0)
{
	acceptor_close(&start_a_world_with_a_parent()->acceptor);
	ARRIVE(&members[19], 19, 20);
	assert_joins(members, 20);
}

Test(rendezvous, so_do_ranks_whose_parent_is_silent)
{
	watch_stop(&test_loop, &start_a_world_with_a_parent()->acceptor.sockets[0].watch);
	ARRIVE(&members[19], 19, 20);
	assert_joins(members, 20);
}

Test(rendezvous, rank_0_may_start_last)
{
	ARRIVE(&members[2], 2, 3);
	ARRIVE(&members[1], 1, 3, .timeout_ms = TUTTI_FOREVER);
	turn_for(50);
	ARRIVE(&members[0], 0, 3);
	assert_joins(members, 3);
}

Test(rendezvous, localhost_means_loopback_only)
{
	union address other = address_of("127.0.0.2", test_port);

	ARRIVE(&members[0], 0, 2, .master_addr = "LocalHost");

	int fd = socket_listen(&other);
	cr_assert_geq(fd, 0, "the store holds the port on other addresses too");
	close(fd);
	ARRIVE(&members[1], 1, 2, .master_addr = "localhost");
	assert_joins(members, 2);
	cr_assert_str_eq(address_text(&members[1].local).text, "127.0.0.1:0");
}

Test(rendezvous, a_rank_0_that_was_told_localhost_says_so_at_its_timeout)
{
	ARRIVE(&members[0], 0, 2, .master_addr = "localhost", .timeout_ms = 200);
	assert_fails(members, 1, TUTTI_TIMEOUT,
		     "only on loopback, because MASTER_ADDR is 'localhost'");
}

static int keep_text(void *data, size_t bytes, void *text)
{
	memcpy(text, data, bytes);
	return 0;
}

Test(rendezvous, localhost_means_loopback_only_with_the_programs_own_broadcast_too)
{
	char id[UNIQUE_ID_SIZE];
	union address listener;

	ARRIVE(&members[0], 0, 2, .master_addr = "localhost.localdomain", .broadcast = keep_text,
	       .broadcast_arg = id);
	cr_assert_eq(getsockname(members[0].rendezvous->server.store.acceptor.sockets[0].watch.fd,
				 &listener.any, &(socklen_t){sizeof(listener)}),
		     0);
	cr_assert(address_is_loopback(&listener));
	cr_assert_str_eq(strrchr(id, ','), ",127.0.0.1");
	member_leave(&members[0]);
}

Test(rendezvous, works_over_ipv6)
{
	union address address = address_of("::1", 0);
	int fd = socket_listen(&address);

	if (fd < 0)
		cr_skip_test("this host has no IPv6 loopback");
	close(fd);
	ARRIVE(&members[0], 0, 2, .master_addr = "[::1]");
	ARRIVE(&members[1], 1, 2, .master_addr = "::1");
	assert_joins(members, 2);
	cr_assert_str_eq(address_text(&members[1].local).text, "[::1]:0");
}

Test(rendezvous, each_rank_may_come_straight_back_for_another_round)
{
	int rounds[3] = {0}, left = 3 * 200;

	for (int rank = 0; rank < 3; rank++)
		ARRIVE(&members[rank], rank, 3);
	for (; left; run_test_loop())
		for (int rank = 0; rank < 3; rank++) {
			if (!members[rank].done || rounds[rank] == 200)
				continue;
			assert_joins(&members[rank], 1);
			left--;
			if (++rounds[rank] < 200)
				ARRIVE(&members[rank], rank, 3);
		}
}

Test(rendezvous, two_processes_with_one_rank_fail_everyone)
{
	ARRIVE(&members[0], 0, 3);
	ARRIVE(&members[1], 1, 3);
	ARRIVE(&members[2], 1, 3);
	assert_fails(members, 3, TUTTI_INVALID, "two processes claim rank 1");
}

Test(rendezvous, two_rank_0s_fail_everyone)
{
	ARRIVE(&members[0], 1, 3);
	ARRIVE(&members[1], 0, 3);
	ARRIVE(&members[2], 0, 3);
	assert_fails(members, 3, TUTTI_INVALID, "two processes claim rank 0");
}

Test(rendezvous, disagreement_on_the_size_spells_out_both)
{
	ARRIVE(&members[0], 0, 2);
	await_claims(1);
	ARRIVE(&members[1], 1, 3);
	assert_fails(members, 2, TUTTI_INVALID,
		     "WORLD_SIZE is 2 on rank 0 (node, pid 100) and 3 on rank 1 (node, pid 101)");
}

Test(rendezvous, a_rank_that_comes_just_after_a_failure_is_told_of_it)
{
	ARRIVE(&members[0], 0, 3);
	ARRIVE(&members[1], 1, 4);
	RUN_UNTIL(members[1].done);
	ARRIVE(&members[2], 2, 3);
	assert_fails(members, 3, TUTTI_INVALID, "disagree on the world size");
}

Test(rendezvous, a_failed_round_does_not_spoil_the_next)
{
	ARRIVE(&members[0], 0, 2);
	ARRIVE(&members[1], 1, 3);
	assert_fails(&members[1], 1, TUTTI_INVALID, "disagree");
	ARRIVE(&members[1], 1, 2);
	assert_fails(&members[0], 1, TUTTI_INVALID, "disagree");
	ARRIVE(&members[0], 0, 2);
	assert_joins(members, 2);
}

Test(rendezvous, a_timeout_lists_the_ranks_that_never_arrived)
{
	ARRIVE(&members[0], 0, 6);
	ARRIVE(&members[1], 2, 6);
	await_claims(2);
	ARRIVE(&members[2], 4, 6, .timeout_ms = 1000);
	assert_fails(members, 3, TUTTI_TIMEOUT,
		     "init timed out after 1000 ms: rank 1, rank 3 and rank 5 never arrived");
}

Test(rendezvous, a_timeout_in_a_large_world_counts_the_rest)
{
	ARRIVE(&members[0], 0, WORLD_SIZE_MAX, .timeout_ms = 1000);
	assert_fails(members, 1, TUTTI_TIMEOUT, "rank 31, rank 32 and 65503 more never arrived");
}

Test(rendezvous, a_timeout_without_rank_0_says_so)
{
	ARRIVE(&members[0], 1, 2, .timeout_ms = 100);
	assert_fails(members, 1, TUTTI_TIMEOUT,
		     "rank 0 never arrived: cannot connect to 127.0.0.1:");
}

Test(rendezvous, a_rank_that_dies_is_named)
{
	for (int rank = 0; rank < 3; rank++)
		ARRIVE(&members[rank], rank, 4);
	await_claims(3);
	member_leave(&members[2]);
	assert_fails(members, 2, TUTTI_PEER_LOST, "rank 2 (node, pid 102) was lost");
}

Test(rendezvous, a_rank_0_that_dies_is_named)
{
	for (int rank = 0; rank < 3; rank++)
		ARRIVE(&members[rank], rank, 4);
	await_claims(3);
	member_leave(&members[0]);
	assert_fails(members + 1, 2, TUTTI_PEER_LOST, "rank 0 (at 127.0.0.1 port");
}

Test(rendezvous, a_rank_that_cannot_make_its_endpoint_tells_the_others)
{
	ARRIVE(&members[0], 0, 2);
	ARRIVE(&members[1], 1, 2);
	members[1].fails_to_make_endpoint = true;
	assert_fails(members, 2, TUTTI_SYSTEM, "rank 1 cannot join: no endpoint today");
}

Test(rendezvous, may_be_freed_at_any_point)
{
	bool finished = false;

	for (int turns = 0; !finished; turns++) {
		ARRIVE(&members[0], 0, 2);
		ARRIVE(&members[1], 1, 2);
		for (int turn = 0; turn < turns; turn++)
			run_test_loop();
		finished = members[0].endpoints && members[1].endpoints;
		member_leave(&members[0]);
		member_leave(&members[1]);
		cr_assert_null(test_loop.timers.first);
		cr_assert(list_empty(&test_loop.tasks));
	}
}

Test(rendezvous, a_port_held_by_a_silent_program_is_named)
{
	int listener = plain_listen(test_port);

	ARRIVE(&members[0], 0, 2);
	ARRIVE(&members[1], 1, 2, .timeout_ms = 1000);
	assert_fails(&members[0], 1, TUTTI_SYSTEM, "already in use by another program");
	assert_fails(&members[1], 1, TUTTI_TIMEOUT, "in use by another program");
	close(listener);
}

Test(rendezvous, no_rank_waits_out_its_timeout_on_a_silent_program)
{
	ONLY_IN_FULL_RUN("it takes ten seconds");

	int listener = plain_listen(test_port);
	ARRIVE(&members[0], 1, 2);
	assert_fails(members, 1, TUTTI_SYSTEM, "in use by a program that does not answer");
	close(listener);
}

Test(rendezvous, a_port_that_comes_free_in_a_moment_is_taken)
{
	int listener = plain_listen(test_port);

	ARRIVE(&members[0], 0, 2);
	ARRIVE(&members[1], 1, 2);
	close(plain_accept(listener));
	close(listener);
	assert_joins(members, 2);
}

static void expect_answer_to_fail(const void *answer, size_t size, const char *part)
{
	int listener = plain_listen(test_port);

	for (int rank = 0; rank < 2; rank++) {
		ARRIVE(&members[0], rank, 2);

		int fd = plain_accept(listener);
		plain_send(fd, answer, size);
		assert_fails(members, 1, TUTTI_SYSTEM, part);
		close(fd);
	}
	close(listener);
}

Test(rendezvous, a_port_held_by_another_protocol_is_named)
{
	expect_answer_to_fail("220\r\n", 5, "in use by a program that is not Tutti");
}

Test(rendezvous, a_wrong_token_fails_only_its_own_process)
{
	ARRIVE(&members[0], 0, 2, .token = "right");
	ARRIVE(&members[1], 1, 2, .token = "wrong");
	ARRIVE(&members[2], 1, 2);
	ARRIVE(&members[3], 0, 2, .token = "wrong");
	assert_fails(&members[1], 2, TUTTI_INVALID, "same TUTTI_TOKEN");
	assert_fails(&members[3], 1, TUTTI_SYSTEM, "in use by a rank 0 that has another token");
	ARRIVE(&members[1], 1, 2, .token = "right");
	assert_joins(members, 2);
}

Test(rendezvous, other_programs_do_not_disturb_the_job)
{
	static const char garbage[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
	int outsiders[100];

	ARRIVE(&members[0], 0, 2);
	for (size_t i = 0; i < LENGTH(outsiders); i++) {
		outsiders[i] = plain_connect(test_port);
		if (i % 10 == 0)
			plain_send(outsiders[i], garbage, sizeof(garbage));
	}
	ARRIVE(&members[1], 1, 2);
	assert_joins(members, 2);
	for (size_t i = 0; i < LENGTH(outsiders); i++) {
		RUN_UNTIL(plain_is_closed(outsiders[i]));
		close(outsiders[i]);
	}
}
