/* Runs the cases of gpu/ on the simulated driver, and tests what is left without any driver. */
#include "coll/run/run.h"
#include "gpu/cuda/libraries.h"
#include "tests/harness.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(gpu, .timeout = 600);

#ifndef TUTTI_GPU_TESTS_DIR
#define TUTTI_GPU_TESTS_DIR ""
#define TUTTI_CUDA_INCLUDE ""
#endif

static char output[65536];

/* Returns its exit status, and leaves what it wrote in `output`. */
static int run(char *const *arguments)
{
	posix_spawn_file_actions_t actions;
	FILE *file = tmpfile();
	int status;
	pid_t pid;

	cr_assert(file);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(file), STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fileno(file), STDERR_FILENO);
	cr_assert_eq(posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ), 0);
	cr_assert_eq(waitpid(pid, &status, 0), pid);
	posix_spawn_file_actions_destroy(&actions);
	rewind(file);
	output[fread(output, 1, sizeof(output) - 1, file)] = '\0';
	fclose(file);
	return status;
}

static void need_toolkit(void)
{
	if (!*TUTTI_GPU_TESTS_DIR)
		cr_skip_test("the simulated driver needs the headers of CUDA and NCCL");
}

static int simulate(char *pattern)
{
	need_toolkit();
	setenv("LD_LIBRARY_PATH", TUTTI_GPU_TESTS_DIR "/sim", 1);
	return run((char *[]){TUTTI_GPU_TESTS_DIR "/gpu_tests", pattern, NULL});
}

