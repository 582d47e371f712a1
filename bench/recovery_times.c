/* One job of four ranks, in which each rank in turn is killed and started again. Each round prints
 * two times in milliseconds: from the kill until every survivor has finished an allreduce, and from
 * the new process's call of tutti_init until all four have. recovery.py runs it.
 *
 *	MASTER_PORT=PORT recovery_times ROUNDS busy|idle
 *
 * Busy ranks run allreduces without a pause, and idle ones wait for tutti_group_changed. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <tutti/tutti.h>
#include <unistd.h>

enum {
	RANKS = 4,
	SETTLE_US = 20000, /* between events, and between looks at the board */
};

/* Shared by the ranks and their parent. The arrays are indexed by a process's original rank. */
static struct board {
	_Atomic double init_began, reached[RANKS];
	atomic_int sizes[RANKS]; /* of the group in which it has last finished an allreduce */
} * board;

static bool idle;

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static _Noreturn void die(const char *message)
{
	(void)fprintf(stderr, "recovery_times: %s\n", message);
	exit(1);
}

static void work(tutti_group *group, int rank)
{
	tutti_future *changed = tutti_group_changed(group);
	int one = 1, sum;

	while (tutti_await(tutti_allreduce(group, &one, &sum, 1, TUTTI_I32, TUTTI_SUM, NULL)) ==
	       TUTTI_OK) {
		if (sum != tutti_size(group))
			die("a sum is wrong");
		if (board->sizes[rank] != sum) {
			board->reached[rank] = now_ms();
			board->sizes[rank] = sum;
		}
		if (tutti_wait(changed, idle ? TUTTI_FOREVER : 0) != TUTTI_PENDING)
			break;
	}
	tutti_abort(changed);
	tutti_release(changed);
}

static pid_t start(int rank)
{
	pid_t pid = fork();
	tutti_group *group, *next;

	if (pid < 0)
		die("cannot fork");
	if (pid > 0)
		return pid;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	board->init_began = now_ms();
	if (tutti_init(TUTTI_CONFIG(.rank = rank, .world_size = RANKS, .master_addr = "127.0.0.1"),
		       &group) != TUTTI_OK)
		die(tutti_last_error());
	for (;; group = next) {
		work(group, rank);
		if (tutti_await(tutti_group_recover(group, &next, NULL)) != TUTTI_OK)
			die(tutti_last_error());
		tutti_group_release(group);
	}
}

/* Returns the time at which the last of `size` ranks finished an allreduce of that size. */
static double await_size(int size)
{
	for (;;) {
		double last = 0;
		int count = 0, status;

		usleep(SETTLE_US);
		for (int rank = 0; rank < RANKS; rank++) {
			if (board->sizes[rank] != size)
				continue;
			count++;
			last = board->reached[rank] > last ? board->reached[rank] : last;
		}
		if (count == size)
			return last;
		if (waitpid(-1, &status, WNOHANG) > 0)
			die("a rank has ended by itself");
	}
}

int main(int argc, char **argv)
{
	long rounds = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	pid_t pids[RANKS];

	if (rounds < 1 || (strcmp(argv[2], "busy") != 0 && strcmp(argv[2], "idle") != 0))
		die("the arguments are ROUNDS, and then busy or idle");
	idle = strcmp(argv[2], "idle") == 0;
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (board == MAP_FAILED || setenv("TUTTI_ELASTIC", "on", 1))
		die("out of memory");
	(void)setvbuf(stdout, NULL, _IOLBF, 0);
	for (int rank = 0; rank < RANKS; rank++)
		pids[rank] = start(rank);
	await_size(RANKS);

	for (long round = 0; round < rounds; round++) {
		int victim = (int)(round % RANKS);
		double killed = now_ms();

		kill(pids[victim], SIGKILL);
		waitpid(pids[victim], NULL, 0);

		double recovery = await_size(RANKS - 1) - killed;
		board->sizes[victim] = 0;
		pids[victim] = start(victim);

		double joined = await_size(RANKS);
		printf("ms %.3f %.3f\n", recovery, joined - board->init_began);
	}
	return 0;
}
