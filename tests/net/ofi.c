/* The ofi transport, on libfabric's tcp provider in a namespace, or on the provider that
 * TUTTI_TEST_OFI names. */
#include "tests/net/cluster.h"
#include "tests/net/hosts.h"
#include "tests/net/launching.h"

#ifndef WITH_LIBFABRIC
Test(ofi, a_build_without_libfabric_says_so)
{
	tutti_group *world;

	cr_assert_eq(tutti_init(TUTTI_CONFIG(.transport = TUTTI_TRANSPORT_OFI), &world),
		     TUTTI_UNSUPPORTED);
	assert_has(tutti_last_error(), "built without libfabric's headers");
}
#else
#include "coll/group/world.h"
#include "net/transport/ofi/ofi.h"
#include "net/transport/tcp/tcp_link.h"
#include "tests/payload.h"

#include <rdma/fi_endpoint.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#define OVER_OFI .before = choose_ofi

enum {
	FRAME = OFI_FRAME_BYTES / sizeof(uint32_t) /* the count of a payload that is one write */
};

static const char *provider_under_test(void)
{
	const char *provider = getenv("TUTTI_TEST_OFI");

	return provider ? provider : "tcp";
}

static bool on_tcp_provider(void)
{
	return strcmp(provider_under_test(), "tcp") == 0;
}

/* rxm's default of 4,096 receive buffers would take most of these tests' time. */
static void choose_provider(void)
{
	setenv("FI_PROVIDER", provider_under_test(), 1);
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1);
	if (on_tcp_provider())
		host_new();
}

TestSuite(ofi, .init = choose_provider, .fini = shell_clean, .timeout = 1800);

static void need_tcp_provider(void)
{
	if (!on_tcp_provider())
		cr_skip_test("this test needs the sockets of the tcp provider");
}

static void choose_ofi(void)
{
	setenv("TUTTI_TRANSPORT", "ofi-only", 1);
}

/* Only for MODE_CALLER, in which no other thread uses the link. */
static struct ofi_link *ofi_to(tutti_group *world, int peer)
{
	return ofi_link_of(world->world->net.peers[peer]->link);
}

static bool uses(tutti_group *world, int peer, const char *transport)
{
	return strcmp(link_to(world, peer).transport, transport) == 0;
}

/* On a busy machine, init may stop waiting for the fabric. */
static void await_fabric(tutti_group *world)
{
	for (int peer = 0; peer < job_size(); peer++)
		while (uses(world, peer, "tcp"))
			CHECK_AWAIT(tutti_timer(world, 1));
	meet_driving(world);
}

static uint32_t *shared_payload(tutti_group *world, size_t count, int rank, size_t salt)
{
	uint32_t *data = tutti_alloc(world, count * sizeof(*data));

	CHECK(data);
	payload_fill(data, count, rank, salt);
	return data;
}

static void move_every_size(tutti_group *world)
{
	const size_t most = (OFI_MESSAGE_BYTES - sizeof(struct ofi_header)) / sizeof(uint32_t);
	const size_t counts[] = {0, 1, most, most + 1, MEDIUM, FRAME, FRAME + 1, LARGE};
	int right = (this_rank() + 1) % job_size(),
	    left = (this_rank() + job_size() - 1) % job_size();
	uint32_t *got = payload_new(LARGE, POISON, 0), *shared = shared_payload(world, LARGE, 0, 0);

	await_fabric(world);
	for (size_t i = 0; i < LENGTH(counts); i++) {
		CHECK_SUM(sum_start(world, counts[i], i, NULL));
		payload_fill(shared, counts[i], this_rank(), i);

		tutti_future *send =
			tutti_send(world, shared, counts[i], TUTTI_U32, right, 0, NULL);
		CHECK_AWAIT(tutti_recv(world, got, LARGE, TUTTI_U32, left, 0, NULL));
		CHECK_PAYLOAD(got, counts[i], left, i);
		CHECK_AWAIT(send);
	}
	CHECK(uses(world, right, "ofi") && !link_to(world, right).encrypted);
	if (in_mode(MODE_CALLER)) /* TCP has carried no data */
		CHECK(tcp_link_of(ofi_to(world, right)->link)->queue.end < 16 * KIB);
	meet_driving(world);
	free(got);
}

