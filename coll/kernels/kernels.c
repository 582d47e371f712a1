/* Chooses the best instruction set that this CPU has, and looks kernels up in its table. */
#include "coll/kernels/kernels.h"

#include "coll/kernels/float_mode.h"
#include "coll/kernels/location.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

const struct kernel_set *kernel_set_at(size_t index)
{
#if defined(__x86_64__)
	unsigned eax, ebx, ecx, edx;

	/* __builtin_cpu_supports also checks that the operating system saves the registers. Not
	 * every compiler's version knows F16C, so CPUID is asked for that. */
	__builtin_cpu_init();
	bool avx2 = __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
		    (ecx & bit_F16C);
	if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
	    __builtin_cpu_supports("avx512dq") && index-- == 0)
		return &kernels_avx512;
	if (avx2 && index-- == 0)
		return &kernels_avx2;
#elif defined(__aarch64__)
	if (index-- == 0)
		return &kernels_neon;
#endif
	return index == 0 ? &kernels_portable : NULL;
}

/* Asking the CPU takes microseconds under a hypervisor, so the answer is kept. The relaxed accesses
 * pair with nothing: threads that race store the same pointer, and it points at constants. */
static inline const struct kernel_set *best_set(void)
{
	static const struct kernel_set *_Atomic known;
	const struct kernel_set *set = atomic_load_explicit(&known, memory_order_relaxed);

	if (__builtin_expect(!set, 0)) {
		set = kernel_set_at(0);
		atomic_store_explicit(&known, set, memory_order_relaxed);
	}
	return set;
}

const char *kernel_set_name(void)
{
	return best_set()->name;
}

kernel_fn *kernel_find(tutti_type type, tutti_op op)
{
	if ((unsigned)type >= KERNEL_TYPES || (unsigned)op >= KERNEL_OPS)
		return location_kernel(type, op);
	return best_set()->types[type].reduce[op];
}

void kernel_divide(tutti_type type, void *data, size_t count, uint32_t divisor)
{
	uint64_t mode = float_mode_enter();

	best_set()->types[type].divide(data, count, divisor);
	float_mode_leave(mode);
}

void kernel_widen(tutti_type type, float *out, const void *in, size_t count)
{
	uint64_t mode = float_mode_enter();

	best_set()->types[type].widen(out, in, count);
	float_mode_leave(mode);
}

void kernel_narrow(tutti_type type, void *out, const float *in, size_t count)
{
	uint64_t mode = float_mode_enter();

	best_set()->types[type].narrow(out, in, count);
	float_mode_leave(mode);
}

const struct codec_kernels *kernel_codec(tutti_compression compression)
{
	return compression == TUTTI_COMPRESSION_BF16 ? &best_set()->bf16 : &best_set()->int8;
}

bool kernel_carries(const void *data, size_t bytes, uint64_t signs, uint64_t addend)
{
	return best_set()->carries(data, bytes, signs, addend);
}
