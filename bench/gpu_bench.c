/* gpu_bench staging|ipc|nccl MIB... times an allreduce of F32 on the device, as one rank of a job.
 *
 * Staging and IPC are timed as bench/gloo_peer.py times Gloo: one call in place, up to the stream's
 * end. NCCL is timed out of place and ten calls in a row, in turns with the same calls of bare
 * NCCL. A sample is the slowest rank's time, and the median is shown. Every size ends with a check
 * of the result. The libraries are loaded as Tutti loads them, so that it also runs on the
 * simulated ones.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tutti/tutti.h>

#define QUOTED(name) #name
#define CALL(library, name, ...) \
	require(((__typeof__(&(name)))find(library, QUOTED(name)))(__VA_ARGS__) == 0, \
		QUOTED(name) " failed")
#define CU(...) CALL("libcuda.so.1", __VA_ARGS__)
#define NCCL(...) CALL("libnccl.so.2", __VA_ARGS__)

enum {
	IN_A_ROW = 10,
	SAMPLES_MIN = 3,
	SAMPLES_MAX = 101,
	BUDGET_US = 2000000, /* for a size */
	MIB_MAX = 16384
};

static struct {
	tutti_group *world;
	CUstream stream;
	ncclComm_t bare; /* NULL for staging and IPC */
	tutti_backend backend;
	__typeof__(ncclAllReduce) *bare_allreduce;
	void *in, *out;
	size_t count;
} bench;

static void require(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "gpu_bench: %s\n", problem);
	exit(1);
}

static void check(tutti_status status)
{
	require(status == TUTTI_OK, tutti_last_error());
}

static void *find(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY), *symbol = handle ? dlsym(handle, name) : NULL;

	require(symbol, name);
	return symbol;
}

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* The time of one call, on the slowest rank. */
static double sample(bool bare, int calls)
{
	tutti_future *sums[IN_A_ROW];

	check(tutti_await(tutti_barrier(bench.world, NULL)));

	double start = now_us();
	for (int i = 0; i < calls && bare; i++)
		require(bench.bare_allreduce(bench.in, bench.out, bench.count, ncclFloat32, ncclSum,
					     bench.bare, bench.stream) == ncclSuccess,
			"ncclAllReduce failed");
	for (int i = 0; i < calls && !bare; i++) {
		sums[i] = tutti_allreduce(bench.world, bench.in, bench.out, bench.count, TUTTI_F32,
					  TUTTI_SUM, NULL);
		check(tutti_stream_wait(sums[i], NULL));
	}
	check(tutti_stream_synchronize(NULL));

	double us = (now_us() - start) / calls;
	for (int i = 0; i < calls && !bare; i++) {
		check(tutti_wait(sums[i], TUTTI_FOREVER));
		require(tutti_future_backend(sums[i]) == bench.backend,
			"another backend has run it");
		tutti_release(sums[i]);
	}
	check(tutti_await(tutti_allreduce(bench.world, &us, &us, 1, TUTTI_F64, TUTTI_MAX, NULL)));
	return us;
}

static void upload(void *to, float *host, int factor)
{
	for (size_t i = 0; i < bench.count; i++)
		host[i] = (float)(factor * (int)(i % 251));
	CU(cuMemcpy, (uintptr_t)to, (uintptr_t)host, bench.count * sizeof(float));
	check(tutti_device_synchronize());
}

static void verify(void)
{
	float *host = malloc(bench.count * sizeof(float));

	require(host, "there is no memory");
	upload(bench.out, host, 0);
	upload(bench.in, host, 1);
	sample(false, 1);
	CU(cuMemcpy, (uintptr_t)host, (uintptr_t)bench.out, bench.count * sizeof(float));
	for (size_t i = 0; i < bench.count; i++)
		require(host[i] == (float)(tutti_size(bench.world) * (int)(i % 251)),
			"a sum is wrong");
	free(host);
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), ascending);
	return (samples[count / 2] + samples[(count - 1) / 2]) / 2;
}