#define SIMULATED(suite) \
	Test(gpu, simulated_##suite) \
	{ \
		cr_assert(simulate(#suite "/*") == 0 && \
				  strstr(output, " 0 skipped, on the simulated"), \
			  "%s", output); \
	}

SIMULATED(blocking)
SIMULATED(endings)
SIMULATED(futures)
SIMULATED(graphs)
SIMULATED(ipc)
SIMULATED(messages)
SIMULATED(nccl)
SIMULATED(order)
SIMULATED(reference)
SIMULATED(staging)
SIMULATED(strictness)
SIMULATED(toolbox)

Test(gpu, tests_fail_if_a_stream_does_not_wait)
{
	static char *const mutations[][2] = {
		{"high", "order/staging_waits_for_earlier_work"},
		{"high", "order/nccl_waits_for_earlier_work"},
		{"high", "order/later_work_waits_for_staging"},
		{"normal", "order/later_work_waits_for_staging"},
		{"normal", "order/later_work_waits_for_nccl"},
	};

	for (size_t i = 0; i < sizeof(mutations) / sizeof(mutations[0]); i++) {
		setenv("TUTTI_SIM_DROP_WAITS", mutations[i][0], 1);
		cr_assert(simulate(mutations[i][1]) != 0 &&
				  (strstr(output, "element") || strstr(output, "not 'pending'")),
			  "without the waits of %s priority:\n%s", mutations[i][0], output);
	}
}

Test(gpu, planted_bugs_are_caught)
{
	need_toolkit();
	if (!full_run())
		cr_skip_test("it builds the library for each bug; TUTTI_TEST_FULL=1 runs it");
#ifdef __SANITIZE_ADDRESS__
	cr_skip_test("the build without sanitizers runs it");
#endif
	unsetenv("TUTTI_TEST_FULL");
	cr_assert_eq(run((char *[]){"python3", "-B", (TUTTI_SOURCE_DIR "/tests/gpu/plants.py"),
				    TUTTI_BUILD_DIR, NULL}),
		     0, "%s", output);
}

/* Both tables have the time in column 2. */
static int judge(const char *ours, const char *theirs, const char *most)
{
	char script[] = "exec \"$0\" test \"$1\" <(echo \"$2\") 2 <(echo \"$3\") 2";

	return run((char *[]){"bash", "-c", script, (TUTTI_SOURCE_DIR "/tests/gpu/target.sh"),
			      (char *)most, (char *)ours, (char *)theirs, NULL});
}

Test(gpu, a_missed_or_unmeasured_speed_target_fails)
{
	cr_assert_eq(judge("1024 9\n67108864 104.9", "67108864 100", "1.05"), 0, "%s", output);
	cr_assert_neq(judge("67108864 105.1", "67108864 100", "1.05"), 0, "%s", output);
	cr_assert_neq(judge("67108864 51", "67108864 100", "0.5"), 0, "%s", output);
	cr_assert_neq(judge("1024 1", "67108864 100", "0.5"), 0, "%s", output);
	cr_assert_neq(judge("67108864 1", "", "0.5"), 0, "%s", output);
}

Test(gpu, the_ptx_is_made_from_the_present_sources)
{
	cr_assert_eq(run((char *[]){TUTTI_SOURCE_DIR "/gpu/kernels/generate.sh", "--check", NULL}),
		     0, "%s", output);
}

Test(gpu, the_kernels_assemble)
{
	char path[] = "/tmp/tutti-ptx-XXXXXX", ptxas[] = TUTTI_CUDA_INCLUDE "/../bin/ptxas";

	if (access(ptxas, X_OK))
		cr_skip_test("there is no ptxas");
	close(mkstemp(path));
	setenv("TUTTI_SIM_PTX", path, 1);

	int status = simulate("toolbox/the_kernel*");
	if (status == 0)
		status = run((char *[]){ptxas, "-v", "-arch=sm_90", "-o", "/dev/null", path, NULL});
	unlink(path);
	cr_assert(status == 0 && strstr(output, "tutti_spin"), "%s", output);
}

static const char *reason;

#define CHECK_UNSUPPORTED(call) \
	(CHECK_STATUS(call, TUTTI_UNSUPPORTED), CHECK_CONTAINS(tutti_last_error(), reason))

static void has_no_gpu(tutti_group *world)
{
	char state[TUTTI_RANDOM_STATE_BYTES] = "";
	uint32_t word = 1;
	uint64_t seed;
	void *pointer;
	int device;

	CHECK_EQ(tutti_device_count(), 0);
	CHECK_CONTAINS(tutti_last_error(), reason);
	CHECK(!tutti_device_name(0) && !tutti_device_has_half(0) && !tutti_nccl_available());
	CHECK(tutti_device_of(&word) == TUTTI_NO_DEVICE && tutti_pinned_bytes() == 0);
	CHECK_UNSUPPORTED(tutti_await(tutti_event_future(world, &word)));
	CHECK_UNSUPPORTED(tutti_await(tutti_stream_future(world, NULL)));
	CHECK_UNSUPPORTED(tutti_group_set_backend(world, TUTTI_BACKEND_NCCL));
	CHECK_UNSUPPORTED(tutti_device_get(&device));
	CHECK_UNSUPPORTED(tutti_device_set(0));
	CHECK_UNSUPPORTED(tutti_device_synchronize());
	CHECK_UNSUPPORTED(tutti_stream_get(&pointer));
	CHECK_UNSUPPORTED(tutti_stream_set(NULL));
	CHECK_UNSUPPORTED(tutti_stream_synchronize(NULL));
	CHECK_UNSUPPORTED(tutti_stream_spin(NULL, 1));
	CHECK_UNSUPPORTED(tutti_blas_handle(&pointer));
	CHECK_UNSUPPORTED(tutti_pinned_alloc(1, &pointer));
	CHECK_UNSUPPORTED(tutti_pinned_free(&word, NULL));
	CHECK_UNSUPPORTED(tutti_pinned_trim());
	CHECK_UNSUPPORTED(tutti_pinned_lock());
	CHECK_UNSUPPORTED(tutti_pinned_unlock());
	CHECK_UNSUPPORTED(tutti_random_seed(TUTTI_ALL_DEVICES, 1));
	CHECK_UNSUPPORTED(tutti_random_seed_from_entropy(0));
	CHECK_UNSUPPORTED(tutti_random_initial_seed(0, &seed));
	CHECK_UNSUPPORTED(tutti_random_save(0, state, sizeof(state)));
	CHECK_UNSUPPORTED(tutti_random_restore(0, state, sizeof(state)));
	CHECK_UNSUPPORTED(tutti_random_bits(&word, 1, NULL));
	CHECK_UNSUPPORTED(tutti_random_uniform(&word, 1, TUTTI_F32, NULL));
	CHECK_UNSUPPORTED(tutti_random_normal(&word, 1, TUTTI_F32, 0, 1, NULL));

	tutti_group *other;
	CHECK_UNSUPPORTED(
		tutti_init(TUTTI_CONFIG(.world_size = 1, .backend = TUTTI_BACKEND_NCCL), &other));

	tutti_future *sum = tutti_allreduce(world, &word, &word, 1, TUTTI_U32, TUTTI_SUM, NULL);
	CHECK_UNSUPPORTED(tutti_stream_wait(sum, NULL));
	CHECK_AWAIT(sum);
	CHECK_EQ(word, 2);
}

Test(gpu, without_a_driver_the_toolbox_says_why)
{
	if (dlopen("libcuda.so.1", RTLD_LAZY))
		cr_skip_test("this machine has a driver");
	reason = "there is no CUDA driver: libcuda.so.1";
	RUN(2, has_no_gpu);
	cr_assert(tutti_driver_version() == 0 && !tutti_driver_sufficient());
}

static void brings_its_own_driver(tutti_group *world)
{
	CUdeviceptr address;

	CHECK_EQ(tutti_device_count(), 0);

	void *driver = dlopen(TUTTI_GPU_TESTS_DIR "/sim/libcuda.so.1", RTLD_LAZY);
	CHECK(driver);
	CHECK_OK(tutti_device_set(1));

	__typeof__(cuda.cuMemAlloc_v2) allocate = dlsym(driver, "cuMemAlloc_v2");
	CHECK_EQ(allocate(&address, 4), CUDA_SUCCESS);

	void *word = (void *)address; /* NOLINT(performance-no-int-to-ptr): as the API has it */
	CHECK_EQ(tutti_device_of(word), 1);
	CHECK_AWAIT(tutti_allreduce(world, word, word, 1, TUTTI_U32, TUTTI_BOR, NULL));
}

Test(gpu, a_driver_may_come_after_it_was_missed)
{
	need_toolkit();
	if (dlopen("libcuda.so.1", RTLD_LAZY))
		cr_skip_test("this machine has a driver");
	RUN(2, brings_its_own_driver);
}

/* With TUTTI_PROGRESS=caller, the last rank to call finds the other's data unread in its link. */
static void sums_host_memory_in_turn(tutti_group *world)
{
	CHECK(dlopen(TUTTI_GPU_TESTS_DIR "/sim/libcuda.so.1", RTLD_LAZY));
	CHECK_OK(tutti_device_set(0));
	CHECK_AWAIT(tutti_barrier(world, NULL));
	meet_driving(world);
	CHECK_AWAIT(tutti_timer(world, 1));
	meet();

	/* Only the driver can tell that the mapping is host memory. */
	int32_t on_stack;
	int32_t *mapped = mmap(NULL, sizeof(*mapped), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int32_t *words[] = {&on_stack, mapped};
	CHECK(mapped != MAP_FAILED);
	for (size_t i = 0; i < LENGTH(words); i++) {
		tutti_future *sum = NULL;

		*words[i] = this_rank() + 1;
		for (int turn = 0; turn < 2; turn++) {
			if (this_rank() == turn)
				sum = tutti_allreduce(world, words[i], words[i], 1, TUTTI_I32,
						      TUTTI_SUM, NULL);
			meet();
		}
		CHECK_THAT(this_rank() == 0 || !op_of(sum), "buffer %zu: made a record", i);
		CHECK_AWAIT(sum);
		CHECK_EQ(*words[i], 3);
		meet();
	}
	munmap(mapped, sizeof(*mapped));
}

Test(gpu, host_memory_takes_the_fast_path_while_a_driver_is_loaded)
{
	need_toolkit();
	RUN(2, sums_host_memory_in_turn, .modes = MODE_SHM | MODE_CALLER);
}

Test(gpu, a_driver_without_devices_is_told_apart)
{
	need_toolkit();
	setenv("TUTTI_SIM_DEVICES", "0", 1);
	cr_assert(dlopen(TUTTI_GPU_TESTS_DIR "/sim/libcuda.so.1", RTLD_LAZY), "%s", dlerror());
	reason = "CUDA_ERROR_NO_DEVICE";
	RUN(2, has_no_gpu);
	cr_assert(tutti_driver_sufficient());
}

Test(gpu, the_toolkits_stub_is_no_driver)
{
	if (!dlopen(TUTTI_CUDA_INCLUDE "/../lib64/stubs/libcuda.so", RTLD_LAZY))
		cr_skip_test("there is no stub");
	reason = "stub";
	RUN(2, has_no_gpu);
}

#define CALL_NAME(result, name, ...) #name,

static void check_exports(const char *path, const char *const *names)
{
	void *library = dlopen(path, RTLD_LAZY);

	if (!library)
		cr_skip_test("%s", dlerror());
	for (; *names; names++)
		cr_assert(dlsym(library, *names), "%s", dlerror());
}

Test(gpu, the_real_libraries_export_what_is_loaded)
{
#define CHECK_EXPORTS(file, CALLS) \
	check_exports(TUTTI_CUDA_INCLUDE "/../lib64/" file, (const char *[]){CALLS(CALL_NAME) NULL})

	CHECK_EXPORTS("stubs/libcuda.so", CUDA_CALLS);
	CHECK_EXPORTS("libnccl.so", NCCL_CALLS);
	if (tutti_nccl_version() >= 22700)
		CHECK_EXPORTS("libnccl.so", NCCL_NEWER_CALLS);
	CHECK_EXPORTS("libcurand.so", CURAND_CALLS);
	CHECK_EXPORTS("libcublas.so", CUBLAS_CALLS);
	cr_assert_geq(tutti_nccl_version(), 21800);
}
