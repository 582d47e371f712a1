/* Processes join a running job. The harness starts every process at once, so a rank of a test that
 * stands for a restarted process waits at a gate, and then calls init with another rank's settings.
 */
#include "tests/net/cluster.h"

#include "coll/group/world.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(elastic, .timeout = 1800);

static char url[128]; /* or "" for MASTER_ADDR and MASTER_PORT */

static tutti_config config_of(int rank, int size)
{
	return *TUTTI_CONFIG(.rank = rank, .world_size = size, .url = url,
			     .elastic = TUTTI_ELASTIC_ON);
}

static tutti_group *join(int rank, int size, bool is_late)
{
	tutti_config config = config_of(rank, size);
	tutti_group *world;

	unsetenv("RANK");
	unsetenv("WORLD_SIZE");
	CHECK_OK(tutti_init(&config, &world));
	CHECK_EQ(tutti_joined_late(world), is_late);
	return world;
}

static void check_sum(tutti_group *group)
{
	int64_t size = tutti_size(group), sum = tutti_rank(group);

	CHECK_AWAIT(tutti_allreduce(group, &sum, &sum, 1, TUTTI_I64, TUTTI_SUM, NULL));
	CHECK_EQ(sum, size * (size - 1) / 2);
}

/* Recovers whenever the group changes, until it has this size. */
static tutti_group *recover_to(tutti_group *group, int size)
{
	do {
		tutti_group *next;

		CHECK_AWAIT(tutti_group_changed(group));
		CHECK_AWAIT(tutti_group_recover(group, &next, NULL));
		tutti_group_release(group);
		group = next;
	} while (tutti_size(group) != size);
	return group;
}

/* Process i lives until round i, and process 3 + i takes its RANK. So rank 0 goes first, and the
 * last two rounds find none of the processes that started the job. */
