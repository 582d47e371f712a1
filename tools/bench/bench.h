/* The benchmark's measuring code, which `tutti bench` and the MPI peer in bench/ share so that one
 * method times every library. It takes types from the public headers, and reaches a library only
 * through struct bench_library. */
#ifndef TOOLS_BENCH_BENCH_H
#define TOOLS_BENCH_BENCH_H

#include "tools/options.h"

#include <stdio.h>
#include <time.h>
#include <tutti/collectives.h>
#include <tutti/messages.h>

enum {
	BENCH_SIZES_MAX = 256,
	BENCH_IN_FLIGHT_MAX = 100000,
	BENCH_ITERATIONS_MAX = 1000000,
	BENCH_MESSAGES_MAX = 4, /* that one call posts */
	BENCH_TYPES = TUTTI_BOOL + 1,
	BENCH_REDUCTIONS = TUTTI_BXOR + 1,
};

/* catalog.c lists what can be measured. */

enum bench_id {
	BENCH_ALLREDUCE,
	BENCH_REDUCE,
	BENCH_BROADCAST,
	BENCH_ALLGATHER,
	BENCH_GATHER,
	BENCH_SCATTER,
	BENCH_REDUCE_SCATTER,
	BENCH_ALLTOALL,
	BENCH_BARRIER,
	BENCH_PING_PONG,
	BENCH_ALLGATHERV,
	BENCH_GATHERV,
	BENCH_SCATTERV,
	BENCH_REDUCE_SCATTERV,
	BENCH_ALLTOALLV,
	BENCH_ALLREDUCE_COALESCED,
	BENCH_ALLGATHER_COALESCED,
	BENCH_REDUCE_SCATTER_COALESCED,
	BENCH_STREAM,
	BENCH_HALO,
	BENCH_CG,
	BENCH_OPERATIONS
};

enum bench_trait {
	BENCH_REDUCES = 1 << 0,
	BENCH_SCATTERS = 1 << 1,  /* the input has a block for each rank */
	BENCH_GATHERS = 1 << 2,   /* the output has a block for each rank */
	BENCH_FROM_ROOT = 1 << 3, /* only the root has an input */
	BENCH_TO_ROOT = 1 << 4,   /* only the root has an output */
	BENCH_UNEVEN = 1 << 5,
	BENCH_COALESCED = 1 << 6,
	BENCH_NEIGHBOURS =
		1 << 7, /* each buffer has a block for each of two neighbours in a ring */
	BENCH_APPLICATION =
		1 << 8, /* applications.c makes it from messages, the same for every library */
	BENCH_BLOCKING = 1 << 9, /* it cannot be posted */
};

struct bench_operation {
	const char *name;
	tutti_kind kind;
	unsigned traits;
};

extern const struct bench_operation bench_operations[BENCH_OPERATIONS];
extern const size_t bench_type_bytes[BENCH_TYPES];
/* Lists of names end with NULL. */
extern const char *const bench_type_names[BENCH_TYPES + 1];
extern const char *const bench_reductions[BENCH_REDUCTIONS + 1];

/* Returns the ratio of bus bandwidth to algorithm bandwidth, as nccl-tests defines it. */
double bench_bus_factor(enum bench_id id, int ranks);

/* plan.c parses what the user asked for. */

enum bench_measure {
	BENCH_TIME,
	BENCH_OVERLAP,
	BENCH_IDLE,
	BENCH_MEMORY,
	BENCH_START,
	BENCH_MEASURES
};

extern const char *const bench_measures[BENCH_MEASURES + 1];

struct bench_plan {
	bool wanted[BENCH_OPERATIONS];
	enum bench_measure measure;
	size_t sizes[BENCH_SIZES_MAX]; /* bytes */
	size_t size_count;
	tutti_type type;
	tutti_op op;
	int root;
	const char *algorithm; /* or NULL; replaced later by the library's spelling */
	bool library_memory;
	bool in_place;
	size_t in_flight;
	size_t parts;      /* of a coalesced call */
	size_t iterations; /* for each size; 0 to go by time_ms */
	int64_t time_ms;   /* for each size; for BENCH_IDLE, how late the last rank is */
	double late_us;    /* the last rank is busy for this long before it calls */
	double compute_us; /* each rank computes for about this long before each call */
	const char *json;  /* a path, "-" or NULL */
	int ranks;         /* how many to start, or 0 if this process is a rank */
	const char *turns; /* the path of the socket that hands out turns, or NULL */
	/* The longest round trip of a cache line at which two cores count as near. 0 turns the
	 * probe off. */
	int near_ns;
};

