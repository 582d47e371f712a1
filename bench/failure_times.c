/* How long Tutti takes to report each kind of failure. It forks its own ranks, and prints the time
 * from the event until the slowest rank knows, over several jobs.
 *
 *	failure_times [RANKS [JOBS]]
 *
 * TUTTI_TRANSPORT, TUTTI_LOOP, TUTTI_PROGRESS and TUTTI_HOST_TIMEOUT apply. The jobs run in a
 * network namespace of their own, so it needs root or `unshare -r`. */
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <tutti/tutti.h>
#include <unistd.h>

enum {
	RANKS_MAX = 64,
	JOBS_MAX = 1000,
	COUNT = 4 << 20, /* floats */
	PORT = 29500,
	SETTLE_US = 50000, /* for transfers to be under way, or the ranks asleep */
};

/* Shared by the ranks of a job and their parent. */
static struct board {
	atomic_int ready, done, wrong;
	_Atomic int64_t began, ended[RANKS_MAX];
} * board;

static float data[COUNT];
static pid_t pids[RANKS_MAX];
static int ranks = 8;

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static _Noreturn void die(const char *what)
{
	perror(what);
	exit(1);
}

static void set_loopback(bool up)
{
	struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = up ? IFF_UP : 0};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback))
		die("cannot switch loopback");
	close(fd);
}

static tutti_future *sum(tutti_group *world, size_t count)
{
	return tutti_allreduce(world, data, data, count, TUTTI_F32, TUTTI_SUM, NULL);
}

static bool is_last(const tutti_group *world)
{
	return tutti_rank(world) == ranks - 1;
}

/* What the ranks do. */

static tutti_status abort_past_a_frozen_peer(tutti_group *world)
{
	tutti_future *future = sum(world, COUNT);

	if (is_last(world))
		(void)raise(SIGSTOP);
	if (tutti_rank(world) == 0) {
		tutti_wait(future, SETTLE_US / 1000);
		board->began = now_ns();
		tutti_abort(future);
	}
	return tutti_await(future);
}

static void begin_last(const tutti_group *world)
{
	if (!is_last(world))
		return;
	usleep(SETTLE_US);
	board->began = now_ns();
}

static tutti_status differ_in_count(tutti_group *world)
{
	begin_last(world);
	return tutti_await(sum(world, 1000 + is_last(world)));
}

static tutti_status differ_in_silence(tutti_group *world)
{
	int root = (tutti_rank(world) + 1) % ranks;

	if (tutti_rank(world) == 0)
		board->began = now_ns();
	return tutti_await(tutti_broadcast(world, data, 1, TUTTI_F32, root, NULL));
}

static tutti_status keep_summing(tutti_group *world)
{
	tutti_status status;

	while ((status = tutti_await(sum(world, COUNT))) == TUTTI_OK)
		;
	return status;
}

static tutti_status wait_for_rank_0(tutti_group *world)
{
	return tutti_await(tutti_recv(world, data, 1, TUTTI_F32, tutti_rank(world) == 0, 0, NULL));
}

/* What their parent does to them. */

static void kill_rank_0(void)
{
	kill(pids[0], SIGKILL);
}

static void cut_the_network(void)
{
	set_loopback(false);
}

static const struct event {
	const char *name;
	tutti_status (*act)(tutti_group *);
	void (*harm)(void);
	tutti_status status;
	int absent;      /* ranks that never report */
	bool own;        /* only rank 0's time counts */
	bool takes_long; /* so it is measured once, and always over TCP */
} events[] = {
	{"abort, on its own rank", abort_past_a_frozen_peer, NULL, TUTTI_ABORTED, 1, .own = true},
	{"abort, on the others", abort_past_a_frozen_peer, NULL, TUTTI_ABORTED, .absent = 1},
	{"mismatch of counts", differ_in_count, .status = TUTTI_MISMATCH},
	{"mismatch, nobody sends", differ_in_silence, .status = TUTTI_MISMATCH},
	{"killed rank, idle", wait_for_rank_0, kill_rank_0, TUTTI_PEER_LOST, .absent = 1},
	{"killed rank, busy", keep_summing, kill_rank_0, TUTTI_PEER_LOST, .absent = 1},
	{"silent network, idle", wait_for_rank_0, cut_the_network, TUTTI_PEER_LOST,
	 .takes_long = true},
	{"silent network, busy", keep_summing, cut_the_network, TUTTI_PEER_LOST,
	 .takes_long = true},
};