static void replace_everybody(void)
{
	int self = this_rank(), rounds = job_size() - 3;

	if (self >= 3)
		wait_until_gone(self - 3);

	tutti_group *world = join(self % 3, 3, self >= 3), *group = world;
	for (int round = self < 3 ? 0 : self - 2;; round++) {
		CHECK_EQ(tutti_rank(group), self - round);
		check_sum(group);
		gate_open(round);
		gate_wait_driving(world, round, 3);
		if (round == rounds)
			break;
		if (round == self)
			kill_rank(self);
		group = recover_to(group, 3);
	}
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, every_process_can_be_replaced)
{
	RUN(8, .raw = replace_everybody, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
}

Test(elastic, a_job_that_meets_at_a_tcp_url_takes_its_processes_back)
{
	(void)snprintf(url, sizeof(url), "tcp://localhost:%d", free_port());
	RUN(8, .raw = replace_everybody);
}

Test(elastic, a_job_that_meets_in_a_file_takes_its_processes_back)
{
	char folder[] = "/tmp/tutti-elastic-XXXXXX";

	cr_assert(mkdtemp(folder));
	(void)snprintf(url, sizeof(url), "file://%s/store", folder);
	RUN(8, .raw = replace_everybody);
	unlink(url + strlen("file://"));
	cr_assert_eq(rmdir(folder), 0);
}

/* Rank 1 dies while rank 0 still waits to be found by a running job. On a slow machine it dies
 * later, in the round or after it. Rank 0 then calls init again as a supervisor would, or recovers.
 */
static void die_before_rank_0_takes_part(void)
{
	tutti_config config = config_of(MIN(this_rank(), 1), 2);
	tutti_group *world;

	if (this_rank() == 1) {
		gate_wait(0, 1);
		(void)tutti_wait(tutti_init_start(&config, &world), 50);
		kill_rank(1);
	}
	if (this_rank() == 2)
		wait_until_gone(1);
	gate_open(0);
	while (tutti_init(&config, &world) != TUTTI_OK)
		CHECK(!strstr(tutti_last_error(), "timed out"));
	if (this_rank() == 0 && tutti_await(tutti_barrier(world, NULL)) != TUTTI_OK)
		check_sum(recover_to(world, 2));
	else if (this_rank() && !tutti_joined_late(world))
		CHECK_AWAIT(tutti_barrier(world, NULL));
	else if (this_rank())
		check_sum(world);
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, a_death_before_rank_0_takes_part_does_not_block_the_start)
{
	RUN(3, .raw = die_before_rank_0_takes_part);
}

/* Rank 0 is alone on its host, so its successor finds the port free, and must be found by the job.
 * That host is then given up, and the next process has another member's address. */
static void outlive_the_meeting_host(void)
{
	int self = this_rank();

	if (self >= 3)
		wait_until_gone(self == 3 ? 0 : 3);
	if (self == 4)
		setenv("MASTER_ADDR", "10.1.0.3", 1);

	tutti_group *world = join(self < 3 ? self : 0, 3, self >= 3), *group = world;
	for (int round = self < 3 ? 0 : self - 2;; round++) {
		check_sum(group);
		gate_open(round);
		gate_wait_driving(world, round, 3);
		if (round == 2)
			break;
		if (self == 0 || self == 3)
			kill_rank(self);
		group = recover_to(group, 3);
	}
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, a_restarted_rank_0_is_found_on_a_host_without_members)
{
	cluster_new(4, 1);
	RUN_ON("abcad", .raw = outlive_the_meeting_host);
}

/* All start together: a world of two, a second rank 0 and rank 1, a rank beyond the world, one with
 * no rank, and one with no size either. */
static void come_in_all_guises(void)
{
	static const int ranks[] = {0, 1, 0, 1, 2, TUTTI_NO_RANK, TUTTI_NO_RANK};
	tutti_config config = config_of(ranks[this_rank()], this_rank() < 6 ? 2 : 0);
	tutti_group *world;

	unsetenv("RANK");
	unsetenv("WORLD_SIZE");
	CHECK_OK(tutti_init(&config, &world));
	CHECK(this_rank() < 4 || tutti_joined_late(world));

	int32_t founders = !tutti_joined_late(world);
	tutti_group *group =
		tutti_size(world) == job_size() ? world : recover_to(world, job_size());
	CHECK_AWAIT(tutti_allreduce(group, &founders, &founders, 1, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_EQ(founders, 2);
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, a_taken_rank_or_none_makes_a_newcomer)
{
	RUN(7, .raw = come_in_all_guises, .modes = BOTH_TRANSPORTS);
}

enum {
	CROWD = 20
};

static void be_a_crowd(void)
{
	tutti_config config = config_of(TUTTI_NO_RANK, 0);
	tutti_group *worlds[CROWD];
	tutti_future *inits[CROWD], *grows[CROWD];
	tutti_group *groups[CROWD];

	unsetenv("RANK");
	unsetenv("WORLD_SIZE");
	for (int i = 0; i < CROWD; i++) {
		inits[i] = tutti_init_start(&config, &worlds[i]);
		groups[i] = worlds[i];
		grows[i] = NULL;
	}
	for (int full = 0; full < CROWD; CHECK_AWAIT(tutti_timer(worlds[0], 1))) {
		full = 0;
		for (int i = 0; i < CROWD; i++) {
			tutti_future *last = grows[i] ? grows[i] : inits[i];

			if (tutti_test(last) == TUTTI_PENDING)
				continue;
			CHECK_OK(tutti_test(last));
			full += tutti_size(groups[i]) == CROWD + 1;
			if (tutti_size(groups[i]) < CROWD + 1) {
				tutti_release(grows[i]);
				grows[i] = tutti_group_grow(groups[i], &groups[i], NULL);
			}
		}
	}
	meet();
	for (int i = 0; i < CROWD; i++) {
		tutti_release(inits[i]);
		tutti_release(grows[i]);
		CHECK_OK(tutti_finalize(worlds[i]));
	}
}

static void grow_from_one(void)
{
	if (this_rank()) {
		be_a_crowd();
		return;
	}

	tutti_group *world = join(0, 1, false), *group = world;
	while (tutti_size(group) <= CROWD) {
		int before = tutti_size(group);

		CHECK_AWAIT(tutti_group_changed(group));
		CHECK_AWAIT(tutti_group_grow(group, &group, NULL));
		CHECK(tutti_rank(group) == 0 && tutti_size(group) <= 2 * before);
	}
	meet_driving(world);
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, a_world_of_one_grows_by_a_crowd)
{
	RUN(2, .raw = grow_from_one);
}

static void check_refused(const tutti_config *config, tutti_status status, const char *words)
{
	tutti_group *world;

	CHECK_STATUS(tutti_init(config, &world), status);
	CHECK_CONTAINS(tutti_last_error(), words);
}

static void knock_in_vain(void)
{
	tutti_config config = config_of(0, 1);
	tutti_group *world;

	config.token = "the job's own token";
	config.log = TUTTI_LOG_OFF;
	config.host_timeout_ms = 2000;
	CHECK_OK(tutti_init(&config, &world));

	tutti_future *changed = tutti_group_changed(world);
	tutti_config other = config;
	other.rank = 1, other.world_size = 2;
	other.token = "another token";
	check_refused(&other, TUTTI_INVALID, "has another token");
	other.token = config.token;
	other.job = "another job";
	check_refused(&other, TUTTI_INVALID, "belongs to another job");
	other.job = NULL;
	other.master_addr = "localhost";
	check_refused(&other, TUTTI_INVALID, "a running job that has all its ranks");
	other = config;
	other.world_size = 2;
	other.elastic = TUTTI_ELASTIC_OFF;
	check_refused(&other, TUTTI_INVALID, "an elastic job is already running");
	CHECK_STATUS(tutti_test(changed), TUTTI_PENDING);

	config.timeout_ms = 2000;
	check_refused(&config, TUTTI_TIMEOUT,
		      "the job is running, but has not admitted this process");
	CHECK_AWAIT(changed);
	CHECK_OK(tutti_finalize(world));
	config.rank = 5, config.timeout_ms = 50;
	check_refused(&config, TUTTI_TIMEOUT, "has found no running job to join");
}

Test(elastic, a_process_that_cannot_join_is_told_why)
{
	RUN(1, .raw = knock_in_vain);
}

static int no_broadcast(void *data, size_t bytes, void *arg)
{
	(void)data, (void)bytes, (void)arg;
	return 1;
}

static void disagree(void)
{
	tutti_group *world;

	setenv("TUTTI_ELASTIC", this_rank() ? " Yes " : "0", 1);
	check_refused(NULL, TUTTI_INVALID, "TUTTI_ELASTIC is on for rank 1 (");
	setenv("TUTTI_ELASTIC", "on", 1);
	check_refused(TUTTI_CONFIG(.broadcast = no_broadcast), TUTTI_INVALID,
		      "needs a meeting address");
	unsetenv("MASTER_ADDR");
	check_refused(NULL, TUTTI_INVALID, "needs a meeting address");
	unsetenv("RANK");
	unsetenv("WORLD_SIZE");
	CHECK_OK(tutti_init(NULL, &world));
	CHECK_EQ(tutti_size(world), 1);
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, the_setting_is_checked)
{
	RUN(2, .raw = disagree);
}

static void ignore_finding(const tutti_finding *finding, void *arg)
{
	(void)finding;
	(void)arg;
}

/* The last two processes examine the host with the settings of ranks 0 and 1. */
static void examine_beside_a_job(void)
{
	tutti_group *world;

	if (this_rank() >= 2) {
		tutti_config config = config_of(this_rank() - 2, 2);

		gate_wait(0, this_rank());
		CHECK(tutti_examine(&config, ignore_finding, NULL, &world) != TUTTI_OK && !world);
		CHECK_CONTAINS(tutti_last_error(), "MASTER_PORT");
		gate_open(0);
		return;
	}
	world = join(this_rank(), 2, false);

	tutti_future *changed = tutti_group_changed(world);
	gate_open(0);
	gate_wait_driving(world, 0, 4);
	CHECK_STATUS(tutti_test(changed), TUTTI_PENDING);
	tutti_abort(changed);
	tutti_release(changed);
	check_sum(world);
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, the_doctor_does_not_become_a_member)
{
	RUN(4, .raw = examine_beside_a_job);
}

static int count_descriptors(bool only_tcp_listeners)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	CHECK(folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10), listens = 0, family = AF_UNIX;

		getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof(int)});
		getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(int)});
		count += !only_tcp_listeners || (listens && family != AF_UNIX);
	}
	closedir(folder);
	return count;
}