static void measure(size_t bytes)
{
	double ours[SAMPLES_MAX], theirs[SAMPLES_MAX], spent = 0;
	int calls = bench.bare ? IN_A_ROW : 1;
	CUdeviceptr memory;
	size_t count = 0;

	CU(cuMemAlloc, &memory, 2 * bytes);
	bench.in = (void *)memory; /* NOLINT(performance-no-int-to-ptr): as the API has it */
	bench.out = (char *)bench.in + (bench.bare ? bytes : 0);
	bench.count = bytes / sizeof(float);
	verify(); /* and warm up */
	if (bench.bare)
		sample(true, 1);
	for (; count < SAMPLES_MIN || (count < SAMPLES_MAX && spent < BUDGET_US); count++) {
		ours[count] = sample(false, calls);
		theirs[count] = bench.bare ? sample(true, calls) : 0;
		spent += (ours[count] + theirs[count]) * calls;
	}
	verify();
	CU(cuMemFree, memory);

	double us = median(ours, count), bare_us = median(theirs, count);
	if (tutti_rank(bench.world) == 0 && bench.bare)
		printf("%13zu %13.1f %13.1f %13.3f\n", bytes, us, bare_us, us / bare_us);
	else if (tutti_rank(bench.world) == 0)
		printf("%13zu %13.1f %13.3f\n", bytes, us, (double)bytes / us / 1e3);
}

/* NCCL refuses ranks that share a GPU, unless they pose as hosts. It then uses sockets. */
static void start_bare_nccl(void)
{
	int rank = tutti_rank(bench.world), size = tutti_size(bench.world);
	ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
	ncclUniqueId id;
	char host[32];

	snprintf(host, sizeof(host), "tutti-rank-%d", rank);
	if (size > tutti_device_count())
		setenv("NCCL_HOSTID", host, 1);
	if (rank == 0)
		NCCL(ncclGetUniqueId, &id);
	check(tutti_await(tutti_broadcast(bench.world, &id, sizeof(id), TUTTI_U8, 0, NULL)));
	config.blocking = 1;
	NCCL(ncclCommInitRankConfig, &bench.bare, size, id, rank, &config);
	bench.bare_allreduce = find("libnccl.so.2", "ncclAllReduce");
}

static size_t bytes_in(const char *mib)
{
	char *end;
	long number = strtol(mib, &end, 10);

	require(!*end && number > 0 && number <= MIB_MAX, "a size is from 1 to 16384 MiB");
	return (size_t)number << 20;
}

int main(int argc, char **argv)
{
	bool nccl = argc > 1 && strcasecmp(argv[1], "nccl") == 0;
	bool ipc = argc > 1 && strcasecmp(argv[1], "ipc") == 0;

	require(argc > 2 && (nccl || ipc || strcasecmp(argv[1], "staging") == 0),
		"usage: gpu_bench staging|ipc|nccl MIB...");
	for (int i = 2; i < argc; i++)
		bytes_in(argv[i]);
	setvbuf(stdout, NULL, _IOLBF, 0); /* so that a run which is killed leaves its rows */
	check(tutti_device_count() ? tutti_init(NULL, &bench.world) : TUTTI_UNSUPPORTED);

	int size = tutti_size(bench.world), devices = tutti_device_count();
	check(tutti_device_set(tutti_rank(bench.world) % devices));
	bench.backend = nccl ? TUTTI_BACKEND_NCCL : ipc ? TUTTI_BACKEND_IPC : TUTTI_BACKEND_STAGING;
	check(tutti_group_set_backend(bench.world, bench.backend));
	CU(cuStreamCreate, &bench.stream, CU_STREAM_NON_BLOCKING);
	check(tutti_stream_set(bench.stream));
	if (nccl)
		start_bare_nccl();
	if (tutti_rank(bench.world) == 0)
		printf("# %s allreduce, %d ranks on %d x %s\n#    size (B)     time (us) %s\n",
		       nccl  ? "NCCL"
		       : ipc ? "IPC"
			     : "staged",
		       size, size < devices ? size : devices, tutti_device_name(0),
		       nccl ? "    bare (us)  Tutti / bare" : " algbw (GB/s)");
	for (int i = 2; i < argc; i++)
		measure(bytes_in(argv[i]));
	if (nccl)
		NCCL(ncclCommAbort, bench.bare);
	check(tutti_finalize(bench.world));
	return 0;
}