Test(ofi, every_size_crosses_the_fabric)
{
	RUN(3, move_every_size, .modes = MODE_CALLER | MODE_EPOLL, OVER_OFI);
	RUN(2, move_every_size, .modes = MODE_THREAD | MODE_URING, OVER_OFI);
}

static void overrun_the_window(tutti_group *world)
{
	static uint32_t numbers[3 * OFI_WINDOW_FRAMES];
	tutti_future *last = NULL;

	await_fabric(world);
	meet();
	for (uint32_t i = 0; i < LENGTH(numbers) && this_rank() == 0; i++) {
		numbers[i] = i;
		tutti_release(last);
		last = tutti_send(world, &numbers[i], 1, TUTTI_U32, 1, 0, NULL);
	}
	CHECK(!last || tutti_test(last) == TUTTI_PENDING);
	meet();
	for (uint32_t i = 0; i < LENGTH(numbers) && this_rank() == 1; i++) {
		CHECK_AWAIT(tutti_recv(world, numbers, 1, TUTTI_U32, 0, 0, NULL));
		CHECK_EQ(numbers[0], i);
	}
	tutti_release(last);
}

Test(ofi, small_messages_wait_for_a_full_window_and_keep_their_order)
{
	RUN(2, overrun_the_window, .modes = MODE_CALLER, OVER_OFI);
}

static void choose_ofi_between_hosts(void)
{
	setenv("TUTTI_TRANSPORT", "ofi", 1);
}

static void sum_across_hosts(tutti_group *world)
{
	await_fabric(world);
	CHECK_WORKS(world);
	for (int peer = 0; peer < job_size(); peer++)
		CHECK(peer == this_rank() ||
		      uses(world, peer, host_of(peer) == host_of(this_rank()) ? "shm" : "ofi"));
	meet_driving(world);
}

Test(ofi, ranks_of_one_host_still_share_memory)
{
	need_tcp_provider();
	cluster_new(2, 1);
	cluster_prepare = choose_ofi_between_hosts;
	RUN_ON("aab", sum_across_hosts);
}

/* The receiver stays outside Tutti until the sender has looked. */
static void send_in_place(tutti_group *world)
{
	uint32_t *data = shared_payload(world, FRAME, this_rank(), 0);

	await_fabric(world);
	meet();
	if (this_rank() == 0) {
		const struct ofi_link *link = ofi_to(world, 1);
		uint64_t posted = link->posted;
		tutti_future *send = tutti_send(world, data, FRAME, TUTTI_U32, 1, 0, NULL);

		while (link->posted == posted)
			tutti_wait(send, 0);
		CHECK(!memmem(link->out.base, link->out.bytes, data + FRAME / 2, 64));
		CHECK_AWAIT(
			send); /* which the link ends with a copy, as no acknowledgement comes */
		CHECK(memmem(link->out.base, link->out.bytes, data + FRAME / 2, 64));
		payload_fill(data, FRAME, POISON, 0);
		gate_open(0);
	} else {
		gate_wait(0, 1);
		CHECK_AWAIT(tutti_recv(world, data, FRAME, TUTTI_U32, 0, 0, NULL));
		CHECK_PAYLOAD(data, FRAME, 0, 0);
	}
}

Test(ofi, tutti_alloc_memory_is_written_without_a_copy_unless_the_receiver_is_away)
{
	RUN(2, send_in_place, .modes = MODE_CALLER, OVER_OFI);
}

/* All frames of the messages are posted, so the receives succeed although the sends are aborted. */
static void abort_in_mid_write(tutti_group *world)
{
	uint32_t *data[4];
	tutti_future *futures[LENGTH(data)];

	await_fabric(world);
	for (size_t i = 0; i < LENGTH(data); i++) {
		data[i] = shared_payload(world, FRAME, this_rank(), i);
		if (this_rank() == 1)
			futures[i] = tutti_recv(world, data[i], FRAME, TUTTI_U32, 0, (int)i, NULL);
	}
	meet();
	if (this_rank() == 0) {
		const struct ofi_link *link = ofi_to(world, 1);
		uint64_t end = link->posted + LENGTH(data);

		for (size_t i = 0; i < LENGTH(data); i++)
			futures[i] = tutti_send(world, data[i], FRAME, TUTTI_U32, 1, (int)i, NULL);
		while (link->posted < end)
			tutti_wait(futures[LENGTH(data) - 1], 0);
		for (size_t i = 0; i < LENGTH(data); i++) {
			tutti_abort(futures[i]);
			tutti_status status = tutti_await(futures[i]);
			CHECK(status == TUTTI_ABORTED ||
			      (status == TUTTI_OK && !on_tcp_provider()));
			payload_fill(data[i], FRAME, POISON, 0);
			if (i % 2)
				tutti_free(world, data[i]);
		}
	}
	meet();
	for (size_t i = 0; i < LENGTH(data) && this_rank() == 1; i++) {
		CHECK_AWAIT(futures[i]);
		CHECK_PAYLOAD(data[i], FRAME, 0, i);
	}
	CHECK_WORKS(world);
	CHECK(uses(world, !this_rank(), "ofi"));
	CHECK_EQ(world->world->net.heap.count, LENGTH(data) / (this_rank() ? 1 : 2));
	meet_driving(world);
}

