/* The kernels for any CPU. They use only the architecture's baseline vectors, and convert F16 in
 * software. The AVX sets use them for short arrays. */
#define SET kernels_portable
#define SET_NAME "portable"
#define WIDTH NARROWEST
#define TARGET
#include "coll/kernels/kernel_template.h"

#define EXTRA_BITS 13                 /* fraction bits that F32 has more than F16 */
#define EXTRA_BIAS ((127 - 15) << 23) /* the difference of their exponent biases */
#define SMALLEST_NORMAL (113 << 23)   /* F16's, 2^-14, as the bits of an F32 */
#define TOO_LARGE ((127 + 16) << 23)  /* 2^16, as the bits of an F32 */
#define F16_SIGN 0x8000

INLINE f32v f32_from_f16(halves value)
{
	u32v bits = __builtin_convertvector(value, u32v);
	i32v size = (i32v)bits & INT16_MAX;
	i32v subnormal = (i32v)(__builtin_convertvector(size, f32v) * 0x1p-24F);
	i32v result = SELECT(size < 0x400, subnormal, (size << EXTRA_BITS) + EXTRA_BIAS);

	result |= (size >= F16_INFINITY) & F32_INFINITY;
	result |= (size > F16_INFINITY) & QUIET_NAN(F32_INFINITY);
	return (f32v)((u32v)result | (bits & F16_SIGN) << 16);
}

INLINE halves f16_from_f32(f32v value)
{
	const f32v half = (f32v){0} + 0.5F;
	i32v size = (i32v)value & INT32_MAX, kept = size >> EXTRA_BITS;
	/* The least significant bit of 0.5F has the same value as that of a subnormal F16, so
	 * adding 0.5F does the rounding. */
	i32v subnormal = (i32v)((f32v)size + half) - (i32v)half;
	i32v normal = (i32v)(((u32v)size - EXTRA_BIAS + 0xfff + ((u32v)kept & 1)) >> EXTRA_BITS);
	i32v result = SELECT(size < SMALLEST_NORMAL, subnormal, normal);

	result = SELECT(size >= TOO_LARGE, F16_INFINITY, result);
	result |= (size > F32_INFINITY) & (QUIET_NAN(F16_INFINITY) | (kept & 0x3ff));
	return __builtin_convertvector((u32v)result | ((u32v)value >> 16 & F16_SIGN), halves);
}
