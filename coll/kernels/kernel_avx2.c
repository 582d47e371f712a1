/* The kernels for x86 CPUs with AVX2 and F16C. */
#include "coll/kernels/kernel_set.h"

#ifdef __x86_64__
#define SET kernels_avx2
#define SET_NAME "avx2"
#define WIDTH 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "coll/kernels/kernel_template.h"

#include <immintrin.h>

INLINE f32v f32_from_f16(halves value)
{
	return _mm256_cvtph_ps((__m128i)value);
}

INLINE halves f16_from_f32(f32v value)
{
	return (halves)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}
#endif
