/* What a rank of a test can do: check, order events with its peers outside Tutti, and harm them.
 * Nothing here needs Criterion. */
#ifndef TESTS_RANK_H
#define TESTS_RANK_H

#include <stdatomic.h>
#include <sys/types.h>
#include <tutti/tutti.h>

/* A job runs in every combination of the bits that it names. Where it names neither of a pair, the
 * variable is unset and the library chooses. */
enum mode {
	MODE_SHM = 1 << 0,
	MODE_TCP = 1 << 1,
	MODE_URING = 1 << 2,
	MODE_EPOLL = 1 << 3,
	MODE_THREAD = 1 << 4,
	MODE_CALLER = 1 << 5,
	BOTH_TRANSPORTS = MODE_SHM | MODE_TCP,
	BOTH_LOOPS = MODE_URING | MODE_EPOLL,
	BOTH_PROGRESS = MODE_THREAD | MODE_CALLER,
	EVERY_MODE = BOTH_TRANSPORTS | BOTH_LOOPS | BOTH_PROGRESS,
};

enum {
	JOB_RANKS = 64, /* at most */
	JOB_GATES = 64,
	JOB_SCRATCH_BYTES = 1 << 20,
};

struct job {
	int ranks;
	void (*body)(tutti_group *world);
	void (*raw)(void);    /* in place of body: calls tutti_init and tutti_finalize itself */
	void (*before)(void); /* runs on each rank before tutti_init, with the environment set */
	unsigned modes;
	bool threads;            /* the ranks are threads of one process */
	const char *master_addr; /* default 127.0.0.1 */
	int seconds;             /* after which one mode counts as hung; default 60 */
};

/* Checks. A failure ends the job, and reports its place, rank, mode and tutti_last_error. They work
 * on any thread of a rank, callbacks included. */

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK_EQ(got, want) check_equal((int64_t)(got), (int64_t)(want), #got, __FILE__, __LINE__)
#define CHECK_CONTAINS(text, part) check_contains(text, part, __FILE__, __LINE__)
#define CHECK_STATUS(call, want) \
	(note_place(__FILE__, __LINE__), check_status(call, want, #call, __FILE__, __LINE__))
#define CHECK_OK(call) CHECK_STATUS(call, TUTTI_OK)
/* Both await the future, and so release it. `part` is a piece of its message, or "". */
#define CHECK_AWAIT(future) CHECK_OK(tutti_await(future))
#define CHECK_FAILS(future, want, part) \
	(CHECK_STATUS(tutti_await(future), want), CHECK_CONTAINS(tutti_last_error(), part))

/* Who and where this rank is. */

int this_rank(void); /* -1 on a thread that a rank of a .threads job started */
int job_size(void);
unsigned job_mode(void); /* the bits of the mode that is running */
bool in_mode(enum mode mode);
bool full_run(void); /* TUTTI_TEST_FULL=1; also for the test itself */
/* By how much a default run thins its samples: more under AddressSanitizer, which is slow. */
#ifdef __SANITIZE_ADDRESS__
#define THINNING 4
#else
#define THINNING 1
#endif
/* tutti_init from the environment, checked. It is also right for ranks that are threads. */
tutti_group *join_world(void);

/* Order between ranks and threads, without Tutti and without sleeping. A gate, from 0 to
 * JOB_GATES - 1, counts how often it has been opened. In MODE_CALLER a waiting rank serves nobody,
 * unless it takes a form that drives its world meanwhile. */

void gate_open(int gate);
int gate_count(int gate);
void gate_wait(int gate, int count);
void gate_wait_driving(tutti_group *world, int gate, int count);
/* Returns once all ranks have called it. */
void meet(void);
void meet_driving(tutti_group *world);
/* JOB_SCRATCH_BYTES that all ranks share, zero at the start of each mode. */
void *job_scratch(void);

/* Harm. These return once it has taken effect. A rank may kill or stop itself. */

void kill_rank(int rank); /* its death is then no failure */
void stop_rank(int rank);
void continue_rank(int rank);
void wait_until_stopped(int rank);
void wait_until_gone(int rank);
/* From now on this rank may end by any signal or exit status. A failed check still counts. */
void expect_death(void);
/* Makes a system call fail with `code` in this thread and those it starts, as a container does. */
void refuse_syscall(long number, int code);

/* Diverts this process's standard error. The second call restores it and returns what was written,
 * up to 64 KiB, valid until the next capture. */
void capture_stderr(void);
const char *captured_stderr(void);

int64_t now_ms(void);

/* The rest serves the macros above and job.c. */

_Noreturn void check_failed(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void check_equal(int64_t got, int64_t want, const char *what, const char *file, int line);
void check_status(tutti_status got, tutti_status want, const char *what, const char *file,
		  int line);
void check_contains(const char *text, const char *part, const char *file, int line);
void note_place(const char *file, int line);

/* What the ranks of one mode share with each other and with the test. Counters are futexes. */
struct scoreboard {
	struct board_rank {
		_Atomic pid_t pid;
		atomic_int stopped, gone; /* 0 or 1, set by the test's process */
		atomic_bool may_die, finished;
		const char *_Atomic file; /* of the last check of a status that it began */
		atomic_int line;
	} ranks[JOB_RANKS];
	atomic_int started, arrivals, gates[JOB_GATES];
	atomic_bool failing, failed; /* `failure` is claimed, and is complete */
	char failure[4096];
	_Alignas(64) char scratch[JOB_SCRATCH_BYTES];
};

void counter_add(atomic_int *counter, int amount);
/* The life of a freshly forked process: one rank, or all of them as threads. */
_Noreturn void rank_main(const struct job *job, struct scoreboard *board, unsigned mode, int rank,
			 int port);

#endif
