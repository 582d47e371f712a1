/* Makes wide terms, and turns their sums into averages. */
#include "coll/kernels/wide.h"

#include "coll/kernels/float_mode.h"

#include <float.h>
#include <string.h>

enum {
	BATCH = 512 /* floats that are scaled at a time, on the stack */
};

static const struct format {
	size_t size;
	int fraction_bits;
	uint64_t ones; /* the lowest bit of each element in a word */
	double largest;
} formats[] = {
	[TUTTI_F16] = {2, 10, 0x0001000100010001, 65504},
	[TUTTI_BF16] = {2, 7, 0x0001000100010001, 0x1.fep127},
	[TUTTI_F32] = {4, 23, 0x0000000100000001, FLT_MAX},
	[TUTTI_F64] = {8, 52, 1, DBL_MAX},
};

static bool is_float(tutti_type type)
{
	return type <= TUTTI_F64;
}

/* Returns n such that floats are scaled by 2^-n. It includes a spare bit for sums that round up. */
static int headroom(uint32_t most)
{
	return 33 - __builtin_clz((most - 1) | 1);
}

/* Whether any float is infinite, NaN, or has one of the `binades` largest finite exponents. */
static bool any_near_infinity(tutti_type type, const void *data, size_t count, int binades)
{
	const struct format *format = &formats[type];
	uint64_t sign = UINT64_C(1) << (8 * format->size - 1);
	uint64_t addend = (uint64_t)(binades + 1) << format->fraction_bits;

	return addend >= sign || kernel_carries(data, count * format->size, sign * format->ones,
						addend * format->ones);
}

/* Defines the functions that put `n`-bit floats into pairs, and take the first of each out. */
#define PAIRS(n) \
	static void pair_##n(void *wide, const void *first, const void *second, size_t count) \
	{ \
		for (size_t i = 0, size = (n) / 8; i < count; i++) { \
			memcpy((char *)wide + 2 * i * size, (const char *)first + i * size, size); \
			memcpy((char *)wide + (2 * i + 1) * size, (const char *)second + i * size, \
			       size); \
		} \
	} \
	static void unpair_##n(void *first, const void *wide, size_t count) \
	{ \
		for (size_t i = 0, size = (n) / 8; i < count; i++) \
			memcpy((char *)first + i * size, (const char *)wide + 2 * i * size, size); \
	}

PAIRS(16)
PAIRS(32)
PAIRS(64)

static void make_floats(tutti_type type, char *wide, const char *in, size_t count, int shift)
{
	size_t size = formats[type].size;
	uint64_t scaled[BATCH];

	for (size_t at = 0; at < count; at += BATCH) {
		size_t batch = count - at < BATCH ? count - at : BATCH;

		kernel_divide(type, memcpy(scaled, in + at * size, batch * size), batch,
			      1U << shift);
		(size == 2   ? pair_16
		 : size == 4 ? pair_32
			     : pair_64)(wide + 2 * at * size, in + at * size, scaled, batch);
	}
}

/* The scaled sum is finite, so all terms were, and only rounding can take their average past the
 * largest value. */
__attribute__((noinline)) static void average_scaled(tutti_type type, void *out, const void *scaled,
						     int shift, uint32_t terms)
{
	double value = 0, largest = formats[type].largest;
	float single = 0;

	if (type == TUTTI_F64)
		memcpy(&value, scaled, sizeof(value));
	else if (type == TUTTI_F32)
		memcpy(&single, scaled, sizeof(single));
	else
		kernel_widen(type, &single, scaled, 1);
	value = (type == TUTTI_F64 ? value : single) / terms * (double)(1U << shift);
	value = value > largest ? largest : value < -largest ? -largest : value;
	if (type == TUTTI_F64)
		memcpy(out, &value, sizeof(value));
	else if (type == TUTTI_F32)
		memcpy(out, &(float){(float)value}, sizeof(float));
	else
		kernel_narrow(type, out, &(float){(float)value}, 1);
}

static bool is_finite(const struct format *format, const void *element)
{
	uint64_t bits = 0, sign = UINT64_C(1) << (8 * format->size - 1);

	memcpy(&bits, element, format->size);
	return (bits & ~sign) < sign - (UINT64_C(1) << format->fraction_bits);
}