/* It serves its peers until it is killed. */
static _Noreturn void be_a_rank(const struct event *event, int rank)
{
	const tutti_config *config =
		TUTTI_CONFIG(.rank = rank, .world_size = ranks, .master_addr = "127.0.0.1",
			     .master_port = PORT,
			     .transport = event->takes_long ? TUTTI_TRANSPORT_TCP
							    : TUTTI_TRANSPORT_DEFAULT);
	tutti_group *world;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	bool joined = tutti_init(config, &world) == TUTTI_OK &&
		      tutti_await(sum(world, COUNT)) == TUTTI_OK &&
		      tutti_await(tutti_barrier(world, NULL)) == TUTTI_OK;
	board->ready++;
	if (!joined || event->act(world) != event->status) {
		(void)fprintf(stderr, "rank %d: %s\n", rank, tutti_last_error());
		board->wrong++;
	}
	board->ended[rank] = now_ns();
	board->done++;
	if (joined)
		tutti_await(tutti_promise(world));
	_exit(1);
}

static void await_count(const atomic_int *counter, int count)
{
	while (*counter < count && !board->wrong)
		usleep(5000);
}

static double run_job(const struct event *event)
{
	int64_t ended = 0;

	*board = (struct board){0};
	set_loopback(true);
	for (int rank = 0; rank < ranks; rank++) {
		if ((pids[rank] = fork()) < 0)
			die("fork");
		if (pids[rank] == 0)
			be_a_rank(event, rank);
	}
	await_count(&board->ready, ranks);
	if (event->harm) {
		usleep(SETTLE_US);
		board->began = now_ns();
		event->harm();
	}
	await_count(&board->done, ranks - event->absent);
	for (int rank = 0; rank < (event->own ? 1 : ranks); rank++)
		ended = board->ended[rank] > ended ? board->ended[rank] : ended;
	if (board->wrong)
		exit(1);
	for (int rank = 0; rank < ranks; rank++)
		kill(pids[rank], SIGKILL);
	while (wait(NULL) > 0)
		;
	return (double)(ended - board->began) / 1e6;
}

static int by_value(const void *a, const void *b)
{
	double left = *(const double *)a, right = *(const double *)b;

	return (left > right) - (left < right);
}

static int read_number(const char *name, const char *text, int least, int most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < least || number > most) {
		(void)fprintf(stderr, "usage: failure_times [RANKS [JOBS]]; %s is from %d to %d\n",
			      name, least, most);
		exit(2);
	}
	return (int)number;
}

int main(int argc, char **argv)
{
	static double ms[JOBS_MAX];
	int jobs = argc > 2 ? read_number("JOBS", argv[2], 1, JOBS_MAX) : 10;

	ranks = argc > 1 ? read_number("RANKS", argv[1], 3, RANKS_MAX) : ranks;
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (board == MAP_FAILED)
		die("mmap");
	if (unshare(CLONE_NEWNET))
		die("cannot make a network namespace; try under 'unshare -r'");
	(void)setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%-24s %5s %12s %12s\n", "event", "jobs", "median ms", "worst ms");
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++) {
		int count = events[i].takes_long ? 1 : jobs;

		for (int job = 0; job < count; job++)
			ms[job] = run_job(&events[i]);
		qsort(ms, (size_t)count, sizeof(*ms), by_value);
		printf("%-24s %5d %12.3f %12.3f\n", events[i].name, count, ms[count / 2],
		       ms[count - 1]);
	}
	return 0;
}
