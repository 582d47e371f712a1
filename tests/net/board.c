/* Meetings by way of a board, here one in the test's memory that keeps old notices. */
#include "net/bootstrap/board.h"
#include "tests/net/stage.h"

#include <stdio.h>
#include <unistd.h>

TestSuite(board, .init = stage_open, .fini = stage_close, .timeout = 60);

static struct guest guests[2];
static char pinned[NOTICE_SIZE];
static int readings;

static void read_pinned(struct timer *timer)
{
	struct board *board = OWNER(timer, struct board, pause);

	readings++;
	board_set_text(board, pinned, strlen(pinned));
	board_report(board);
	board_read_later(board, read_pinned);
}

static void open_memory(struct board *board)
{
	if (board->pins)
		memcpy(pinned, board->text, sizeof(pinned));
	read_pinned(&board->pause);
}

static const struct board_class memory = {sizeof(struct board), CHANNEL_PUBLIC, true,
					  .open = open_memory};

static void arrive(int rank, int64_t timeout_ms, const char *token)
{
	guest_prepare(&guests[rank], *TUTTI_CONFIG(.rank = rank, .world_size = 2, .token = token,
						   .timeout_ms = timeout_ms));
	guests[rank].settings.one_host = true;
	guests[rank].settings.board = &memory;
	guest_start(&guests[rank]);
}

static void assert_meeting_despite_the_old_notice(void)
{
	readings = 0;
	arrive(1, 0, NULL);
	RUN_UNTIL(readings >= 10);
	arrive(0, 0, NULL);
	assert_joins(guests, 2);
}

static void pin_port(int port)
{
	(void)snprintf(pinned, sizeof(pinned), "tutti1,00,%d,127.0.0.1", port);
}

Test(board, an_old_notice_gives_way_wherever_it_leads)
{
	strcpy(pinned, "no notice at all");
	assert_meeting_despite_the_old_notice();
	assert_meeting_despite_the_old_notice(); /* to a port that is free again */

	int silent = plain_listen(stage_port);
	pin_port(stage_port);
	assert_meeting_despite_the_old_notice();
	close(silent);
}

Test(board, an_old_notice_does_not_lead_into_the_job_that_now_has_its_port)
{
	struct guest others[2];

	ARRIVE(&others[0], 0, 2);
	pin_port(stage_port);
	assert_meeting_despite_the_old_notice();
	ARRIVE(&others[1], 1, 2);
	assert_joins(others, 2);
}

Test(board, the_token_is_needed_as_well_as_the_notice)
{
	arrive(0, 0, "one");
	arrive(1, 0, "another");
	assert_fails(&guests[1], 1, TUTTI_INVALID, "has another token");
	arrive(1, 0, NULL);
	assert_fails(&guests[1], 1, TUTTI_INVALID, "-x TUTTI_TOKEN");
	arrive(1, 0, "one");
	assert_joins(guests, 2);
}

Test(board, rank_0_still_names_who_is_missing)
{
	arrive(0, 1000, NULL);
	assert_fails(guests, 1, TUTTI_TIMEOUT, "rank 1 never arrived");
}

static int fail_with(void *bytes, size_t size, void *code)
{
	memset(bytes, 'x', size);
	return *(const int *)code;
}

Test(board, a_broadcast_that_fails_or_brings_nonsense_fails_init)
{
	int code = 7;

	ARRIVE(&guests[0], 1, 2, .broadcast = fail_with, .broadcast_arg = &code);
	assert_fails(guests, 1, TUTTI_SYSTEM, "config->broadcast has returned 7");
	code = 0;
	ARRIVE(&guests[0], 1, 2, .broadcast = fail_with, .broadcast_arg = &code);
	assert_fails(guests, 1, TUTTI_PEER_LOST, "rank 0 has sent no address");
}

Test(board, only_a_whole_notice_is_read)
{
	static const char texts[][NOTICE_SIZE] = {
		"",          "tutti1",        "tutti1,00,1",        "tutti1,00,1,",
		"tutti1,,,", "tutti,0,1,::1", "tutti1,0,65536,::1", "tutti1,0,1,::1,node7",
	};
	static const char good[NOTICE_SIZE] = "tutti1,0,65535,10.0.0.1,::1";
	struct notice notice;

	for (size_t i = 0; i < LENGTH(texts); i++)
		cr_assert_not(notice_read(&notice, texts[i]), "%s", texts[i]);
	cr_assert(notice_read(&notice, good) && notice.addresses.count == 2);
	cr_assert_str_eq(address_text(&notice.addresses.at[1]).text, "[::1]:65535");
}

Test(board, of_three_processes_for_two_ranks_one_is_left_out)
{
	struct guest three[3];
	unsigned ranks = 0;

	for (int i = 0; i < 3; i++)
		ARRIVE(&three[i], TUTTI_NO_RANK, 2, .url = "env://", .timeout_ms = 5000);
	RUN_UNTIL(three[0].done && three[1].done && three[2].done);
	for (int i = 0; i < 3; i++) {
		ranks += three[i].endpoints ? 1U << three[i].client.rank : 4;
		guest_leave(&three[i]);
	}
	cr_assert_eq(ranks, 1 + 2 + 4);
}

Test(board, ranks_of_another_job_are_kept_out)
{
	ARRIVE(&guests[0], 0, 2, .job = "one");
	ARRIVE(&guests[1], 1, 2, .job = "another");
	assert_fails(&guests[1], 1, TUTTI_INVALID, "belongs to another job");
	ARRIVE(&guests[1], 1, 2, .job = "one");
	assert_joins(guests, 2);
}
