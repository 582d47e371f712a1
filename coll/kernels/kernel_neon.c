/* The kernels for 64-bit Arm, where every CPU has NEON. */
#include "coll/kernels/kernel_set.h"

#ifdef __aarch64__
#define SET kernels_neon
#define SET_NAME "neon"
#define WIDTH 16
#define TARGET
#include "coll/kernels/kernel_template.h"

#include <arm_neon.h>

INLINE f32v f32_from_f16(halves value)
{
	return (f32v)vcvt_f32_f16((float16x4_t)value);
}

INLINE halves f16_from_f32(f32v value)
{
	return (halves)vcvt_f16_f32((float32x4_t)value);
}
#endif
