/* MINLOC and MAXLOC pick one of two pairs by a total order, so the result does not depend on the
 * order of the operands. The values are compared as integers, which no floating-point mode
 * affects. */
#include "coll/kernels/location.h"

#include <string.h>

/* The higher merit wins. A NaN has the highest, and both zeros have the same. */
static inline int64_t merit(int64_t magnitude, bool negative, int64_t infinity, bool maximum)
{
	return magnitude > infinity ? INT64_MAX : negative == maximum ? -magnitude : magnitude;
}

/* Equal merits go to the lower index, and then to the higher bits. */
#define LOCATION_KERNEL(name, n, infinity, maximum) \
	static void name(void *out, const void *left, const void *right, size_t bytes) \
	{ \
		struct { \
			int##n##_t bits, index; \
		} a, b; \
\
		for (size_t at = 0; at < bytes; at += sizeof(a)) { \
			memcpy(&a, (const char *)left + at, sizeof(a)); \
			memcpy(&b, (const char *)right + at, sizeof(b)); \
\
			int64_t x = merit(a.bits & INT##n##_MAX, a.bits < 0, infinity, maximum); \
			int64_t y = merit(b.bits & INT##n##_MAX, b.bits < 0, infinity, maximum); \
			bool wins_tie = a.index != b.index ? b.index < a.index : b.bits > a.bits; \
			int##n##_t takes = -((y > x) | ((y == x) & wins_tie)); \
\
			a.bits ^= (a.bits ^ b.bits) & takes; \
			a.index ^= (a.index ^ b.index) & takes; \
			memcpy((char *)out + at, &a, sizeof(a)); \
		} \
	}

LOCATION_KERNEL(minloc_f32, 32, F32_INFINITY, false)
LOCATION_KERNEL(maxloc_f32, 32, F32_INFINITY, true)
LOCATION_KERNEL(minloc_f64, 64, F64_INFINITY, false)
LOCATION_KERNEL(maxloc_f64, 64, F64_INFINITY, true)

kernel_fn *location_kernel(tutti_type type, tutti_op op)
{
	if (op != TUTTI_MINLOC && op != TUTTI_MAXLOC)
		return NULL;
	if (type == TUTTI_F32_I32)
		return op == TUTTI_MINLOC ? minloc_f32 : maxloc_f32;
	if (type == TUTTI_F64_I64)
		return op == TUTTI_MINLOC ? minloc_f64 : maxloc_f64;
	return NULL;
}