extern const struct command_spec bench_command;

struct parsed_options bench_plan_parse(struct bench_plan *plan, int argc, char **argv);

/* case.c sets up a case: one operation at one size, with this rank's buffers. */

enum {
	BENCH_PERIOD = 1021 /* in elements; a prime, so that a misplaced chunk is detected */
};

/* Data repeats, so that writing it is a memcpy and checking it a memcmp. */
struct bench_pattern {
	size_t width; /* bytes in an element */
	bool rounded; /* the last bit of a result depends on how the library divides */
	unsigned char input[BENCH_PERIOD * sizeof(uint64_t)];
	unsigned char result[BENCH_PERIOD * sizeof(uint64_t)];
};

/* A range of the output that comes from one source. */
struct bench_span {
	size_t count;
	size_t phase; /* where in the pattern it starts */
};

struct bench_case {
	const struct bench_plan *plan;
	const struct bench_library *library;
	enum bench_id id;
	size_t bytes;   /* the size that is reported: of the larger buffer, over all parts */
	size_t count;   /* the call's count argument; for uneven forms, the mean of `counts` */
	size_t *counts; /* the block for each rank */
	size_t calls;   /* in one iteration, each with buffers of its own */
	size_t parts;   /* in one call */
	tutti_part *parts_of_calls;
	size_t in_count; /* this rank's, in each part; 0 when it has no such buffer */
	size_t out_count;
	size_t own_offset;   /* the elements before this rank's block */
	size_t buffer_bytes; /* of all calls */
	bool in_place;
	struct bench_span *spans;
	size_t span_count;
	size_t turn; /* counts the fills of the inputs, and shifts the pattern */
	struct bench_pattern pattern;
};

/* A library under test. A function that fails prints the reason on standard error. */
struct bench_library {
	const char *name;
	int rank;
	int size;
	void *self;
	/* Optional: called once for each case, untimed. False if the library cannot run it. */
	bool (*prepare)(void *self, const struct bench_case *c);
	/* Makes one call and returns when it is done. */
	bool (*run)(void *self, const struct bench_case *c, const tutti_part *parts);
	/* Starts one call. At most plan->in_flight are started before `wait` ends them all. */
	bool (*post)(void *self, const struct bench_case *c, const tutti_part *parts);
	/* Starts a send or a receive of the plan's type, which `wait` also ends. */
	bool (*message)(void *self, const tutti_message *message);
	bool (*wait)(void *self);
	bool (*barrier)(void *self);
	/* An allreduce in place, with TUTTI_MAX or TUTTI_SUM. */
	bool (*combine)(void *self, double *values, size_t n, tutti_op op);
	/* For plan->library_memory. */
	void *(*alloc)(void *self, size_t bytes);
	void (*free)(void *self, void *memory);
	/* Optional: the time that this rank has spent on encryption so far. */
	int64_t (*encryption_ns)(void *self);
};

/* Rounds the requested size so that every block has whole elements. */
size_t bench_case_bytes(const struct bench_plan *plan, enum bench_id id, int ranks, size_t bytes);

/* Returns NULL after printing an error. */
struct bench_case *bench_case_open(const struct bench_plan *plan,
				   const struct bench_library *library, enum bench_id id,
				   size_t bytes);
void bench_case_close(struct bench_case *c);

/* bench_case_fill writes new data into every input. bench_case_check counts the output elements
 * that are wrong for that data. */
void bench_case_fill(struct bench_case *c);
size_t bench_case_check(const struct bench_case *c);

/* applications.c imitates programs: their patterns of messages, and their computation. */

/* These are the library's `post` and `run`, for every operation. */
bool bench_post(const struct bench_case *c, size_t call);
bool bench_run(const struct bench_case *c, size_t call);

