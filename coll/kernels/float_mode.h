/* The floating-point mode: rounding, flushing of subnormals, and which exceptions trap. Each thread
 * has its own mode and any thread may run a reduction, so reductions switch to the default mode. */
#ifndef COLL_FLOAT_MODE_H
#define COLL_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#define MXCSR_FLAGS 0x3f /* the sticky exception flags, which are not part of the mode */
#define X87_MASKS 0x3f   /* exceptions that do not trap */

/* The upper half is the x87 control word, which affects a user's reduction on long double. The
 * lower half is MXCSR. */
#define FLOAT_MODE_DEFAULT (UINT64_C(0x37f) << 32 | 0x1f80)

static inline uint32_t mxcsr_get(void)
{
	uint32_t mxcsr;

	__asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
	return mxcsr;
}

static inline uint64_t float_mode_get(void)
{
	uint16_t x87;

	__asm__ volatile("fnstcw %0" : "=m"(x87));
	return (uint64_t)x87 << 32 | (mxcsr_get() & ~MXCSR_FLAGS);
}

static inline void float_mode_set(uint64_t mode)
{
	uint32_t mxcsr = (uint32_t)mode | (mxcsr_get() & MXCSR_FLAGS);
	uint16_t x87 = (uint16_t)(mode >> 32);

	/* Clear the x87's exception flags, or unmasking one that is set would cause a trap
	 * later. */
	if (~x87 & X87_MASKS)
		__asm__ volatile("fnclex");
	__asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(mxcsr), "m"(x87) : "memory");
}

static inline bool float_mode_suits_vectors(void)
{
	return (mxcsr_get() & ~MXCSR_FLAGS) == (uint32_t)FLOAT_MODE_DEFAULT;
}
#else
#if defined(__aarch64__)
#define FLOAT_MODE_DEFAULT 0

static inline uint64_t float_mode_get(void)
{
	uint64_t fpcr;

	__asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
	return fpcr;
}

static inline void float_mode_set(uint64_t mode)
{
	__asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

#define FLOAT_MODE_DEFAULT FE_TONEAREST

static inline uint64_t float_mode_get(void)
{
	return (uint64_t)fegetround();
}

static inline void float_mode_set(uint64_t mode)
{
	fesetround((int)mode);
}
#endif

static inline bool float_mode_suits_vectors(void)
{
	return float_mode_get() == FLOAT_MODE_DEFAULT;
}
#endif

/* Sets the default mode, and returns the previous one for float_mode_leave. Compilers can move
 * inline arithmetic across these two calls, so the arithmetic must be in a separate function. */
static inline uint64_t float_mode_enter(void)
{
	uint64_t before = float_mode_get();

	if (__builtin_expect(before != FLOAT_MODE_DEFAULT, 0))
		float_mode_set(FLOAT_MODE_DEFAULT);
	return before;
}

static inline void float_mode_leave(uint64_t before)
{
	if (__builtin_expect(before != FLOAT_MODE_DEFAULT, 0))
		float_mode_set(before);
}

#endif
