/* One error path: a call never blocks and never gives NULL, a bad argument gives a future that has
 * failed, and the library leaves the process's signals alone. */
#include "runtime/base/list.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

TestSuite(error_path, .timeout = 300);

static bool has_word(const char *text, const char *word)
{
	for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
		if ((at == text || !isalpha((unsigned char)at[-1])) &&
		    !isalpha((unsigned char)at[strlen(word)]))
			return true;
	return false;
}

#define CHECK_REFUSED(future, argument) check_refused(future, argument, __LINE__)

static void check_refused(tutti_future *future, const char *argument, int line)
{
	if (!future)
		check_failed(__FILE__, line, "the future is NULL");

	const char *message = tutti_future_error(future); /* before anything makes progress */
	if (!has_word(message, argument))
		check_failed(__FILE__, line, "\"%s\" does not name '%s'", message, argument);
	check_status(tutti_test(future), TUTTI_INVALID, "testing it", __FILE__, line);
	check_status(tutti_await(future), TUTTI_INVALID, "awaiting it", __FILE__, line);
}

static void bad_collectives(tutti_group *g)
{
	uint32_t data[16], *a = data, *b = data + 8;
	char *odd = (char *)data + 1;

	payload_fill(data, LENGTH(data), POISON, 0);
	CHECK_REFUSED(tutti_allreduce(g, NULL, b, 4, TUTTI_U32, TUTTI_SUM, NULL), "in");
	CHECK_REFUSED(tutti_allreduce(g, a, NULL, 4, TUTTI_U32, TUTTI_SUM, NULL), "out");
	CHECK_REFUSED(tutti_allreduce(g, odd, b, 4, TUTTI_U32, TUTTI_SUM, NULL), "in");
	CHECK_REFUSED(tutti_allreduce(g, a, a + 1, 4, TUTTI_U32, TUTTI_SUM, NULL), "out");
	CHECK_REFUSED(tutti_allreduce(g, a, a, SIZE_MAX, TUTTI_U8, TUTTI_SUM, NULL), "count");
	CHECK_REFUSED(tutti_allreduce(g, a, a, SIZE_MAX / 4 + 2, TUTTI_U32, TUTTI_SUM, NULL),
		      "count");
	CHECK_REFUSED(tutti_allreduce(g, a, a, (1UL << 47) + 1, TUTTI_U8, TUTTI_SUM, NULL),
		      "count");
	CHECK_REFUSED(tutti_allreduce(g, a, b, 4, (tutti_type)15, TUTTI_SUM, NULL), "type");
	CHECK_REFUSED(tutti_allreduce(g, a, b, 0, (tutti_type)-1, TUTTI_SUM, NULL), "type");
	CHECK_REFUSED(tutti_allreduce(g, a, b, 4, TUTTI_U32, (tutti_op)10, NULL), "op");
	CHECK_REFUSED(tutti_allreduce(g, a, b, 4, TUTTI_U32, TUTTI_FIRST_USER_OP, NULL), "op");
	CHECK_REFUSED(tutti_allreduce(g, a, b, 4, TUTTI_F32, TUTTI_BXOR, NULL), "f32");
	CHECK_REFUSED(tutti_broadcast(g, NULL, 4, TUTTI_U32, 0, NULL), "buffer");
	CHECK_REFUSED(tutti_broadcast(g, a, 4, TUTTI_U32, -1, NULL), "root");
	CHECK_REFUSED(tutti_broadcast(g, a, 4, TUTTI_U32, tutti_size(g), NULL), "root");
	CHECK_WORKS(g);
	CHECK_PAYLOAD(data, LENGTH(data), POISON, 0);
}

Test(error_path, a_bad_argument_of_a_collective_is_named)
{
	RUN(1, bad_collectives);
	RUN(3, bad_collectives, .modes = EVERY_MODE);
}

static void bad_messages(tutti_group *g)
{
	uint32_t a[4] = {0};

	CHECK_REFUSED(tutti_send(g, NULL, 4, TUTTI_U32, 0, 0, NULL), "buffer");
	CHECK_REFUSED(tutti_send(g, a, SIZE_MAX / 2, TUTTI_U32, 0, 0, NULL), "count");
	CHECK_REFUSED(tutti_send(g, a, 4, TUTTI_RECORD, 0, 0, NULL), "type");
	CHECK_REFUSED(tutti_send(g, a, 4, TUTTI_U32, tutti_size(g), 0, NULL), "peer");
	CHECK_REFUSED(tutti_send(g, a, 4, TUTTI_U32, TUTTI_ANY_SOURCE, 0, NULL), "peer");
	CHECK_REFUSED(tutti_recv(g, NULL, 4, TUTTI_U32, 0, 0, NULL), "buffer");
	CHECK_REFUSED(tutti_recv(g, a, SIZE_MAX / 2, TUTTI_U32, 0, 0, NULL), "count");
	CHECK_REFUSED(tutti_recv(g, a, 4, (tutti_type)99, 0, 0, NULL), "type");
	CHECK_REFUSED(tutti_recv(g, a, 4, TUTTI_U32, tutti_size(g), 0, NULL), "peer");
	CHECK_REFUSED(tutti_recv(g, a, 4, TUTTI_U32, -2, 0, NULL), "peer");
	CHECK_WORKS(g);
}

