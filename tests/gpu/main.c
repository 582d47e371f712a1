/* gpu_tests [PATTERN...] runs the cases whose names match a shell pattern, or all, and with
 * --machine only says what there is. This process never touches CUDA, which a forked rank could not
 * use afterwards. --list prints the names, and GPU_TESTS_SECONDS limits the time of each case. */
#include "tests/gpu/cases.h"
#include "tests/job.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct gpu_case *cases, **last = &cases;
static const struct gpu_case *running;

static struct machine {
	int devices;
	bool simulated, has_nccl;
	char words[1024];
} * machine;

void case_add(struct gpu_case *added)
{
	*last = added;
	last = &added->next;
}

static void connectivity(void)
{
	machine->devices = tutti_device_count();
	if (!machine->devices) {
		snprintf(machine->words, sizeof(machine->words), "%s", tutti_last_error());
		return;
	}
	machine->simulated = is_simulated();
	machine->has_nccl = tutti_nccl_available();
	snprintf(machine->words, sizeof(machine->words), "%d x %s, CUDA %d, NCCL %d",
		 machine->devices, tutti_device_name(0), tutti_driver_version(),
		 tutti_nccl_version());
}

static void run_rank(void)
{
	if (running->environment)
		putenv(running->environment);
	if (running->placement == OWN_GPUS)
		take_own_gpu(this_rank(), job_size());
	else if (running->placement != NO_CUDA)
		CHECK_OK(tutti_device_set(0));

	tutti_group *world = running->joins ? NULL : join_world();
	if (running->placement == ONE_GPU)
		CHECK_OK(tutti_group_set_backend(world, TUTTI_BACKEND_STAGING));
	running->body(world);
	if (!running->finalizes)
		CHECK_OK(tutti_finalize(world));
	if (machine->simulated && running->placement == OWN_GPUS && !running->devices)
		CHECK_THAT(DRIVER(sim_contexts)() == 1U << this_rank() % machine->devices,
			   "it has a context on another rank's device");
}

static const char *reason_to_skip(const struct gpu_case *test)
{
	if (test->simulated && !machine->simulated)
		return test->simulated;
	if (test->devices > machine->devices)
		return "it needs more devices";
	return test->placement == OWN_GPUS && !machine->has_nccl ? "there is no NCCL" : NULL;
}

static bool is_wanted(const struct gpu_case *test, char **patterns)
{
	bool wanted = !*patterns;

	for (; *patterns; patterns++)
		wanted |= fnmatch(*patterns, test->name, 0) == 0;
	return wanted;
}

static int seconds_for_a_case(void)
{
	const char *text = getenv("GPU_TESTS_SECONDS");

	return text ? (int)strtol(text, NULL, 10) : machine->simulated ? 240 : 90;
}

/* A real device takes about a second to start in each process, so it gets fewer modes. */
static const char *run_case(const struct gpu_case *test)
{
	unsigned modes =
		machine->simulated || full_run() ? test->modes : test->modes & BOTH_TRANSPORTS;

	running = test;
	return try_job(&(struct job){test->ranks, .raw = run_rank, .modes = modes,
				     .threads = test->threads, .seconds = seconds_for_a_case()});
}

int main(int argc, char **argv)
{
	int passed = 0, failed = 0, skipped = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1 && strcmp(argv[1], "--list") == 0) {
		for (const struct gpu_case *test = cases; test; test = test->next)
			puts(test->name);
		return 0;
	}
	machine = shared_memory(sizeof(*machine));

	const char *problem = try_job(&(struct job){1, .raw = connectivity});
	printf("# %s\n", problem ? problem : machine->words);
	if (argc > 1 && strcmp(argv[1], "--machine") == 0)
		return !machine->devices;
	for (const struct gpu_case *test = cases; test && machine->devices; test = test->next) {
		int64_t start = now_ms();

		if (!is_wanted(test, argv + 1))
			continue;
		if (reason_to_skip(test)) {
			printf("skip %s: %s\n", test->name, reason_to_skip(test));
			skipped++;
		} else if ((problem = run_case(test))) {
			printf("FAIL %s: %s\n", test->name, problem);
			failed++;
		} else {
			printf("ok   %s (%.1f s)\n", test->name, (double)(now_ms() - start) / 1000);
			passed++;
		}
	}
	printf("# %d passed, %d failed, %d skipped%s\n", passed, failed, skipped,
	       machine->simulated ? ", on the simulated driver" : "");
	return failed || !(passed + skipped);
}