/* The small socket buffers of the test's namespace leave the writes unfinished. */
Test(ofi, an_abort_gives_buffers_back_in_mid_write_and_the_fabric_goes_on)
{
	if (on_tcp_provider())
		assert_status(shell_run("echo 4096 16384 65536 >/proc/sys/net/ipv4/tcp_wmem", NULL),
			      0);
	RUN(2, abort_in_mid_write, .modes = MODE_CALLER, OVER_OFI);
}

static void kill_rank_2(void)
{
	kill_rank(2);
}

static void outlive_a_peer(tutti_group *world)
{
	const struct ofi *ofi = world->world->net.selected;
	tutti_group *rest;
	int32_t x = 1;

	await_fabric(world);
	capture_stderr();
	CHECK_EQ(sum_until_harmed(world, this_rank() == 0 ? kill_rank_2 : NULL), TUTTI_PEER_LOST);
	CHECK_CONTAINS(tutti_last_error(), "rank 2");
	CHECK_CONTAINS(tutti_last_error(), "or was killed");
	CHECK_AWAIT(tutti_group_shrink(world, &rest, NULL));
	CHECK_AWAIT(tutti_allreduce(rest, &x, &x, 1, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK(x == 2 && uses(world, !this_rank(), "ofi"));
	CHECK_CONTAINS("", captured_stderr()); /* a death is no failure of the fabric */
	while (ofi->links.count > 1)
		CHECK_AWAIT(tutti_timer(world, 1));
	gate_open(0);
	gate_wait_driving(world, 0, 2);
}

Test(ofi, a_killed_peer_is_named_and_the_others_go_on)
{
	RUN(3, outlive_a_peer, .modes = MODE_CALLER, OVER_OFI);
}

static void check_fabric_of(tutti_group *group)
{
	uint32_t *data = shared_payload(group, MEDIUM, 0, 0);

	for (int peer = 0; peer < tutti_size(group); peer++)
		while (peer != tutti_rank(group) && !uses(group, peer, "ofi"))
			CHECK_AWAIT(tutti_timer(group, 1));
	for (int root = 0; root < tutti_size(group); root++) {
		payload_fill(data, MEDIUM, tutti_rank(group), 0);
		CHECK_AWAIT(tutti_broadcast(group, data, MEDIUM, TUTTI_U32, root, NULL));
		CHECK_PAYLOAD(data, MEDIUM, root, 0);
	}
	tutti_free(group, data);
}

/* Processes 0 and 1 start the job. Process 2 makes it grow, and process 3 replaces process 0. */
static void grow_and_replace(void)
{
	tutti_group *world, *group, *next;

	gate_wait(0, this_rank() == 2);
	if (this_rank() == 3)
		wait_until_gone(0);
	unsetenv("RANK");
	unsetenv("WORLD_SIZE");
	CHECK_OK(tutti_init(
		TUTTI_CONFIG(.rank = this_rank() % 3, .world_size = 2, .elastic = TUTTI_ELASTIC_ON),
		&world));
	group = world;
	if (this_rank() < 2) {
		gate_open(0);
		CHECK_AWAIT(tutti_group_changed(world));
		CHECK_AWAIT(tutti_group_grow(world, &group, NULL));
	}
	if (this_rank() < 3) {
		CHECK_EQ(tutti_size(group), 3);
		check_fabric_of(group);
		gate_open(1);
		gate_wait_driving(world, 1, 3);
		if (this_rank() == 0)
			kill_rank(0);
		do {
			CHECK_AWAIT(tutti_group_changed(group));
			CHECK_AWAIT(tutti_group_recover(group, &next, NULL));
			group = next;
		} while (tutti_size(group) < 3);
	}
	CHECK_EQ(tutti_rank(group), this_rank() - 1);
	check_fabric_of(group);
	gate_open(2);
	gate_wait_driving(world, 2, 3);

	const struct ofi *ofi = world->world->net.selected;
	CHECK_EQ(ofi->links.count, 2);
	gate_open(3);
	gate_wait(3, 3);
	CHECK_OK(tutti_finalize(world));
}

Test(ofi, a_job_grows_and_replaces_a_killed_rank_on_the_fabric)
{
	RUN(4, NULL, .raw = grow_and_replace, .modes = MODE_CALLER, OVER_OFI);
}

static void leave_before_the_receive(tutti_group *world)
{
	uint32_t *data = payload_new(MEDIUM, this_rank(), 0);

	await_fabric(world);
	meet();
	if (this_rank() == 0) {
		ofi_to(world, 1)->peer_token++; /* so that only TCP can deliver it */
		CHECK_AWAIT(tutti_send(world, data, 5000, TUTTI_U32, 1, 0, NULL));
	} else {
		wait_until_gone(0);
		CHECK_AWAIT(tutti_recv(world, data, 5000, TUTTI_U32, 0, 0, NULL));
		CHECK_PAYLOAD(data, 5000, 0, 0);
		CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "finalized");
	}
	free(data);
}

Test(ofi, a_message_and_the_goodbye_outlive_their_sender)
{
	RUN(2, leave_before_the_receive, .modes = MODE_CALLER, OVER_OFI);
}

/* Rank 1 has received more than a socket holds, and then rank 0 sends as much in vain. */
static void leave_beside_an_absent_peer(tutti_group *world)
{
	await_fabric(world);
	CHECK_WORKS(world);
	meet_driving(world);
	meet();
	if (this_rank() == 1)
		wait_until_gone(0);
	else
		CHECK_SUM_FAILS(sum_start(world, LARGE, 0, TUTTI_OPTIONS(.timeout_ms = 50)),
				TUTTI_TIMEOUT, "rank 1");
}

Test(ofi, finalize_waits_neither_for_data_that_has_arrived_nor_for_that_of_a_failure)
{
	RUN(2, leave_beside_an_absent_peer, .modes = MODE_CALLER, OVER_OFI);
}

static struct rusage usage_of_a_wait(tutti_group *world, int64_t ms)
{
	struct rusage before, after;

	getrusage(RUSAGE_SELF, &before);
	CHECK_AWAIT(tutti_timer(world, ms));
	getrusage(RUSAGE_SELF, &after);
	timeradd(&before.ru_utime, &before.ru_stime, &before.ru_utime);
	timeradd(&after.ru_utime, &after.ru_stime, &after.ru_utime);
	timersub(&after.ru_utime, &before.ru_utime, &after.ru_utime);
	after.ru_nvcsw -= before.ru_nvcsw;
	return after;
}

/* A rank that polled would wake up at least 40 times in a second. */
static void stay_idle(tutti_group *world)
{
	const struct ofi_link *link = ofi_to(world, !this_rank());

	await_fabric(world);
	CHECK_WORKS(world);
	while (link->watchdog.from || link->probing)
		CHECK_AWAIT(tutti_timer(world, 10));
	meet_driving(world);

	struct rusage usage = usage_of_a_wait(world, 1000);
	CHECK_THAT(usage.ru_nvcsw < 20 && !usage.ru_utime.tv_sec && usage.ru_utime.tv_usec < 200000,
		   "%ld wake-ups and %ld us", usage.ru_nvcsw, (long)usage.ru_utime.tv_usec);
	CHECK_WORKS(world);
	CHECK(uses(world, !this_rank(), "ofi"));
	meet_driving(world);
}

Test(ofi, an_idle_rank_sleeps)
{
	RUN(2, stay_idle, .modes = MODE_CALLER, OVER_OFI);
}

/* Failures of the fabric. Rank 0 causes one while sums of both kinds of memory are under way. */

static void (*break_fabric)(struct ofi_link *);
static const char *expected_reason;

static void sum_through_a_failure(tutti_group *world)
{
	uint32_t *shared = shared_payload(world, LARGE, this_rank(), 1);
	char *log = (char *)job_scratch() + (size_t)this_rank() * KIB;

	await_fabric(world);
	capture_stderr();

	struct sum sum = sum_start(world, LARGE, 0, NULL);
	tutti_future *future =
		tutti_allreduce(world, shared, shared, LARGE, TUTTI_U32, TUTTI_SUM, NULL);
	while (this_rank() == 0 && link_to(world, 1).bytes_received < MIB)
		tutti_wait(future, 0);
	if (this_rank() == 0)
		break_fabric(ofi_to(world, 1));
	CHECK_SUM(sum);
	CHECK_AWAIT(future);
	CHECK_PAYLOAD(shared, LARGE, SUM_OF_ALL, 1);
	CHECK_WORKS(world);
	CHECK(uses(world, !this_rank(), "tcp"));
	(void)snprintf(log, KIB, "%s", captured_stderr());
	meet_driving(world);
	if (!strstr(log, expected_reason))
		CHECK_CONTAINS((char *)job_scratch() + (size_t)!this_rank() * KIB, expected_reason);
}

static void run_failure(void (*harm)(struct ofi_link *), const char *reason)
{
	break_fabric = harm;
	expected_reason = reason;
	RUN(2, sum_through_a_failure, .modes = MODE_CALLER, OVER_OFI);
}

static void use_a_wrong_key(struct ofi_link *link)
{
	link->peer_key++;
}

Test(ofi, an_error_of_the_fabric_moves_traffic_to_tcp)
{
	run_failure(use_a_wrong_key, "uses TCP in place of the fabric for rank");
}

static void misplace_writes(struct ofi_link *link)
{
	link->peer_ring += FRAME_CUT;
}

Test(ofi, a_header_whose_write_has_not_landed_delivers_nothing)
{
	run_failure(misplace_writes, "an RDMA write was lost");
}

static void misnumber_acknowledgements(struct ofi_link *link)
{
	struct ofi_ack ack = {.token = link->peer_token, .received = UINT64_MAX};

	while (fi_inject(link->ofi->fabric.endpoint, &ack, sizeof(ack), link->address))
		fabric_poll(&link->ofi->fabric, &link->ofi->net->loop->tasks);
}

Test(ofi, a_malformed_message_moves_traffic_to_tcp)
{
	run_failure(misnumber_acknowledgements, "a message was malformed");
}

#define DROP_FABRIC "tcp dport 20000-20019 drop"

static void drop_packets(struct ofi_link *link)
{
	(void)link;
	cluster_filter(0, DROP_FABRIC);
}

/* Ranks that shared a range of ports could bind the same one at once, and then one would fail. */
static void choose_ofi_on_known_ports(void)
{
	choose_ofi();
	set_number("FI_TCP_PORT_LOW_RANGE", 20000 + 10 * this_rank());
	set_number("FI_TCP_PORT_HIGH_RANGE", 20009 + 10 * this_rank());
}

static void enter_filtered_host(void)
{
	need_tcp_provider();
	cluster_new(1, 1);
	cluster_need_filter(DROP_FABRIC);
	cluster_prepare = choose_ofi_on_known_ports;
}

Test(ofi, a_silent_fabric_moves_traffic_to_tcp)
{
	enter_filtered_host();
	break_fabric = drop_packets;
	expected_reason = "the fabric has carried nothing for 3 s";
	RUN_ON("aa", sum_through_a_failure, .modes = MODE_CALLER);
}

static void work_over_tcp(tutti_group *world)
{
	CHECK_WORKS(world);
	CHECK_SUM(sum_start(world, LARGE, 0, NULL));
	CHECK(uses(world, !this_rank(), "tcp"));
}

Test(ofi, a_fabric_that_is_blocked_from_the_start_leaves_the_job_on_tcp)
{
	ONLY_IN_FULL_RUN("init waits for 2 s");
	enter_filtered_host();
	cluster_filter(0, DROP_FABRIC);
	RUN_ON("aa", work_over_tcp);
}

static void choose_ofi_on_rank_0(void)
{
	setenv("TUTTI_TRANSPORT", this_rank() ? "tcp" : "ofi-only", 1);
}

Test(ofi, a_peer_without_the_transport_is_reached_over_tcp)
{
	ONLY_IN_FULL_RUN("init waits for 2 s");
	RUN(2, work_over_tcp, .before = choose_ofi_on_rank_0);
}

static void choose_two_providers(void)
{
	choose_ofi();
	setenv("FI_PROVIDER", this_rank() ? "tcp" : "sockets", 1);
}

static void join_with_a_warning(void)
{
	capture_stderr();

	tutti_group *world = join_world();
	work_over_tcp(world);
	CHECK_CONTAINS(captured_stderr(), "the two have different providers");
	CHECK_OK(tutti_finalize(world));
}

Test(ofi, ranks_with_different_providers_say_so_and_use_tcp)
{
	need_tcp_provider();
	RUN(2, NULL, .raw = join_with_a_warning, .before = choose_two_providers);
}

static void wait_for_a_stopped_peer(tutti_group *world)
{
	await_fabric(world);
	if (this_rank() == 1)
		stop_rank(1);
	else
		wait_until_stopped(1);

	struct sum sum = sum_start(world, LARGE, 0, NULL);
	if (this_rank() == 0) {
		CHECK_STATUS(tutti_wait(sum.future, 4000), TUTTI_PENDING);
		continue_rank(1);
	}
	CHECK_SUM(sum);
	CHECK(uses(world, !this_rank(), "ofi"));
	meet_driving(world);
}

Test(ofi, a_stopped_peer_is_no_failure_of_the_fabric)
{
	ONLY_IN_FULL_RUN("the peer is stopped for 4 s");
	RUN(2, wait_for_a_stopped_peer, OVER_OFI);
}

Test(ofi, a_missing_provider_is_named_and_no_signal_is_taken_over)
{
	struct sigaction action;
	tutti_group *world;

	setenv("FI_PROVIDER", "nonesuch", 1);
	setenv("TUTTI_TRANSPORT", "OFI", 1);
	(void)signal(SIGINT, SIG_DFL);
	cr_assert_eq(tutti_init(NULL, &world), TUTTI_UNSUPPORTED);
	assert_has(tutti_last_error(), "has no provider with reliable messages and RDMA writes "
				       "that matches FI_PROVIDER=nonesuch");
	cr_assert(sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

/* The devices are files in a mount namespace of the command's own. */
static const char *doctor_beside(const char *state, const char *variables)
{
	char script[512];

	(void)snprintf(
		script, sizeof(script),
		"mount -t tmpfs none /sys/class && port=/sys/class/infiniband/mlx5_0/ports/1 "
		"&& mkdir -p $port && echo '%s' >$port/state && %s tutti doctor",
		state, variables);

	const struct shell *shell = shell_run("unshare -m sh -c \"$SCRIPT\"", script);
	assert_status(shell, 0);
	return shell->out;
}

Test(ofi, the_doctor_names_a_fabric_that_is_not_in_use)
{
	need_tcp_provider();
	overlook_leaks();

	const char *report = doctor_beside("4: ACTIVE", "");
	assert_has(report, "mlx5_0 is not in use");
	assert_has(report, "set TUTTI_TRANSPORT=ofi");
	cr_assert_not(strstr(doctor_beside("1: DOWN", ""), "fabric"));
	report = doctor_beside("4: ACTIVE", "TUTTI_TRANSPORT=ofi");
	assert_has(report, "which uses no RDMA hardware, so mlx5_0 is not in use");
}

/* Runs other tests of this executable, with ofi in place of TCP. */
Test(ofi, the_promises_of_other_suites_hold, .timeout = 6 * 3600)
{
	char line[256];

	ONLY_IN_FULL_RUN("it takes minutes");
	(void)snprintf(
		line, sizeof(line),
		"env -u BXFI_MAP -u TUTTI_TEST_FULL TUTTI_TEST_OFI=$FI_PROVIDER /proc/%d/exe "
		"-j1 --filter \"$SCRIPT\"",
		getpid());

	const struct shell *shell = launch(
		line,
		"@(tagged_messages|message_storm|call_order|prior_work|same_bits|"
		"endings|hands_off|mismatch|failure|losses|survivors|finalize|recovery|elastic)/*");
	assert_status(shell, 0);
	if (strstr(shell->err, "Tested: 0 "))
		cr_skip_test("this build has none of those suites");
}
#endif