static void count_ports(tutti_group *world)
{
	tutti_group *next;

	CHECK_AWAIT(tutti_group_recover(world, &next, NULL));
	if (in_mode(MODE_TCP) && getenv("TUTTI_TEST_OFI")) /* whose provider may listen too */
		CHECK(count_descriptors(true) <= 2);
	else
		CHECK_EQ(count_descriptors(true), in_mode(MODE_TCP));
	CHECK(!world->runtime->elastic); /* or its progress thread would wake more often */
}

Test(elastic, a_job_that_is_not_elastic_listens_only_for_links)
{
	RUN(3, count_ports, .modes = BOTH_TRANSPORTS);
}

struct usage {
	size_t heap, address_space;
	int descriptors;
};

/* Keeps the least of several samples, since a link may be in the middle of closing. The pool's free
 * blocks have a limit of their own, and do not count. */
static void sample_usage(tutti_group *group, struct usage *least)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128] = "";

	CHECK(file && fgets(line, sizeof(line), file) && fclose(file) == 0);
	runtime_lock(group->runtime);

	struct mallinfo2 heap = mallinfo2();
	size_t used = heap.uordblks + heap.hblkhd;
	least->heap = MIN(least->heap, used - MIN(used, group->runtime->pool.kept));
	runtime_unlock(group->runtime);

	size_t address_space = strtoul(line, NULL, 10) * 4096;
	int descriptors = count_descriptors(false);
	least->address_space = MIN(least->address_space, address_space);
	least->descriptors = MIN(least->descriptors, descriptors);
}

