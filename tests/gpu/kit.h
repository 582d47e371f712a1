/* What a GPU test does with the driver itself. All of it is checked. */
#ifndef TESTS_GPU_KIT_H
#define TESTS_GPU_KIT_H

#include "tests/gpu/sim/sim.h"
#include "tests/rank.h"

#define MIB ((size_t)1 << 20)

void *symbol_in(const char *library, const char *name);

/* The header's macros put the version on a name before it is quoted. */
#define QUOTED(name) #name
#define FROM(library, name) ((__typeof__(&(name)))symbol_in(library, QUOTED(name)))
#define DRIVER(name) FROM("libcuda.so.1", name)
#define CU(name, ...) CHECK_EQ(DRIVER(name)(__VA_ARGS__), CUDA_SUCCESS)

bool is_simulated(void);
/* Gives work that is wrongly unordered the chance to run. On the simulated driver, all of it does.
 */
void let_streams_run(void);

void take_own_gpu(int rank, int size);

void *device_alloc(size_t bytes);
void device_free(void *memory);
/* Between any two kinds of memory. It has happened when this returns. */
void copy_now(void *to, const void *from, size_t bytes);
void copy_later(void *to, const void *from, size_t bytes, CUstream stream);
CUstream stream_new(void);

/* Buffers of int32_t in any memory, in which element i is `base` plus `step` times a function of i.
 */
int32_t *ramp_on_device(size_t count, int32_t base, int32_t step);
void ramp_write(int32_t *buffer, size_t count, int32_t base, int32_t step);
#define CHECK_RAMP(buffer, count, base, step) \
	ramp_check(buffer, count, base, step, __FILE__, __LINE__)
void ramp_check(const int32_t *buffer, size_t count, int32_t base, int32_t step, const char *file,
		int line);

/* In place, of I32. */
tutti_future *sum_of(tutti_group *group, int32_t *buffer, size_t count,
		     const tutti_options *options);
/* Runs and checks one on the device, and tells what has served it. */
tutti_backend check_sum(tutti_group *group, size_t count);

/* Reduces random and special bits on the device, in the three ways, and compares with the host. */
void check_hosts_bits(tutti_group *group, tutti_type type, tutti_op op, tutti_backend backend);
/* Awaits the future, and checks what has served it. */
void expect_backend(tutti_future *future, tutti_backend backend);
void expect_unsupported(tutti_future *future, const char *reason);
/* Runs collectives in host memory until earlier messages have had their answers. */
void let_ranks_talk(tutti_group *world);
/* On the simulated driver. */
int calls_of(const char *name);
/* Drives the world until the simulated driver has blocked a call. */
void await_blocked_call(tutti_group *world);

/* A new stream whose work stands still until the host opens it. While one is held, a real device
 * may block in an allocation, a free or the loading of a kernel, so tests do those before. */
struct held {
	CUstream stream;
	_Atomic uint32_t *word;
};

struct held hold_stream(void);
struct held hold_this(CUstream stream);
void hold_open(struct held held);

#endif
