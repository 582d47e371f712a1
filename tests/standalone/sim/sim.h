/* The simulated world: one virtual clock, one source of chance, and processes that take turns.
 * Nothing else decides what happens, so a seed always gives the same run. */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/span.h"
#include "runtime/base/table.h"
#include "runtime/loop/timers.h"

#include <errno.h>
#include <setjmp.h>

/* Defines what the library gets in place of a function of the C library. CMakeLists.txt finds these
 * lines, and has the linker make the exchange. */
#define SIMULATED(type, name, ...) \
	__typeof__(name) __wrap_##name; \
	type __wrap_##name(__VA_ARGS__)

static inline int refuse_with(int code)
{
	errno = code;
	return -1;
}

enum {
	SIM_RANKS_MAX = 16384,
	FIRST_PID = 1000,
	USER_ID = 500,
	NETWORKS = 3, /* each host has an interface on each: eth0, eth1 and eth2 */
};

struct process {
	int rank, host;
	bool cut_off;          /* on the far side of the partition, once there is one */
	bool ended;            /* it has returned, or has been killed */
	int64_t stalled_until; /* it is stopped, or busy with something else */

	struct timer turn;
	bool started, blocked;
	jmp_buf context;
	void *fake_stack; /* AddressSanitizer's */

	int binds; /* to a free port */
	struct file **files;
	size_t file_count, first_free;
	struct list blocks;   /* its allocations */
	struct list sessions; /* of TLS */

	size_t bytes, mappings, connections; /* that it holds now */
	int64_t wire_free_at;
	size_t sends, bytes_sent; /* on sockets, so far */
};

/* What differs between runs, below the library. Times are in nanoseconds. */
struct conditions {
	int64_t tick;        /* the longest that a system call takes */
	int64_t byte_ps;     /* if not 0: a process sends a byte in this many picoseconds, and every
				delay is the longest */
	int64_t latency;     /* the longest that the slowest connection takes */
	size_t socket_bytes; /* in each of a socket's two buffers */
	unsigned
		short_every; /* one read, write or delivery in this many is cut short; 0 for none */
	/* Rank r is bound to CPU r % cpus of its host. With 0 CPUs, nothing is known about them. */
	int cpus, cpus_per_cache, cpus_per_node;
};

extern struct sim {
	uint64_t seed, chance;
	uint64_t fingerprint; /* of everything that has been traced */
	bool tracing, failed;
	struct conditions conditions;

	int64_t now;
	struct timers timers;
	int size, running;
	struct process *processes;
	struct process *current; /* NULL while a timer runs */
	void (*program)(struct process *);
	void (*observe)(
		struct process *); /* optional: called whenever a process could lose its turn */
} sim;

/* Chance. Each advances the state that it is given. */

static inline uint64_t draw(uint64_t *state, uint64_t below)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 31) * 0xd6e8feb86659fd93;
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
	return (uint64_t)((unsigned __int128)(x ^ x >> 32) * below >> 64);
}

static inline bool one_in(uint64_t *state, uint64_t n)
{
	return n && draw(state, n) == 0;
}

/* From 1 to `most`, with every order of magnitude about as likely. */
static inline int64_t draw_scale(uint64_t *state, int64_t most)
{
	uint64_t halvings = draw(state, 64 - (uint64_t)__builtin_clzl((uint64_t)most));

	return 1 + (int64_t)draw(state, (uint64_t)most >> halvings);
}

/* process.c */

void sim_begin(uint64_t seed, int size, struct conditions conditions);
/* Runs `program` in every process, until all have ended or an invariant is broken. */
void sim_run(void (*program)(struct process *));
void sim_end(void);

void sim_after(struct timer *timer, int64_t ns, void (*fire)(struct timer *));
void trace(const char *format, ...) PRINTF(1, 2);
/* Reports a broken invariant, which ends the run. */
void report_violation(const char *invariant, const char *format, ...) PRINTF(2, 3);
/* The same in a process, which goes no further. */
#define violation(...) (report_violation(__VA_ARGS__), process_halt())

/* The current process lets time pass. */
void process_pause(int64_t ns);
void process_tick(void);
/* Likewise, but process_wake ends it early. */
void process_block(int64_t until);
void process_wake(struct process *process);
_Noreturn void process_halt(void);
/* Only from a timer. */
void process_kill(struct process *process);

/* memory.c: the simulator's own memory is zeroed, and counts against no process. */
void *sim_alloc(size_t bytes);
void sim_free(void *memory);
void memory_reclaim(struct process *process);

/* openssl.c */
void sessions_reclaim(struct process *process);

#endif