static void average_floats(tutti_type type, char *out, const char *wide, size_t count, int shift,
			   uint32_t terms)
{
	const struct format *format = &formats[type];
	size_t size = format->size;

	(size == 2 ? unpair_16 : size == 4 ? unpair_32 : unpair_64)(out, wide, count);
	kernel_divide(type, out, count, terms);
	if (!any_near_infinity(type, out, count, 0))
		return;

	uint64_t mode = float_mode_enter();
	for (; count--; out += size, wide += 2 * size) {
		if (is_finite(format, out))
			continue;
		if (is_finite(format, wide + size))
			average_scaled(type, out, wide + size, shift, terms);
		else
			memcpy(out, wide + size, size);
	}
	float_mode_leave(mode);
}

/* Defines the two conversions for an integer type of up to 32 bits. */
#define SHORT_INTEGER(t, element) \
	static void make_##t(int64_t *wide, const void *in, size_t count) \
	{ \
		for (size_t i = 0; i < count; i++) \
			wide[i] = (int64_t)((const element *)in)[i]; \
	} \
	static void average_##t(void *out, const int64_t *wide, size_t count, uint32_t terms) \
	{ \
		for (size_t i = 0; i < count; i++) \
			((element *)out)[i] = (element)(wide[i] / terms); \
	}

/* Defines the two conversions for a 64-bit type, whose upper and lower halves are summed
 * separately. */
#define LONG_INTEGER(t, element) \
	static void make_##t(int64_t *wide, const void *in, size_t count) \
	{ \
		for (size_t i = 0; i < count; i++) { \
			wide[2 * i] = (int64_t)(((const element *)in)[i] >> 32); \
			wide[2 * i + 1] = (int64_t)(((const element *)in)[i] & UINT32_MAX); \
		} \
	} \
	static void average_##t(void *out, const int64_t *wide, size_t count, uint32_t terms) \
	{ \
		for (size_t i = 0; i < count; i++) { \
			__int128 sum = \
				(__int128)wide[2 * i] * (INT64_C(1) << 32) + wide[2 * i + 1]; \
\
			((element *)out)[i] = (element)(sum / terms); \
		} \
	}

SHORT_INTEGER(i8, int8_t)
SHORT_INTEGER(u8, uint8_t)
SHORT_INTEGER(i16, int16_t)
SHORT_INTEGER(u16, uint16_t)
SHORT_INTEGER(i32, int32_t)
SHORT_INTEGER(u32, uint32_t)
LONG_INTEGER(i64, int64_t)
LONG_INTEGER(u64, uint64_t)

static const struct {
	size_t scale;
	void (*make)(int64_t *wide, const void *in, size_t count);
	void (*average)(void *out, const int64_t *wide, size_t count, uint32_t terms);
} integers[] = {
	[TUTTI_I8] = {8, make_i8, average_i8},    [TUTTI_U8] = {8, make_u8, average_u8},
	[TUTTI_I16] = {4, make_i16, average_i16}, [TUTTI_U16] = {4, make_u16, average_u16},
	[TUTTI_I32] = {2, make_i32, average_i32}, [TUTTI_U32] = {2, make_u32, average_u32},
	[TUTTI_I64] = {2, make_i64, average_i64}, [TUTTI_U64] = {2, make_u64, average_u64},
};

size_t wide_scale(tutti_type type)
{
	return is_float(type) ? 2 : integers[type].scale;
}

kernel_fn *wide_sum(tutti_type type)
{
	return kernel_find(is_float(type) ? type : TUTTI_I64, TUTTI_SUM);
}

bool wide_needed(tutti_type type, const void *data, size_t count, uint32_t most)
{
	return any_near_infinity(type, data, count, headroom(most));
}

void wide_make(tutti_type type, void *wide, const void *in, size_t count, uint32_t most)
{
	if (is_float(type))
		make_floats(type, wide, in, count, headroom(most));
	else
		integers[type].make(wide, in, count);
}

void wide_average(tutti_type type, void *out, const void *wide, size_t count, uint32_t most,
		  uint32_t terms)
{
	if (is_float(type))
		average_floats(type, out, wide, count, headroom(most), terms);
	else
		integers[type].average(out, wide, count, terms);
}