Test(error_path, a_bad_argument_of_a_message_is_named)
{
	RUN(2, bad_messages);
}

static void bad_options(tutti_group *g)
{
	char name[TUTTI_NAME_MAX + 2] = "";

	memset(name, 'n', TUTTI_NAME_MAX + 1);
	CHECK_REFUSED(tutti_barrier(g, &(tutti_options){.timeout_ms = 1}), "size");
	CHECK_REFUSED(tutti_barrier(g, TUTTI_OPTIONS(.timeout_ms = -2)), "timeout_ms");
	CHECK_REFUSED(tutti_barrier(g, TUTTI_OPTIONS(.algorithm = "guesswork")), "guesswork");
	CHECK_REFUSED(tutti_barrier(g, TUTTI_OPTIONS(.name = name)), "name");
	CHECK_AWAIT(tutti_barrier(g, TUTTI_OPTIONS(.name = name + 1, .timeout_ms = INT64_MAX)));
	CHECK_AWAIT(tutti_barrier(g, TUTTI_OPTIONS(.timeout_ms = TUTTI_FOREVER)));
}

Test(error_path, a_bad_option_is_named)
{
	RUN(2, bad_options);
}

static void null_handles(tutti_group *world)
{
	tutti_future *timer = tutti_timer(world, 0);
	uint32_t x = 0;

	CHECK_REFUSED(tutti_allreduce(NULL, &x, &x, 1, TUTTI_U32, TUTTI_SUM, NULL), "group");
	CHECK_REFUSED(tutti_broadcast(NULL, &x, 1, TUTTI_U32, 0, NULL), "group");
	CHECK_REFUSED(tutti_barrier(NULL, NULL), "group");
	CHECK_REFUSED(tutti_send(NULL, &x, 1, TUTTI_U32, 0, 0, NULL), "group");
	CHECK_REFUSED(tutti_recv(NULL, &x, 1, TUTTI_U32, 0, 0, NULL), "group");
	CHECK_REFUSED(tutti_timer(NULL, 1), "group");
	CHECK_STATUS(tutti_test(NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_wait(NULL, 1), TUTTI_INVALID);
	CHECK_FAILS(NULL, TUTTI_INVALID, "future");
	CHECK_STATUS(tutti_on_done(timer, NULL, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_init(NULL, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_finalize(NULL), TUTTI_INVALID);
	CHECK_EQ(tutti_rank(NULL), -1);
	CHECK_EQ(tutti_size(NULL), -1);
	CHECK_EQ(tutti_runtime_fd(NULL), -1);
	CHECK_EQ(tutti_runtime_dispatch(NULL), -1);
	tutti_abort(NULL);
	tutti_release(NULL);
	CHECK_AWAIT(timer);
}

Test(error_path, a_null_handle_is_refused)
{
	RUN(1, null_handles);
}

static void one_bad_rank(tutti_group *world)
{
	static const size_t counts[] = {SMALL, MEDIUM, LARGE};

	for (size_t i = 0; i < LENGTH(counts); i++) {
		uint32_t *data = payload_new(counts[i], this_rank(), 0);
		tutti_future *bad = tutti_allreduce(world, this_rank() == 1 ? NULL : data, data,
						    counts[i], TUTTI_U32, TUTTI_SUM, NULL);
		struct sum alike = sum_start(world, counts[i], 1, NULL);

		CHECK_EQ(tutti_future_sequence(alike.future), 2 * i + 2);
		if (this_rank() == 1)
			CHECK_REFUSED(bad, "in");
		else
			CHECK_FAILS(bad, TUTTI_ABORTED, "rank 1");
		CHECK_SUM(alike);
		free(data);
	}
}

Test(error_path, one_ranks_bad_argument_cannot_pair_two_different_calls)
{
	RUN(4, one_bad_rank, .modes = EVERY_MODE);
}

static void post_to_a_stopped_peer(tutti_group *world)
{
	uint32_t *data = payload_new(LARGE, this_rank(), 0);
	struct sum sums[300];

	meet_driving(world);
	if (this_rank() == 1)
		stop_rank(1);
	else
		wait_until_stopped(1);

	tutti_future *message = this_rank() ? tutti_recv(world, data, LARGE, TUTTI_U32, 0, 0, NULL)
					    : tutti_send(world, data, LARGE, TUTTI_U32, 1, 0, NULL);
	for (size_t i = 0; i < LENGTH(sums); i++)
		sums[i] = sum_start(world, i % 2 ? MEDIUM : 1000, i, NULL);
	if (this_rank() == 0) {
		CHECK_STATUS(tutti_test(message), TUTTI_PENDING);
		CHECK_STATUS(tutti_wait(sums[0].future, 0), TUTTI_PENDING);
		CHECK_STATUS(tutti_wait(sums[0].future, 10), TUTTI_PENDING);
		CHECK_EQ(tutti_future_error(message)[0], '\0');
		continue_rank(1);
	}
	for (size_t i = 0; i < LENGTH(sums); i++)
		CHECK_SUM(sums[i]);
	CHECK_AWAIT(message);
	CHECK_PAYLOAD(data, LARGE, 0, 0);
	free(data);
}

static void post_before_and_after_the_link_opens(tutti_group *world)
{
	post_to_a_stopped_peer(world);
	post_to_a_stopped_peer(world);
}

Test(error_path, no_call_blocks_on_a_stopped_peer)
{
	RUN(2, post_before_and_after_the_link_opens, .modes = EVERY_MODE);
}

/* The harness gives SIGPIPE its default action, which would end rank 0. */
static void write_to_a_dead_peer(tutti_group *world)
{
	tutti_future *sends[100];
	uint32_t data[256] = {0};

	CHECK_WORKS(world);
	meet_driving(world);
	if (this_rank() == 1)
		kill_rank(1);
	wait_until_gone(1);
	for (size_t i = 0; i < LENGTH(sends); i++)
		sends[i] = tutti_send(world, data, LENGTH(data), TUTTI_U32, 1, 0, NULL);
	for (size_t i = 0; i < LENGTH(sends); i++) {
		tutti_status status = tutti_await(sends[i]);

		CHECK(status == TUTTI_OK || status == TUTTI_PEER_LOST);
	}
	CHECK_FAILS(tutti_barrier(world, NULL), TUTTI_PEER_LOST, "rank 1");
}

Test(error_path, writing_to_a_dead_peer_raises_no_sigpipe)
{
	RUN(2, write_to_a_dead_peer, .modes = EVERY_MODE);
}

struct signals {
	void (*handlers[NSIG])(int);
	int blocked[NSIG];
};

static void read_signals(struct signals *signals)
{
	sigset_t mask;

	memset(signals, 0, sizeof(*signals));
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action = {0};

		sigaction(number, NULL, &action);
		signals->handlers[number] = action.sa_handler;
		signals->blocked[number] = sigismember(&mask, number);
	}
}

static void watch_the_signals(void)
{
	struct signals before, during;
	sigset_t ours;

	read_signals(&before);
	tutti_group *world = join_world();
	CHECK_WORKS(world);
	read_signals(&during);
	CHECK(memcmp(before.handlers, during.handlers, sizeof(before.handlers)) == 0);
	CHECK(memcmp(before.blocked, during.blocked, sizeof(before.blocked)) == 0);

	/* A thread of the library that took this signal would end the process. */
	sigemptyset(&ours);
	sigaddset(&ours, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &ours, NULL);
	kill(getpid(), SIGUSR1);
	CHECK_OK(tutti_finalize(world));
	CHECK_EQ(sigwaitinfo(&ours, NULL), SIGUSR1);
}

Test(error_path, the_library_neither_handles_nor_takes_signals)
{
	RUN(2, NULL, .raw = watch_the_signals, .modes = EVERY_MODE);
}

static volatile sig_atomic_t interruptions;

static void count_interruption(int number)
{
	(void)number;
	interruptions = 1;
}

static void interrupt_every_millisecond(void)
{
	static const struct itimerval often = {{.tv_usec = 1000}, {.tv_usec = 1000}};

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_interruption}, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
}

static void work_under_interruptions(tutti_group *world)
{
	tutti_future *never = tutti_promise(world);
	int64_t start = now_ms();

	CHECK_STATUS(tutti_wait(never, 30), TUTTI_PENDING);
	CHECK(now_ms() - start >= 30);
	tutti_release(never);
	CHECK_SUM(sum_start(world, LARGE, 0, NULL));
	CHECK_WORKS(world);
	CHECK(interruptions);
}

Test(error_path, the_programs_own_signals_cut_no_wait_short)
{
	RUN(3, work_under_interruptions, .before = interrupt_every_millisecond,
	    .modes = EVERY_MODE);
}
