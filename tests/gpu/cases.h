/* The GPU tests are written once, against the public API, and run on any driver. They are a program
 * of their own, since a GPU machine need not have Criterion. A case is a job of tests/rank.h:
 *
 *	CASE(suite, name, ranks, other fields of struct gpu_case)
 *	{
 *		... runs on every rank, with `world` ...
 *	} */
#ifndef TESTS_GPU_CASES_H
#define TESTS_GPU_CASES_H

#include "tests/gpu/kit.h"

enum placement {
	ONE_GPU,    /* all ranks are on device 0, and the world is set to staging */
	SHARED_GPU, /* the same, with the default backend */
	OWN_GPUS,   /* and there is NCCL. Where GPUs are few, ranks pose as hosts of their own. */
	NO_CUDA,    /* the driver is not even loaded */
};

struct gpu_case {
	const char *name;
	void (*body)(tutti_group *world);
	int ranks;
	enum placement placement;
	unsigned modes;
	int devices;           /* that it needs, if a rank uses more than its own */
	const char *simulated; /* why it needs the simulated driver */
	bool joins;            /* by itself, so that `world` is NULL at first */
	bool finalizes;        /* by itself */
	bool threads;
	char *environment; /* one variable, as NAME=VALUE */
	struct gpu_case *next;
};

#define INJECTS "it injects failures"
#define COUNTS "it counts the calls of the driver or of NCCL"

void case_add(struct gpu_case *added);

#define CASE(suite, title, ...) \
	static void suite##_##title(tutti_group *world); \
	__attribute__((constructor)) static void add_##suite##_##title(void) \
	{ \
		static struct gpu_case added = {#suite "/" #title, suite##_##title, \
						.ranks = __VA_ARGS__}; \
\
		case_add(&added); \
	} \
	static void suite##_##title(__attribute__((unused)) tutti_group *world)

#endif
