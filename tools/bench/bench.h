/* The benchmark's measuring code, which `tutti bench` and the MPI peer in bench/ share so that one
 * method times every library. It takes types from the public headers, and reaches a library only
 * through struct bench_library. */
#ifndef TOOLS_BENCH_BENCH_H
#define TOOLS_BENCH_BENCH_H

#include "tools/options.h"

#include <stdio.h>
#include <time.h>
#include <tutti/collectives.h>

enum {
	BENCH_SIZES_MAX = 256,
	BENCH_IN_FLIGHT_MAX = 100000,
	BENCH_ITERATIONS_MAX = 1000000,
	BENCH_TYPES = TUTTI_BOOL + 1,
	BENCH_REDUCTIONS = TUTTI_BXOR + 1,
};

/* What can be measured: catalog.c. */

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

/* What turns algorithm bandwidth into bus bandwidth, as nccl-tests defines it. */
double bench_bus_factor(enum bench_id id, int ranks);

/* What the user asked for: plan.c. */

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
	const char *algorithm; /* or NULL; as typed, until the library's spelling replaces it */
	bool library_memory;
	bool in_place;
	size_t in_flight;
	size_t parts;      /* of a coalesced call */
	size_t iterations; /* for each size; 0 to go by time_ms */
	int64_t time_ms;   /* for each size; for BENCH_IDLE, how late the last rank is */
	const char *json;  /* a path, "-" or NULL */
	int ranks;         /* to start, or 0 when this process is a rank */
	const char *turns; /* the socket at which they are handed out, or NULL */
	int near_ns;       /* a cache line's longest round trip between near cores; 0: no probe */
};

extern const struct command_spec bench_command;

struct parsed_options bench_plan_parse(struct bench_plan *plan, int argc, char **argv);

/* One operation at one size, with this rank's buffers: case.c. */

enum {
	BENCH_PERIOD = 1021 /* elements; a prime, so that a misplaced chunk shows */
};

/* Data repeats, so that writing it is a memcpy and checking it a memcmp. */
struct bench_pattern {
	size_t width; /* bytes in an element */
	bool rounded; /* the last bit of a result depends on how the library divides */
	unsigned char input[BENCH_PERIOD * sizeof(uint64_t)];
	unsigned char result[BENCH_PERIOD * sizeof(uint64_t)];
};

/* A run of the output that comes from one place. */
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
	size_t turn; /* how often the inputs were written; it shifts the pattern */
	struct bench_pattern pattern;
};

/* A library under test. A function that fails has said why on standard error. */
struct bench_library {
	const char *name;
	int rank;
	int size;
	void *self;
	/* Optional; called once for each case, untimed. False if the library cannot do it. */
	bool (*prepare)(void *self, const struct bench_case *c);
	/* Makes one call and returns when it is done. */
	bool (*run)(void *self, const struct bench_case *c, const tutti_part *parts);
	/* Starts one call. At most plan->in_flight are started before `wait` ends them all. */
	bool (*post)(void *self, const struct bench_case *c, const tutti_part *parts);
	bool (*wait)(void *self);
	bool (*barrier)(void *self);
	/* An allreduce in place, with TUTTI_MAX or TUTTI_SUM. */
	bool (*combine)(void *self, double *values, size_t n, tutti_op op);
	/* For plan->library_memory. */
	void *(*alloc)(void *self, size_t bytes);
	void (*free)(void *self, void *memory);
};

/* The bytes that a case really has when `bytes` are asked for: whole elements in every block. */
size_t bench_case_bytes(const struct bench_plan *plan, enum bench_id id, int ranks, size_t bytes);

/* NULL after saying why. */
struct bench_case *bench_case_open(const struct bench_plan *plan,
				   const struct bench_library *library, enum bench_id id,
				   size_t bytes);
void bench_case_close(struct bench_case *c);

/* Writes new data into every input; counts the output elements that do not follow from it. */
void bench_case_fill(struct bench_case *c);
size_t bench_case_check(const struct bench_case *c);

/* The data itself: pattern.c. */

/* Data to be moved: the result is the input. */
void bench_pattern_plain(struct bench_pattern *pattern, tutti_type type);
/* This rank's operands, and their reduction over all ranks, which no order of steps can change. */
void bench_pattern_reduced(struct bench_pattern *pattern, tutti_type type, tutti_op op, int rank,
			   int ranks);
void bench_pattern_write(const struct bench_pattern *pattern, void *to, size_t count, size_t phase);
size_t bench_pattern_wrong(const struct bench_pattern *pattern, const void *at, size_t count,
			   size_t phase);

/* Turns, and the distance between cores: stage.c. */

struct bench_stage {
	int turns;                 /* a socket, or -1 */
	struct bench_court *court; /* a page that both ranks map, or NULL */
	uint64_t hits;
};

#define BENCH_NO_STAGE ((struct bench_stage){.turns = -1})

/* The byte that every rank sends when it gives up its turn. Any byte gives it the next. */
enum bench_pause {
	BENCH_BEFORE_CASE = 'c',
	BENCH_WITHIN_CASE = 't',
};

/* It is closed even if it has not opened. */
bool bench_stage_open(struct bench_stage *stage, const struct bench_plan *plan,
		      const struct bench_library *library);
void bench_stage_close(struct bench_stage *stage);
bool bench_await_turn(const struct bench_stage *stage, enum bench_pause pause);
/* Both ranks call it together. 0 without a probe. */
double bench_round_trip_ns(struct bench_stage *stage, int rank);

/* Opens another process's descriptor, if that is a memfd named "bench"; else -1. */
int bench_open_theirs(int pid, int fd);
double bench_clock_us(clockid_t clock);

/* Timing: measure.c. Times are for one call, and the slowest rank's. */

/* Of the iterations before and after which the cores were equally far apart. */
struct bench_share {
	size_t iterations;
	double time_us, low_us, high_us;
};

struct bench_result {
	size_t iterations;
	size_t wrong;       /* elements, over all ranks and iterations, the warm-up too */
	double time_us;     /* the median */
	double low_us;      /* the first quartile */
	double high_us;     /* the third */
	double post_us;     /* BENCH_OVERLAP: the post before the sleep */
	double wait_us;     /* BENCH_OVERLAP: the wait after it */
	double cpu_share;   /* BENCH_IDLE: of one core, all threads together */
	double extra_bytes; /* BENCH_MEMORY: the process's peak, less the buffers */
	struct bench_share near, far;
};

bool bench_measure(struct bench_case *c, struct bench_stage *stage, struct bench_result *result);

/* Output: report.c. Only rank 0 has any. */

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

/* The whole of a rank's work: sweep.c. Every rank calls it with the same plan. */

enum bench_outcome {
	BENCH_RIGHT,
	BENCH_WRONG,  /* it ran to the end, and every rank knows that a result was wrong */
	BENCH_FAILED, /* it stopped early, and other ranks may still wait for this one */
};

enum bench_outcome bench_sweep(const struct bench_plan *plan, const struct bench_library *library);

#endif
