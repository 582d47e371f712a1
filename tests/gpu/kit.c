/* The driver is reached by dlsym, so that tests can also show when it is not loaded. */
#include "tests/gpu/kit.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *symbol_in(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY);
	void *symbol = handle ? dlsym(handle, name) : NULL;

	CHECK_THAT(symbol, "%s", dlerror());
	return symbol;
}

bool is_simulated(void)
{
	void *handle = dlopen("libcuda.so.1", RTLD_LAZY);

	return handle && dlsym(handle, "sim_settle");
}

void let_streams_run(void)
{
	if (is_simulated())
		DRIVER(sim_settle)();
	else
		usleep(50000);
}

void take_own_gpu(int rank, int size)
{
	char host[32];

	CHECK_OK(tutti_device_set(rank % tutti_device_count()));
	if (tutti_device_count() >= size)
		return;
	snprintf(host, sizeof(host), "tutti-rank-%d", rank);
	setenv("NCCL_HOSTID", host, 1);
}

void *device_alloc(size_t bytes)
{
	CUdeviceptr address;

	CU(cuMemAlloc, &address, bytes + !bytes);
	return (void *)address; /* NOLINT(performance-no-int-to-ptr): as the API has it */
}

void device_free(void *memory)
{
	CU(cuMemFree, (uintptr_t)memory);
}

/* A copy from pageable memory may return before it has reached the device. */
void copy_now(void *to, const void *from, size_t bytes)
{
	if (!bytes)
		return;
	CU(cuMemcpy, (uintptr_t)to, (uintptr_t)from, bytes);
	CU(cuStreamSynchronize, NULL);
}

void copy_later(void *to, const void *from, size_t bytes, CUstream stream)
{
	CU(cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, bytes, stream);
}

CUstream stream_new(void)
{
	CUstream stream;

	CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
	return stream;
}

static int32_t *ramp_new(size_t count, int32_t base, int32_t step)
{
	int32_t *ramp = malloc((count + 1) * sizeof(*ramp));

	CHECK(ramp);
	for (size_t i = 0; i < count; i++)
		ramp[i] = base + step * (int32_t)(i % 1000) + step * (int32_t)(i / 50000);
	return ramp;
}

void ramp_write(int32_t *buffer, size_t count, int32_t base, int32_t step)
{
	int32_t *ramp = ramp_new(count, base, step);

	copy_now(buffer, ramp, count * sizeof(*ramp));
	free(ramp);
}

int32_t *ramp_on_device(size_t count, int32_t base, int32_t step)
{
	int32_t *buffer = device_alloc(count * sizeof(*buffer));

	ramp_write(buffer, count, base, step);
	return buffer;
}

void ramp_check(const int32_t *buffer, size_t count, int32_t base, int32_t step, const char *file,
		int line)
{
	int32_t *want = ramp_new(count, base, step), *got = ramp_new(count, 0, 0);

	copy_now(got, buffer, count * sizeof(*got));
	for (size_t i = 0; i < count; i++)
		if (got[i] != want[i])
			check_failed(file, line, "element %zu of %zu is %d, not %d", i, count,
				     got[i], want[i]);
	free(want);
	free(got);
}

tutti_future *sum_of(tutti_group *group, int32_t *buffer, size_t count,
		     const tutti_options *options)
{
	return tutti_allreduce(group, buffer, buffer, count, TUTTI_I32, TUTTI_SUM, options);
}

tutti_backend check_sum(tutti_group *group, size_t count)
{
	int size = tutti_size(group);
	int32_t *buffer = ramp_on_device(count, tutti_rank(group), 1);
	tutti_future *sum = sum_of(group, buffer, count, NULL);

	CHECK_OK(tutti_wait(sum, TUTTI_FOREVER));
	CHECK_RAMP(buffer, count, size * (size - 1) / 2, size);

	tutti_backend backend = tutti_future_backend(sum);
	tutti_release(sum);
	device_free(buffer);
	return backend;
}

/* Pinned memory has the same address on the device. */
struct held hold_stream(void)
{
	struct held held = {.stream = stream_new()};

	CU(cuMemHostAlloc, (void **)&held.word, sizeof(*held.word),
	   CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
	*held.word = 0;
	CU(cuStreamWaitValue32, held.stream, (uintptr_t)held.word, 1, CU_STREAM_WAIT_VALUE_GEQ);
	return held;
}

void hold_open(struct held held)
{
	*held.word = 1;
}
