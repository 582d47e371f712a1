/* Plain scalar arithmetic for the kernels' tests. 16-bit floats are decoded by their definition,
 * and encoded by searching for the nearest one. */
#include "tests/coll/kernels_reference.h"

#include <math.h>

static const struct format {
	int bits;
	int fraction_bits; /* 0: not a float */
	bool is_signed;
} formats[] = {
	[TUTTI_F16] = {16, 10, true}, [TUTTI_BF16] = {16, 7, true}, [TUTTI_F32] = {32, 23, true},
	[TUTTI_F64] = {64, 52, true}, [TUTTI_I8] = {8, 0, true},    [TUTTI_U8] = {8, 0, false},
	[TUTTI_I16] = {16, 0, true},  [TUTTI_U16] = {16, 0, false}, [TUTTI_I32] = {32, 0, true},
	[TUTTI_U32] = {32, 0, false}, [TUTTI_I64] = {64, 0, true},  [TUTTI_U64] = {64, 0, false},
	[TUTTI_BOOL] = {8, 0, false},
};

union f32 {
	float value;
	uint32_t bits;
};

union f64 {
	double value;
	uint64_t bits;
};

static uint64_t sign_of(tutti_type type)
{
	return UINT64_C(1) << (formats[type].bits - 1);
}

static uint64_t wrap(tutti_type type, uint64_t bits)
{
	return bits & (2 * sign_of(type) - 1);
}

/* The lowest bit of the exponent, which is also the smallest normal value. */
static uint64_t unit_of(tutti_type type)
{
	return UINT64_C(1) << formats[type].fraction_bits;
}

static uint64_t infinity_of(tutti_type type)
{
	return sign_of(type) - unit_of(type);
}

static uint64_t nan_of(tutti_type type)
{
	return infinity_of(type) + unit_of(type) / 2;
}

/* Of a positive 16-bit float. Infinity counts as the next power of two, as it does in rounding. */
static double magnitude(tutti_type type, uint64_t bits)
{
	int places = formats[type].fraction_bits, bias = (1 << (14 - places)) - 1;
	int exponent = (int)(bits >> places);
	uint64_t digits = (bits & (unit_of(type) - 1)) + (exponent ? unit_of(type) : 0);
	int power = (exponent ? exponent : 1) - bias - places;

	return (double)digits * (union f64){.bits = (uint64_t)(1023 + power) << 52}.value;
}

static uint64_t nearest(tutti_type type, double value)
{
	uint64_t below = 0, above = infinity_of(type);
	double middle;

	while (above - below > 1) {
		uint64_t probe = (below + above) / 2;

		if (magnitude(type, probe) <= value)
			below = probe;
		else
			above = probe;
	}
	middle = (magnitude(type, below) + magnitude(type, above)) / 2;
	return value < middle || (value == middle && below % 2 == 0) ? below : above;
}

static double decode(tutti_type type, uint64_t bits)
{
	uint64_t size = bits & ~sign_of(type);
	double value;

	if (type == TUTTI_F64)
		return (union f64){.bits = bits}.value;
	if (type == TUTTI_F32)
		return (union f32){.bits = (uint32_t)bits}.value;
	if (size > infinity_of(type))
		return NAN;
	value = size == infinity_of(type) ? INFINITY : magnitude(type, size);
	return size == bits ? value : -value;
}

/* Narrower types pass through F32. A double has enough digits that one operation in it, rounded to
 * F32, equals the operation in F32. */
static uint64_t encode(tutti_type type, double value)
{
	float single = (float)value;

	if (isnan(value))
		return nan_of(type);
	if (type == TUTTI_F64)
		return (union f64){value}.bits;
	if (type == TUTTI_F32)
		return (union f32){single}.bits;
	return signbit(single) ? sign_of(type) | nearest(type, -single) : nearest(type, single);
}

static uint64_t reduce_floats(tutti_type type, tutti_op op, uint64_t left, uint64_t right)
{
	double a = decode(type, left), b = decode(type, right);
	bool less = a < b || (a == b && signbit(a));

	if (isnan(a) || isnan(b))
		return nan_of(type);
	if (op == TUTTI_MIN || op == TUTTI_MAX)
		return less == (op == TUTTI_MIN) ? left : right;
	if (op == TUTTI_AVG)
		return encode(type, isinf(a + b) ? a / 2 + b / 2 : (a + b) / 2);
	return encode(type, op == TUTTI_PRODUCT ? a * b : a + b);
}

