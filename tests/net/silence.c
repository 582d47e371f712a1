/* Two hosts, and the cable between them is pulled: silent hosts and partitions. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"
#include "tests/net/hosts.h"
#include "tests/payload.h"
#include "tests/process.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(silence, .timeout = 600);

static int hosts[2];
static int near; /* the ranks below this are on the first host */
static const char *host_timeout = "2s";
static bool mid_transfer, opts_out;

static bool is_near(int rank)
{
	return rank < near;
}

static void move_in(void)
{
	CHECK(host_enter(hosts[!is_near(this_rank())]));
	CHECK(host_set_wire(true));
	setenv("TUTTI_HOST_TIMEOUT", host_timeout, 1);
	meet();
}

/* On the first host packets then vanish, and the second has no route any more. */
static void pull_the_cable(void)
{
	if (this_rank() == near)
		CHECK(host_set_wire(false));
}

static void run_on_two_hosts(int ranks, void (*body)(tutti_group *), unsigned modes)
{
	hosts_new_pair(hosts);
	RUN(ranks, body, .before = move_in, .master_addr = "10.1.0.1",
	    .modes = full_run() ? (modes & MODE_TCP) | BOTH_LOOPS | BOTH_PROGRESS : modes);
}

static void check_names_the_other_side(tutti_group *world, tutti_future *future)
{
	bool named = false;

	CHECK_FAILS(future, TUTTI_PEER_LOST, "is lost: its host does not answer");
	for (int rank = 0; rank < job_size(); rank++)
		named |= is_near(rank) != is_near(this_rank()) &&
			 strstr(tutti_last_error(), title_of(world, rank, world));
	CHECK(named);
}

static void go_on_apart(tutti_group *world)
{
	int size = is_near(this_rank()) ? near : job_size() - near;
	tutti_group *side;
	tutti_future *shrink = tutti_group_shrink(world, &side, NULL);

	if (!opts_out && 2 * size + is_near(this_rank()) <= job_size()) {
		CHECK_FAILS(shrink, TUTTI_PEER_LOST, "requires a majority");
	} else {
		CHECK_AWAIT(shrink);
		CHECK_EQ(tutti_size(side), size);
		check_group_works(side);
	}
	meet_driving(world);
	CHECK(host_set_wire(true));
	CHECK_FAILS(tutti_send(world, NULL, 0, TUTTI_U8, is_near(this_rank()) ? near : 0, 0, NULL),
		    TUTTI_PEER_LOST, "is lost");
}

/* While idle, only receives wait, and nothing is sent that could go unacknowledged. */
static void fall_silent(tutti_group *world)
{
	uint32_t *data = payload_new(LARGE, this_rank(), 0);
	tutti_future *future;

	if (opts_out)
		CHECK_OK(tutti_group_require_majority(world, false));
	sign_in();
	CHECK_WORKS(world);
	meet_driving(world);
	if (mid_transfer) {
		for (int round = 0;; round++) {
			future = tutti_allreduce(world, data, data, LARGE, TUTTI_U32, TUTTI_SUM,
						 NULL);
			tutti_wait(future, 2);
			if (round == 1)
				pull_the_cable();
			if (tutti_wait(future, TUTTI_FOREVER) != TUTTI_OK)
				break;
			tutti_release(future);
		}
	} else {
		pull_the_cable();
		future = tutti_recv(world, data, 1, TUTTI_U32, is_near(this_rank()) ? near : 0, 0,
				    NULL);
	}
	check_names_the_other_side(world, future);
	go_on_apart(world);
	free(data);
}

Test(silence, an_idle_host_is_named_and_both_sides_of_the_partition_go_on_if_they_opt_out)
{
	opts_out = true;
	near = 3;
	run_on_two_hosts(5, fall_silent, MODE_URING);
}

Test(silence, a_host_is_named_in_mid_transfer_and_only_a_majority_goes_on)
{
	near = 2;
	mid_transfer = true;
	run_on_two_hosts(5, fall_silent, MODE_EPOLL | MODE_CALLER);
}

Test(silence, of_two_halves_the_one_with_rank_0_goes_on)
{
	near = 2;
	run_on_two_hosts(4, fall_silent, MODE_TCP);
}

/* It has no link to ranks 2 and 4, and must find out for itself that it cannot have one. */
Test(silence, a_rank_that_is_cut_off_alone_gives_up_on_ranks_that_it_has_to_dial)
{
	near = 7;
	run_on_two_hosts(8, fall_silent, 0);
}

/* With data outstanding, the kernel sends no keepalive probes, and gives up far later. */
static void wait_for_acknowledgements(void)
{
	for (int fd = 0; fd < 256; fd++) {
		int protocol = 0, outstanding;

		getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
		while (protocol == IPPROTO_TCP && !ioctl(fd, TIOCOUTQ, &outstanding) && outstanding)
			usleep(1000);
	}
}

/* Nobody drives until the kernel has given up, so that it is a send which gets the error. */
static void send_after_the_silence(tutti_group *world)
{
	sign_in();
	check_group_works(world);
	meet_driving(world);
	wait_for_acknowledgements();
	meet();
	pull_the_cable();
	while (process_connections(AF_INET))
		usleep(10000);
	check_names_the_other_side(world, tutti_barrier(world, NULL));
}

Test(silence, a_rank_that_was_busy_meanwhile_does_not_take_it_for_an_exit)
{
	near = 1;
	hosts_new_pair(hosts);
	RUN(2, send_after_the_silence, .before = move_in, .master_addr = "10.1.0.1",
	    .modes = MODE_CALLER);
}

/* The kernel gives up on finding a neighbour after three seconds. */
static void dial_during_a_gap(tutti_group *world)
{
	static const int partners[] = {[2] = 7, [7] = 2, [1] = 6, [6] = 1};
	int partner = partners[this_rank()];
	tutti_future *future = NULL;

	meet_driving(world);
	if (full_run()) /* the idle links are then halfway to their limit */
		CHECK_AWAIT(tutti_timer(world, 13500));
	pull_the_cable();
	meet_driving(world);
	if (partner)
		future = this_rank() % 2 ? tutti_send(world, NULL, 0, TUTTI_U8, partner, 0, NULL)
					 : tutti_recv(world, NULL, 0, TUTTI_U8, partner, 0, NULL);
	if (this_rank() == near) {
		CHECK_STATUS(tutti_wait(future, full_run() ? 10000 : 4000), TUTTI_PENDING);
		CHECK(host_set_wire(true));
	}
	if (future)
		CHECK_AWAIT(future);
	check_group_works(world);
}

Test(silence, a_gap_shorter_than_the_host_timeout_loses_nobody)
{
	near = 6;
	host_timeout = "30s";
	run_on_two_hosts(8, dial_during_a_gap, 0);
}
