/* The driver is reached by dlsym, so that tests can also show when it is not loaded. */
#include "tests/gpu/kit.h"

#include "tests/coll/model/model.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

void expect_backend(tutti_future *future, tutti_backend backend)
{
	CHECK_OK(tutti_wait(future, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_backend(future), backend);
	tutti_release(future);
}

/* One rank's reason may reach another before that has found the same. */
void expect_unsupported(tutti_future *future, const char *reason)
{
	tutti_status status = tutti_await(future);

	CHECK_CONTAINS(tutti_last_error(), status == TUTTI_ABORTED ? "not supported" : reason);
	CHECK(status == TUTTI_UNSUPPORTED || status == TUTTI_ABORTED);
}

/* A quarter of the elements keep only their first bits, which makes zeros and infinities. */
static void fill_with_bits(unsigned char *bytes, size_t count, size_t width, uint64_t seed)
{
	static const uint16_t special[] = {0,      0x8000, 0x7c00, 0xfc00, 0x7f80, 0xff80,
					   0x7ff0, 0xfff0, 0x7fff, 0xffff, 1,      0x7bff};

	for (size_t i = 0; i < count; i++) {
		uint64_t bits = draw(&seed, UINT32_MAX) << 32 | draw(&seed, UINT32_MAX);

		if (draw(&seed, 4) == 0)
			bits = (uint64_t)special[draw(&seed, sizeof(special) / sizeof(*special))]
			       << 48;
		bits >>= 64 - 8 * width;
		memcpy(bytes + i * width, &bits, width);
	}
}

static tutti_future *reduce_in_a_way(tutti_group *group, int way, void *in, void *out, size_t count,
				     tutti_type type, tutti_op op)
{
	return way == 0   ? tutti_allreduce(group, in, out, count, type, op, NULL)
	       : way == 1 ? tutti_reduce(group, in, out, count, type, op, 1, NULL)
			  : tutti_reduce_scatter(group, in, out, count, type, op, NULL);
}

void check_hosts_bits(tutti_group *group, tutti_type type, tutti_op op, tutti_backend backend)
{
	enum {
		EACH = 2001
	};
	_Alignas(8) static unsigned char in[8 * EACH * 8], want[EACH * 8], got[EACH * 8];
	size_t width = tutti_type_size(type), count = EACH * (size_t)tutti_size(group);
	void *from = device_alloc(count * width), *to = device_alloc(sizeof(got));

	fill_with_bits(in, count, width, mix(tutti_rank(group), type));
	copy_now(from, in, count * width);
	for (int way = 0; way < 3; way++) {
		CHECK_AWAIT(reduce_in_a_way(group, way, in, want, EACH, type, op));
		expect_backend(reduce_in_a_way(group, way, from, to, EACH, type, op), backend);
		copy_now(got, to, EACH * width);
		for (size_t i = 0; i < EACH && (way != 1 || tutti_rank(group) == 1); i++)
			CHECK_THAT(memcmp(got + i * width, want + i * width, width) == 0,
				   "element %zu of %s differs, with reduction %d in way %d", i,
				   tutti_type_name(type), op, way);
	}
	device_free(from);
	device_free(to);
}

void let_ranks_talk(tutti_group *world)
{
	int32_t word = 0;

	for (int i = 0; i < 8; i++)
		CHECK_AWAIT(sum_of(world, &word, 1, NULL));
}

int calls_of(const char *name)
{
	return DRIVER(sim_count)(name);
}

void await_blocked_call(tutti_group *world)
{
	while (!DRIVER(sim_blocked)())
		CHECK_AWAIT(tutti_timer(world, 1));
}

struct held hold_stream(void)
{
	return hold_this(stream_new());
}

/* Pinned memory has the same address on the device. */
struct held hold_this(CUstream stream)
{
	struct held held = {.stream = stream};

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
