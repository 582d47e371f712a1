/* The rendezvous through a KVS, here one in the test's memory that keeps stale ids. */
#include "net/bootstrap/kvs/kvs.h"
#include "tests/net/fixture.h"

#include <stdio.h>
#include <unistd.h>

TestSuite(kvs, .init = fixture_open, .fini = fixture_close, .timeout = 60);

static struct participant members[2];
static char published[UNIQUE_ID_SIZE];
static int readings;

static void read_published(struct timer *timer)
{
	struct kvs *kvs = OWNER(timer, struct kvs, pause);

	readings++;
	kvs_set_text(kvs, published, strlen(published));
	kvs_report(kvs);
	kvs_read_later(kvs, read_published);
}

static void open_memory(struct kvs *kvs)
{
	if (kvs->is_root)
		memcpy(published, kvs->text, sizeof(published));
	read_published(&kvs->pause);
}

static const struct kvs_class memory = {sizeof(struct kvs), ID_PUBLIC, true, .open = open_memory};

static void arrive(int rank, int64_t timeout_ms, const char *token)
{
	member_prepare(&members[rank], *TUTTI_CONFIG(.rank = rank, .world_size = 2, .token = token,
						     .timeout_ms = timeout_ms));
	members[rank].settings.one_host = true;
	members[rank].settings.kvs = &memory;
	member_start(&members[rank]);
}

static void assert_exchange_despite_the_old_id(void)
{
	readings = 0;
	arrive(1, 0, NULL);
	RUN_UNTIL(readings >= 10);
	arrive(0, 0, NULL);
	assert_joins(members, 2);
}

static void pin_port(int port)
{
	(void)snprintf(published, sizeof(published), "tutti1,00,%d,127.0.0.1", port);
}

Test(kvs, an_old_id_gives_way_wherever_it_leads)
{
	strcpy(published, "no unique id at all");
	assert_exchange_despite_the_old_id();
	assert_exchange_despite_the_old_id(); /* to a port that is free again */

	int silent = plain_listen(test_port);
	pin_port(test_port);
	assert_exchange_despite_the_old_id();
	close(silent);
}

Test(kvs, an_old_id_does_not_lead_into_the_job_that_now_has_its_port)
{
	struct participant others[2];

	ARRIVE(&others[0], 0, 2);
	pin_port(test_port);
	assert_exchange_despite_the_old_id();
	ARRIVE(&others[1], 1, 2);
	assert_joins(others, 2);
}

Test(kvs, the_token_is_needed_as_well_as_the_id)
{
	arrive(0, 0, "one");
	arrive(1, 0, "another");
	assert_fails(&members[1], 1, TUTTI_INVALID, "has another token");
	arrive(1, 0, NULL);
	assert_fails(&members[1], 1, TUTTI_INVALID, "-x TUTTI_TOKEN");
	arrive(1, 0, "one");
	assert_joins(members, 2);
}

Test(kvs, rank_0_still_names_who_is_missing)
{
	arrive(0, 1000, NULL);
	assert_fails(members, 1, TUTTI_TIMEOUT, "rank 1 never arrived");
}

static int fail_with(void *bytes, size_t size, void *code)
{
	memset(bytes, 'x', size);
	return *(const int *)code;
}

Test(kvs, a_broadcast_that_fails_or_brings_nonsense_fails_init)
{
	int code = 7;

	ARRIVE(&members[0], 1, 2, .broadcast = fail_with, .broadcast_arg = &code);
	assert_fails(members, 1, TUTTI_SYSTEM, "config->broadcast has returned 7");
	code = 0;
	ARRIVE(&members[0], 1, 2, .broadcast = fail_with, .broadcast_arg = &code);
	assert_fails(members, 1, TUTTI_PEER_LOST, "rank 0 has sent no address");
}

Test(kvs, only_a_whole_unique_id_is_read)
{
	static const char texts[][UNIQUE_ID_SIZE] = {
		"",          "tutti1",        "tutti1,00,1",        "tutti1,00,1,",
		"tutti1,,,", "tutti,0,1,::1", "tutti1,0,65536,::1", "tutti1,0,1,::1,node7",
	};
	static const char good[UNIQUE_ID_SIZE] = "tutti1,0,65535,10.0.0.1,::1";
	struct unique_id id;

	for (size_t i = 0; i < LENGTH(texts); i++)
		cr_assert_not(unique_id_read(&id, texts[i]), "%s", texts[i]);
	cr_assert(unique_id_read(&id, good) && id.addresses.count == 2);
	cr_assert_str_eq(address_text(&id.addresses.at[1]).text, "[::1]:65535");
}

Test(kvs, of_three_processes_for_two_ranks_one_is_left_out)
{
	struct participant three[3];
	unsigned ranks = 0;

	for (int i = 0; i < 3; i++)
		ARRIVE(&three[i], TUTTI_NO_RANK, 2, .url = "env://", .timeout_ms = 5000);
	RUN_UNTIL(three[0].done && three[1].done && three[2].done);
	for (int i = 0; i < 3; i++) {
		ranks += three[i].endpoints ? 1U << three[i].client.rank : 4;
		member_leave(&three[i]);
	}
	cr_assert_eq(ranks, 1 + 2 + 4);
}

Test(kvs, ranks_of_another_job_are_kept_out)
{
	ARRIVE(&members[0], 0, 2, .job = "one");
	ARRIVE(&members[1], 1, 2, .job = "another");
	assert_fails(&members[1], 1, TUTTI_INVALID, "belongs to another job");
	ARRIVE(&members[1], 1, 2, .job = "one");
	assert_joins(members, 2);
}