__int128 reference_integer(tutti_type type, uint64_t bits)
{
	bool negative = formats[type].is_signed && (bits & sign_of(type));

	return (__int128)bits - (negative ? 2 * (__int128)sign_of(type) : 0);
}

static uint64_t reduce_integers(tutti_type type, tutti_op op, uint64_t a, uint64_t b)
{
	uint64_t flip = formats[type].is_signed ? sign_of(type) : 0;
	bool less = (a ^ flip) < (b ^ flip);
	uint64_t results[] = {
		[TUTTI_SUM] = a + b,
		[TUTTI_PRODUCT] = a * b,
		[TUTTI_MIN] = less ? a : b,
		[TUTTI_MAX] = less ? b : a,
		[TUTTI_AVG] =
			(uint64_t)((reference_integer(type, a) + reference_integer(type, b)) / 2),
		[TUTTI_BAND] = a & b,
		[TUTTI_BOR] = a | b,
		[TUTTI_BXOR] = a ^ b,
	};

	return wrap(type, results[op]);
}

size_t reference_size(tutti_type type)
{
	return (size_t)formats[type].bits / 8;
}

bool reference_reduces(tutti_type type, tutti_op op)
{
	if (formats[type].fraction_bits)
		return op != TUTTI_BAND && op != TUTTI_BOR && op != TUTTI_BXOR;
	return type != TUTTI_BOOL || op != TUTTI_AVG;
}

uint64_t reference_reduce(tutti_type type, tutti_op op, uint64_t left, uint64_t right)
{
	if (formats[type].fraction_bits)
		return reduce_floats(type, op, left, right);
	if (type == TUTTI_BOOL)
		return reduce_integers(type, op, left != 0, right != 0) != 0;
	return reduce_integers(type, op, left, right);
}

uint64_t reference_divide(tutti_type type, uint64_t bits, uint32_t divisor)
{
	if (type == TUTTI_F64)
		return encode(type, decode(type, bits) / divisor);
	return encode(type, decode(type, bits) / (float)divisor);
}

/* A converted NaN keeps its sign and the top of its payload. */
uint64_t reference_widen(tutti_type type, uint64_t bits)
{
	uint64_t sign = (bits & sign_of(type)) << 16;
	uint64_t payload = bits % unit_of(type) << (23 - formats[type].fraction_bits);

	if (!isnan(decode(type, bits)))
		return encode(TUTTI_F32, decode(type, bits));
	return sign | (type == TUTTI_F16 ? nan_of(TUTTI_F32) : infinity_of(TUTTI_F32)) | payload;
}

uint64_t reference_narrow(tutti_type type, uint64_t bits)
{
	uint64_t sign = (bits & sign_of(TUTTI_F32)) >> 16;
	uint64_t payload = bits % unit_of(TUTTI_F32) >> (23 - formats[type].fraction_bits);
	double value = decode(TUTTI_F32, bits);

	return isnan(value) ? sign | nan_of(type) | payload : encode(type, value);
}

uint64_t reference_edge(tutti_type type, size_t index)
{
	uint64_t sign = sign_of(type), unit = unit_of(type), infinity = infinity_of(type);
	uint64_t one = sign / 2 - unit, root = UINT64_C(1) << formats[type].bits / 2;
	uint64_t tie = one - (uint64_t)(formats[type].fraction_bits + 1) * unit;
	uint64_t floats[REFERENCE_EDGES / 2] = {0,
						1,
						3,
						unit - 1,
						unit,
						tie,
						one - unit,
						one - 1,
						one,
						one + 1,
						one + unit,
						infinity - 1,
						infinity,
						infinity + 1,
						nan_of(type) + 5,
						sign - 1};
	uint64_t integers[REFERENCE_EDGES / 2] = {0,        1,        2,        3,
						  7,        100,      127,      root - 1,
						  root,     root + 1, sign / 3, sign / 2 - 1,
						  sign / 2, sign - 7, sign - 2, sign - 1};

	return (formats[type].fraction_bits ? floats : integers)[index / 2] | (index % 2 * sign);
}