/* Each replacement makes two groups. A rank remembers the last 512, so its memory is level after
 * the first 256. Every other newcomer is evicted, and the rest finalize. */
static void come_and_go(void)
{
	int warm_up = 300, total = warm_up + (full_run() ? 10000 : 300 / THINNING);
	struct usage before = {SIZE_MAX, SIZE_MAX, INT32_MAX}, after = before;

	for (int i = 0; this_rank() == 2 && i < total; i++) {
		gate_wait(0, 2 * (i + 1));

		tutti_group *world = join(TUTTI_NO_RANK, 0, true);
		CHECK_AWAIT(tutti_send(world, &i, 1, TUTTI_I32, 0, 0, NULL));
		CHECK_AWAIT(tutti_send(world, &i, 1, TUTTI_I32, 0, 1, NULL));
		if (i % 2)
			CHECK_AWAIT(tutti_group_changed(world));
		tutti_finalize(world);
	}
	if (this_rank() == 2)
		return;

	tutti_group *world = join(this_rank(), 2, false), *group = world;
	for (int i = 0, got = -1; i < total; i++) {
		if ((i >= warm_up - 20 && i < warm_up) || i >= total - 20)
			sample_usage(group, i < warm_up ? &before : &after);
		gate_open(0);
		group = recover_to(group, 3);
		CHECK(tutti_metrics_text(group, NULL, 0) < 32768);
		if (this_rank() == 0) { /* the message with tag 0 is never received */
			tutti_status status =
				tutti_await(tutti_recv(group, &got, 1, TUTTI_I32, 2, 1, NULL));

			CHECK(status == TUTTI_OK ? got == i
						 : i % 2 == 0 && status == TUTTI_ABORTED);
		}
		if (this_rank() == 0 && i % 2)
			CHECK_OK(tutti_group_evict(group, 2, "it is its turn"));
		group = recover_to(group, 2);
	}
	if (full_run())
		printf("rank %d has %zu bytes on its heap before, and %zu after\n", this_rank(),
		       before.heap, after.heap);
	(void)fflush(stdout);
	CHECK_THAT(after.heap <= before.heap + 65536, "the heap has grown from %zu to %zu bytes",
		   before.heap, after.heap);
#ifndef __SANITIZE_ADDRESS__ /* whose quarantine grows */
	CHECK(after.address_space <= before.address_space + (16 << 20));
#endif
	CHECK(after.descriptors <= before.descriptors + 2);
	CHECK_OK(tutti_finalize(world));
}

Test(elastic, memory_and_descriptors_stay_level)
{
	if (getenv("TUTTI_TEST_OFI"))
		cr_skip_test("a closed ofi link keeps its ring's addresses: see docs/rdma.md");
	RUN(3, .raw = come_and_go, .modes = BOTH_TRANSPORTS, .seconds = 900);
}
