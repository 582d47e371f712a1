/* The kernels for x86 CPUs with AVX-512 F, BW and DQ. */
#include "coll/kernels/kernel_set.h"

#ifdef __x86_64__
#define SET kernels_avx512
#define SET_NAME "avx512"
#define WIDTH 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#include "coll/kernels/kernel_template.h"

#include <immintrin.h>

INLINE f32v f32_from_f16(halves value)
{
	return _mm512_cvtph_ps((__m256i)value);
}

INLINE halves f16_from_f32(f32v value)
{
	return (halves)_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}
#endif
