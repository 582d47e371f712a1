/* Large copies that run with the runtime's lock released. The first page of the receive buffer
 * has no access, which stops a thread in the middle of its copy. */
#include "runtime/runtime.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(batched_copies, .timeout = 120);

enum {
	COUNT = 100000,
	BYTES = COUNT * sizeof(uint32_t)
};

static uint32_t *buffer;
static atomic_bool stopped, may_go_on, went_on;

static void on_fault(int number)
{
	(void)number;
	stopped = true;
	while (!may_go_on)
		sched_yield();
	usleep(20000); /* an abort that did not wait for the copy would return meanwhile */
	mprotect(buffer, 1, PROT_READ | PROT_WRITE);
	went_on = true;
}

static void *wait_for(void *future)
{
	tutti_wait(future, TUTTI_FOREVER);
	return NULL;
}

/* Returns on rank 1 once `thread` is stuck in the copy, and on rank 0 with the pending send. */
static tutti_future *get_stuck(tutti_group *world, pthread_t *thread)
{
	tutti_future *future = NULL;

	buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(buffer != MAP_FAILED);
	if (this_rank() == 1) {
		CHECK_EQ(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL), 0);
		CHECK_EQ(mprotect(buffer, 1, PROT_NONE), 0);
		future = tutti_recv(world, buffer, COUNT, TUTTI_U32, 0, 0, NULL);
		tutti_group_runtime(world)->batching_waits = 1000;
		CHECK_EQ(pthread_create(thread, NULL, wait_for, future), 0);
	}
	meet();
	if (this_rank() == 0) {
		payload_fill(buffer, COUNT, 0, 0);
		future = tutti_send(world, buffer, COUNT, TUTTI_U32, 1, 0, NULL);
		gate_wait_driving(world, 0, 1);
		return future;
	}
	while (!stopped)
		sched_yield();
	gate_open(0);
	return future;
}

static void work_beside_a_copy(tutti_group *world)
{
	pthread_t thread = 0;
	tutti_future *future = get_stuck(world, &thread);
	tutti_future *barrier = tutti_barrier(world, NULL);

	while (tutti_test(barrier) == TUTTI_PENDING) /* a wait might leave the loop to `thread` */
		sched_yield();
	CHECK_AWAIT(barrier);
	if (this_rank() == 1) {
		CHECK_STATUS(tutti_test(future), TUTTI_PENDING);
		may_go_on = true;
		pthread_join(thread, NULL);
	}
	CHECK_AWAIT(future);
	CHECK_PAYLOAD(buffer, COUNT, 0, 0);
	meet(); /* closing the link would wait for the copy */
}

Test(batched_copies, another_thread_runs_a_collective_meanwhile)
{
	RUN(2, work_beside_a_copy, .modes = MODE_SHM | MODE_CALLER);
}

static void abort_a_copy(tutti_group *world)
{
	pthread_t thread = 0;
	tutti_future *future = get_stuck(world, &thread);

	if (this_rank() == 1) {
		may_go_on = true;
		tutti_abort(future);
		CHECK(went_on);
		pthread_join(thread, NULL);
		if (tutti_await(future) == TUTTI_OK) /* a slow thread may abort too late */
			return;
		memset(buffer, 0, BYTES);
		future = tutti_recv(world, buffer, COUNT, TUTTI_U32, 0, 0, NULL);
	}
	CHECK_AWAIT(future);
	CHECK_PAYLOAD(buffer, COUNT, 0, 0);
}

Test(batched_copies, an_abort_waits_for_the_copy_and_loses_no_message)
{
	RUN(2, abort_a_copy, .modes = MODE_SHM | MODE_CALLER);
}

static void *abort_soon(void *future)
{
	while (!stopped)
		sched_yield();
	may_go_on = true;
	tutti_abort(future);
	return NULL;
}

/* The whole message is one frame. Giving it back now would put it behind later messages. */
static void abort_a_whole_message(tutti_group *world)
{
	size_t count = BATCHED_COPY_BYTES / sizeof(uint32_t);
	pthread_t thread;

	buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(buffer != MAP_FAILED);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	if (this_rank() == 0) {
		meet();
		payload_fill(buffer, count, 0, 0);
		CHECK_AWAIT(tutti_send(world, buffer, count, TUTTI_U32, 1, 0, NULL));
		meet();
		return;
	}
	CHECK_EQ(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL), 0);
	CHECK_EQ(mprotect(buffer, 1, PROT_NONE), 0);

	tutti_future *future = tutti_recv(world, buffer, count, TUTTI_U32, 0, 0, NULL);
	tutti_group_runtime(world)->batching_waits = 1000;
	CHECK_EQ(pthread_create(&thread, NULL, abort_soon, future), 0);
	meet();
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	pthread_join(thread, NULL);
	CHECK_AWAIT(future);
	CHECK_PAYLOAD(buffer, count, 0, 0);
	meet();
}

Test(batched_copies, a_receive_that_lacks_only_its_copy_is_not_aborted)
{
	RUN(2, abort_a_whole_message, .modes = MODE_SHM | MODE_CALLER);
}
