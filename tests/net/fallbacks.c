/* The transport and the loop that a job really gets, also where the kernel refuses the first
 * choice. */
#include "tests/harness.h"
#include "tests/payload.h"
#include "tests/process.h"

#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

TestSuite(fallbacks, .timeout = 300);

static void work(tutti_group *world)
{
	CHECK_WORKS(world);
	CHECK_SUM(sum_start(world, LARGE, 0, NULL));
}

static void check_loop(tutti_group *world, tutti_loop loop)
{
	CHECK_EQ(tutti_runtime_loop(tutti_group_runtime(world)), loop);
	CHECK_EQ(process_descriptors("io_uring") > 0, loop == TUTTI_LOOP_URING);
}

static void get_what_was_asked_for(tutti_group *world)
{
	work(world);
	check_loop(world, in_mode(MODE_URING) ? TUTTI_LOOP_URING : TUTTI_LOOP_EPOLL);
	if (in_mode(MODE_TCP))
		CHECK(process_connections(AF_INET) > 0);
	else
		CHECK(process_mappings("memfd:") > 1);
	meet_driving(world);
}

Test(fallbacks, each_mode_is_what_it_says)
{
	RUN(2, get_what_was_asked_for, .modes = EVERY_MODE);
}

static void get_the_defaults(tutti_group *world)
{
	work(world);
	check_loop(world, uring_is_available() ? TUTTI_LOOP_URING : TUTTI_LOOP_EPOLL);
	CHECK(process_mappings("memfd:") > 1);
	meet_driving(world);
}

Test(fallbacks, the_defaults_are_shared_memory_and_io_uring)
{
	RUN(2, get_the_defaults);
}

static struct refusal {
	long call;
	int code;
	int only_rank; /* or -1 */
} refusal;

static void refuse(void)
{
	if (refusal.only_rank < 0 || refusal.only_rank == this_rank())
		refuse_syscall(refusal.call, refusal.code);
}

static void work_on_epoll(tutti_group *world)
{
	work(world);
	check_loop(world, TUTTI_LOOP_EPOLL);
}

Test(fallbacks, epoll_takes_over_where_io_uring_is_refused)
{
	static const struct refusal refusals[] = {
		{SYS_io_uring_setup, EPERM, -1},
		{SYS_io_uring_setup, ENOSYS, -1},
		{SYS_io_uring_setup, ENOMEM, -1},
		{SYS_io_uring_enter, EPERM, -1},
	};

	for (size_t i = 0; i < sizeof(refusals) / sizeof(refusals[0]); i++) {
		refusal = refusals[i];
		RUN(2, work_on_epoll, .before = refuse, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS);
	}
}

static void insist_on_uring(void)
{
	tutti_group *world;

	refuse_syscall(SYS_io_uring_setup, EPERM);
	CHECK_STATUS(tutti_init(TUTTI_CONFIG(.loop = TUTTI_LOOP_URING), &world), TUTTI_UNSUPPORTED);
	CHECK_CONTAINS(tutti_last_error(), "io_uring");
	CHECK(!world);
}

Test(fallbacks, insisting_on_a_refused_io_uring_is_an_error)
{
	RUN(1, NULL, .raw = insist_on_uring, .modes = BOTH_PROGRESS);
}

static void work_on_tcp(tutti_group *world)
{
	uint32_t *memory = tutti_alloc(world, MEDIUM * sizeof(*memory));

	CHECK(memory);
	payload_fill(memory, MEDIUM, this_rank(), 0);
	CHECK_AWAIT(tutti_allreduce(world, memory, memory, MEDIUM, TUTTI_U32, TUTTI_SUM, NULL));
	CHECK_PAYLOAD(memory, MEDIUM, SUM_OF_ALL, 0);
	work(world);
	if (this_rank() == 1)
		CHECK(process_connections(AF_INET) > 0);
	meet_driving(world);
}

Test(fallbacks, tcp_takes_over_where_shared_memory_is_refused)
{
	refusal = (struct refusal){SYS_memfd_create, EPERM, -1};
	RUN(3, work_on_tcp, .before = refuse, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

Test(fallbacks, one_rank_without_shared_memory_works_with_ranks_that_have_it)
{
	refusal = (struct refusal){SYS_memfd_create, ENOSYS, 1};
	RUN(4, work_on_tcp, .before = refuse, .modes = BOTH_LOOPS | BOTH_PROGRESS);
}

static void *receive_without_mapping(void *world)
{
	tutti_link_counters link = {.size = sizeof(link)};

	refuse_syscall(SYS_fcntl, EPERM); /* with which it checks a peer's file */
	gate_open(0);
	CHECK_AWAIT(tutti_recv(world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL));
	CHECK_OK(tutti_link_counters_read(world, 0, &link));
	CHECK_CONTAINS(link.transport, "tcp");
	return NULL;
}

/* Of six ranks, 0 and 3 have no link after init. */
static void send_to_a_rank_that_cannot_map(tutti_group *world)
{
	pthread_t thread;

	meet_driving(world);
	if (this_rank() == 0) {
		gate_wait_driving(world, 0, 1);
		CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, 3, 0, NULL));
	} else if (this_rank() == 3) {
		CHECK_EQ(pthread_create(&thread, NULL, receive_without_mapping, world), 0);
		pthread_join(thread, NULL);
	}
	meet_driving(world);
}

Test(fallbacks, tcp_takes_over_where_a_peers_memory_cannot_be_mapped)
{
	RUN(6, send_to_a_rank_that_cannot_map, .modes = MODE_CALLER);
}

static void insist_on_shared_memory(void)
{
	tutti_group *world;

	refuse_syscall(SYS_memfd_create, EPERM);
	CHECK(tutti_init(NULL, &world) != TUTTI_OK);
	CHECK_CONTAINS(tutti_last_error(), "shared memory");
	CHECK(!world);
}

Test(fallbacks, insisting_on_refused_shared_memory_is_an_error)
{
	RUN(2, NULL, .raw = insist_on_shared_memory, .modes = MODE_SHM);
}

static void work_on_ipv6(tutti_group *world)
{
	work(world);
	CHECK(process_connections(AF_INET6) > 0);
	CHECK_EQ(process_connections(AF_INET), 0);
	meet_driving(world);
}

Test(fallbacks, tcp_runs_over_ipv6)
{
	struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
	int fd = socket(AF_INET6, SOCK_STREAM, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&loopback, sizeof(loopback)))
		cr_skip_test("this machine has no IPv6 loopback address");
	close(fd);
	RUN(3, work_on_ipv6, .master_addr = "::1", .modes = MODE_TCP | BOTH_LOOPS | BOTH_PROGRESS);
}