/* Keeps this rank's core busy as --late and --compute ask, before one call. */
void bench_compute(const struct bench_case *c, size_t call);
/* How long an iteration would take if its calls took no time. */
double bench_compute_us(const struct bench_case *c);

/* pattern.c generates and checks the data. */

/* Makes a pattern for an operation that only moves data, so that the result equals the input. */
void bench_pattern_plain(struct bench_pattern *pattern, tutti_type type);
/* Makes this rank's operands, and their reduction over all ranks, which is the same in any
 * order. */
void bench_pattern_reduced(struct bench_pattern *pattern, tutti_type type, tutti_op op, int rank,
			   int ranks);
void bench_pattern_write(const struct bench_pattern *pattern, void *to, size_t count, size_t phase);
size_t bench_pattern_wrong(const struct bench_pattern *pattern, const void *at, size_t count,
			   size_t phase);

/* fairness.c takes turns with other benchmarks, and probes the distance between cores. */

struct bench_fairness {
	int turns;                      /* a socket, or -1 */
	struct bench_probe_page *probe; /* a page that both ranks map, or NULL */
	uint64_t increments;
};

#define BENCH_NO_FAIRNESS ((struct bench_fairness){.turns = -1})

/* Every rank sends one of these bytes to give up its turn. Any byte in reply starts its next
 * turn. */
enum bench_pause {
	BENCH_BEFORE_CASE = 'c',
	BENCH_WITHIN_CASE = 't',
};

/* Call bench_fairness_close even if bench_fairness_open fails. */
bool bench_fairness_open(struct bench_fairness *fairness, const struct bench_plan *plan,
			 const struct bench_library *library);
void bench_fairness_close(struct bench_fairness *fairness);
bool bench_await_turn(const struct bench_fairness *fairness, enum bench_pause pause);
/* Measures the round trip of a cache line. Both ranks call it together. Returns 0 if the probe is
 * off. */
double bench_round_trip_ns(struct bench_fairness *fairness, int rank);

/* Opens another process's descriptor. Returns -1 unless it is a memfd named "bench". */
int bench_open_theirs(int pid, int fd);
double bench_clock_us(clockid_t clock);

/* measure.c does the timing. Each time is that of one call on the slowest rank. */

/* Statistics of the iterations in which the cores were near, or far, both before and after. */
struct bench_share {
	size_t iterations;
	double time_us, low_us, high_us;
};

struct bench_result {
	size_t iterations;
	size_t wrong;       /* wrong elements of all ranks and iterations, including the warm-up */
	double time_us;     /* the median */
	double low_us;      /* the first quartile */
	double high_us;     /* the third quartile */
	double post_us;     /* BENCH_OVERLAP: the post before the sleep */
	double wait_us;     /* BENCH_OVERLAP: the wait after it */
	double cpu_share;   /* BENCH_IDLE: of one core, all threads together */
	double extra_bytes; /* BENCH_MEMORY: the process's peak, less the buffers */
	struct bench_share near, far;
};

bool bench_measure(struct bench_case *c, struct bench_fairness *fairness,
		   struct bench_result *result);

/* report.c writes the output, on rank 0 only. */

struct bench_report {
	FILE *table; /* or NULL */
	FILE *json;  /* or NULL */
	size_t rows;
	enum bench_id last;
};

bool bench_report_open(struct bench_report *report, const struct bench_plan *plan,
		       const struct bench_library *library);
void bench_report_row(struct bench_report *report, const struct bench_case *c,
		      const struct bench_result *result);
bool bench_report_close(struct bench_report *report);

/* Writes one line to standard error, and returns false. */
bool bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* sweep.c runs a whole plan. Every rank calls bench_sweep with the same plan. */

enum bench_outcome {
	BENCH_RIGHT,
	BENCH_WRONG,  /* it ran to the end, and every rank knows that a result was wrong */
	BENCH_FAILED, /* it stopped early, and other ranks may still wait for this one */
};

enum bench_outcome bench_sweep(const struct bench_plan *plan, const struct bench_library *library);

#endif
