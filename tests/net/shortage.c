/* Single system calls that fail for want of memory, where the sweeps of faults.c have found harm.
 */
#include "coll/group/world.h"
#include "net/transport/connect/handshake.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

TestSuite(shortage, .timeout = 300);

static void *send_without_a_doorbell(void *world)
{
	refuse_syscall(SYS_sendto, ENOBUFS);
	return tutti_send(world, NULL, 0, TUTTI_U8, 1, 0, NULL);
}

static void wake_a_sleeper(tutti_group *world)
{
	pthread_t thread;
	void *send;

	CHECK_WORKS(world);
	if (this_rank() == 1) {
		CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, 0, 0, NULL));
		gate_open(0);
		return;
	}
	usleep(50000); /* time for the peer to fall asleep */
	CHECK_EQ(pthread_create(&thread, NULL, send_without_a_doorbell, world), 0);
	pthread_join(thread, &send);
	CHECK_AWAIT(send);
	gate_wait_driving(world, 0, 1);
}

Test(shortage, a_doorbell_that_the_kernel_refuses_is_rung_again)
{
	RUN(2, wake_a_sleeper, .modes = MODE_SHM | MODE_CALLER);
}

/* The second message makes rank 1 enlarge its mapping of rank 0's memory. */
static void fail_to_map_a_loan(tutti_group *world)
{
	size_t bytes = MEDIUM * sizeof(uint32_t);
	tutti_group *survivors;

	if (this_rank() == 0) {
		CHECK_AWAIT(
			tutti_send(world, tutti_alloc(world, bytes), bytes, TUTTI_U8, 1, 0, NULL));
		CHECK_FAILS(
			tutti_send(world, tutti_alloc(world, bytes), bytes, TUTTI_U8, 1, 0, NULL),
			TUTTI_PEER_LOST, "is lost");
	} else if (this_rank() == 1) {
		void *buffer = tutti_alloc(world, bytes);

		CHECK_AWAIT(tutti_recv(world, buffer, bytes, TUTTI_U8, 0, 0, NULL));
		refuse_syscall(SYS_mremap, ENOMEM);
		CHECK_FAILS(tutti_recv(world, buffer, bytes, TUTTI_U8, 0, 0, NULL), TUTTI_NO_MEMORY,
			    "dropped out");
		return;
	}
	CHECK_AWAIT(tutti_group_shrink(world, &survivors, NULL));
	CHECK_EQ(tutti_size(survivors), 2);
}

Test(shortage, a_rank_that_cannot_map_a_loan_does_not_expel_the_lender)
{
	RUN(3, fail_to_map_a_loan, .modes = MODE_SHM | MODE_CALLER);
}

static void shake_hands(void)
{
	struct handshake handshake;
	int ends[2];

	CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	refuse_syscall(SYS_getsockopt, ENOBUFS);
	refuse_syscall(SYS_recvmsg, ENOMEM);
	CHECK_EQ(handshake_begin(&handshake, NULL, ends[0], true, true, 0), ENOBUFS);
	CHECK_EQ(handshake_receive(&handshake, false), EAGAIN);
}

/* Either would end a sound peer for good, on this rank alone. */
Test(shortage, a_handshake_blames_neither_the_peers_user_nor_its_connection)
{
	RUN(1, NULL, .raw = shake_hands);
}

static void arm_in_vain(void)
{
	struct error error;
	struct loop loop;

	CHECK_OK(loop_open(&loop, TUTTI_LOOP_URING, true, &error));
	refuse_syscall(SYS_io_uring_enter, EAGAIN);
	CHECK(!loop_arm(&loop));
	loop_close(&loop);
}

Test(shortage, the_loop_does_not_sleep_on_polls_that_the_ring_has_refused)
{
	if (!uring_is_available())
		cr_skip_test("io_uring is refused here");
	RUN(1, NULL, .raw = arm_in_vain);
}

static void connect_to_a_forbidden_listener(tutti_group *world)
{
	tutti_runtime *runtime = tutti_group_runtime(world);
	struct pollfd work = {.fd = tutti_runtime_fd(runtime), .events = POLLIN};
	struct pollfd attempt = {.events = POLLOUT};

	CHECK_WORKS(world);
	refuse_syscall(SYS_accept4, EPERM);
	attempt.fd = socket_connect(&world->world->net.endpoints[this_rank()].tcp);
	CHECK_EQ(poll(&attempt, 1, -1), 1);
	for (int turns = 0; poll(&work, 1, 0) == 1; turns++) {
		CHECK_THAT(turns < 1000, "the loop does not come to rest");
		tutti_runtime_dispatch(runtime);
	}
	close(attempt.fd);
	CHECK_WORKS(world);
}

Test(shortage, a_connection_that_may_not_be_accepted_does_not_make_the_loop_spin)
{
	RUN(2, connect_to_a_forbidden_listener, .modes = MODE_TCP | MODE_EPOLL | MODE_CALLER);
}
