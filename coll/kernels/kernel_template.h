/* The source of every kernel, which each instruction set's file includes. That file first defines
 * SET (the table's identifier), SET_NAME, WIDTH (bytes in a vector) and TARGET (the attribute that
 * enables the instructions). After the include, it defines the two F16 conversions. */
#ifndef COLL_KERNEL_TEMPLATE_H
#define COLL_KERNEL_TEMPLATE_H

#include "coll/kernels/float_mode.h"
#include "coll/kernels/kernel_vectors.h"

#define QUIET_NAN(infinity) ((infinity) | (infinity) >> 1)

/* `mask` comes from a comparison: each of its lanes is all ones or all zeros. */
#define SELECT(mask, yes, no) (((mask) & (yes)) | (~(mask) & (no)))

/* Both make a NaN quiet, and keep its sign and as much of its payload as fits. */
INLINE f32v f32_from_f16(halves value);
INLINE halves f16_from_f32(f32v value);

INLINE f32v f32_from_bf16(halves value)
{
	return (f32v)(__builtin_convertvector(value, u32v) << 16);
}

/* Rounds to the nearest BF16, ties to even. The result is in the upper half of each lane. */
INLINE u32v round_to_bf16(u32v bits)
{
	return bits + 0x7fff + (bits >> 16 & 1);
}

INLINE halves bf16_from_f32(f32v value)
{
	u32v bits = (u32v)value, nan = (u32v)((i32v)(bits & INT32_MAX) > F32_INFINITY);

	bits = SELECT(nan, bits | QUIET_NAN(F32_INFINITY), round_to_bf16(bits));
	return __builtin_convertvector(bits >> 16, halves);
}

CONVERSION(widen_f16, halves, f32v, f32_from_f16)
CONVERSION(narrow_f16, f32v, halves, f16_from_f32)
CONVERSION(widen_bf16, halves, f32v, f32_from_bf16)
CONVERSION(narrow_bf16, f32v, halves, bf16_from_f32)

/* The NaN that an addition returns depends on the CPU and on the compiler's operand order. These
 * functions replace every NaN with one canonical NaN, so that all ranks get the same bits. */
INLINE vector canonical_f32(f32v x)
{
	return (vector)SELECT(x != x, QUIET_NAN(F32_INFINITY), (i32v)x);
}

INLINE vector canonical_f64(f64v x)
{
	return (vector)SELECT((i64v)(x != x), QUIET_NAN(F64_INFINITY), (i64v)x);
}

INLINE vector canonical_16(i16v x, int16_t infinity)
{
	return (vector)SELECT((x & INT16_MAX) > infinity, (int16_t)QUIET_NAN(infinity), x);
}

/* A vector of 16-bit floats is worked on as two of F32. */
struct f32_pair {
	f32v one, other;
};

INLINE struct f32_pair unpack_f16(vector value)
{
	halves half[2];

	memcpy(half, &value, WIDTH);
	return (struct f32_pair){f32_from_f16(half[0]), f32_from_f16(half[1])};
}

INLINE vector pack_f16(f32v one, f32v other)
{
	return canonical_16((i16v)join(f16_from_f32(one), f16_from_f32(other)), F16_INFINITY);
}

/* Splits into even and odd lanes, because that needs no shuffle. */
INLINE struct f32_pair unpack_bf16(vector value)
{
	return (struct f32_pair){(f32v)((u32v)value << 16), (f32v)((u32v)value & 0xffff0000)};
}

/* Rounding cannot damage a NaN here: one that came from BF16 operands has no low bits. */
INLINE vector pack_bf16(f32v one, f32v other)
{
	u32v bits = round_to_bf16((u32v)one) >> 16 | (round_to_bf16((u32v)other) & 0xffff0000);

	return canonical_16((i16v)bits, BF16_INFINITY);
}

/* Returns the set for an array that is shorter than one vector. This also keeps small operations
 * from paying to power up the wide vector units. */
INLINE const struct kernel_set *narrower_set(size_t bytes)
{
#if WIDTH == 64
	if (__builtin_expect(bytes >= 32, 0))
		return &kernels_avx2;
#endif
	(void)bytes;
	return &kernels_portable;
}

/* Calls `kernel` in the default floating-point mode, for a thread that has another. */
__attribute__((noinline)) static void kernel_in_default_mode(void *out, const void *left,
							     const void *right, size_t bytes,
							     kernel_fn *kernel)
{
	uint64_t mode = float_mode_enter();

	kernel(out, left, right, bytes);
	float_mode_leave(mode);
}

/* Whether the kernel's result or its traps depend on the floating-point mode. */
#define ROUNDS(type, op) ((type) <= TUTTI_F64 && (op) != TUTTI_MIN && (op) != TUTTI_MAX)

/* Defines `name` from `name_step`. It is the kernel of (type, op), for elements of `size` bytes. */
#define KERNEL(name, type, op, size) \
	ENTRY void name(void *out, const void *left, const void *right, size_t bytes) \
	{ \
		if (bytes < WIDTH && WIDTH > NARROWEST) \
			narrower_set(bytes)->types[type].reduce[op](out, left, right, bytes); \
		else if (ROUNDS(type, op) && __builtin_expect(!float_mode_suits_vectors(), 0)) \
			kernel_in_default_mode(out, left, right, bytes, name); \
		else if (bytes >= WIDTH) \
			combine_long(name##_step, size, out, left, right, bytes); \
		else \
			combine_short(name##_step, size, out, left, right, bytes); \
	}

/* A kernel whose result is an expression in `a` and `b`, which have the vector type `lanes`. */
#define LANEWISE(name, type, op, lanes, result) \
	STEP vector name##_step(vector left, vector right) \
	{ \
		lanes a = (lanes)left, b = (lanes)right; \
\
		return (vector)(result); \
	} \
	KERNEL(name, type, op, sizeof((lanes){0}[0]))

/* The average of two integers, rounded down, without forming their sum. */
#define MIDPOINT(a, b) (((a) & (b)) + (((a) ^ (b)) >> 1))

/* Sums and products use unsigned lanes, which wrap and give the right bits for signed types too. */
#define INTEGER_KERNELS(n) \
	LANEWISE(sum_##n, TUTTI_U##n, TUTTI_SUM, u##n##v, a + b) \
	LANEWISE(product_##n, TUTTI_U##n, TUTTI_PRODUCT, u##n##v, (a) * (b)) \
	LANEWISE(average_u##n, TUTTI_U##n, TUTTI_AVG, u##n##v, MIDPOINT(a, b)) \
	LANEWISE(average_i##n, TUTTI_I##n, TUTTI_AVG, i##n##v, \
		 MIDPOINT(a, b) + ((i##n##v)(MIDPOINT(a, b) < 0) & (a ^ b) & 1)) \
	LANEWISE(min_i##n, TUTTI_I##n, TUTTI_MIN, i##n##v, SELECT((i##n##v)(a < b), a, b)) \
	LANEWISE(max_i##n, TUTTI_I##n, TUTTI_MAX, i##n##v, SELECT((i##n##v)(a < b), b, a)) \
	LANEWISE(min_u##n, TUTTI_U##n, TUTTI_MIN, u##n##v, SELECT((u##n##v)(a < b), a, b)) \
	LANEWISE(max_u##n, TUTTI_U##n, TUTTI_MAX, u##n##v, SELECT((u##n##v)(a < b), b, a))

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)

LANEWISE(and_bits, TUTTI_U8, TUTTI_BAND, u8v, (a) & (b))
LANEWISE(or_bits, TUTTI_U8, TUTTI_BOR, u8v, a | b)
LANEWISE(xor_bits, TUTTI_U8, TUTTI_BXOR, u8v, a ^ b)
LANEWISE(and_bool, TUTTI_BOOL, TUTTI_BAND, u8v, (a != 0) & (b != 0) & 1)
LANEWISE(or_bool, TUTTI_BOOL, TUTTI_BOR, u8v, ((a | b) != 0) & 1)
LANEWISE(xor_bool, TUTTI_BOOL, TUTTI_BXOR, u8v, ((a != 0) ^ (b != 0)) & 1)

/* MIN and MAX of `n`-bit floats compare the bits as integers, which needs no conversion and puts -0
 * below +0. That order is the floats' own, except that it is reversed when both are negative. */
#define ORDER_KERNELS(t, T, n) \
	INLINE i##n##v pick_##t(i##n##v a, i##n##v b, i##n##v if_less, i##n##v otherwise) \
	{ \
		i##n##v less = (a < b) ^ ((a & b) < 0); \
		i##n##v nan = \
			((a & INT##n##_MAX) > T##_INFINITY) | ((b & INT##n##_MAX) > T##_INFINITY); \
\
		return SELECT(nan, QUIET_NAN(T##_INFINITY), SELECT(less, if_less, otherwise)); \
	} \
	LANEWISE(min_##t, TUTTI_##T, TUTTI_MIN, i##n##v, pick_##t(a, b, a, b)) \
	LANEWISE(max_##t, TUTTI_##T, TUTTI_MAX, i##n##v, pick_##t(a, b, b, a))

ORDER_KERNELS(f16, F16, 16)
ORDER_KERNELS(bf16, BF16, 16)
ORDER_KERNELS(f32, F32, 32)
ORDER_KERNELS(f64, F64, 64)

/* Defines divide_`t` from its step, whose right operand is the divisor in every `lane`. */
#define FLOAT_DIVISION(t, size, lanes, lane) \
	ENTRY void divide_##t(void *data, size_t count, uint32_t divisor) \
	{ \
		update(divide_##t##_step, data, (size)*count, \
		       (vector)((lanes){0} + (lane)divisor)); \
	}

/* Defines midpoint_`t`, the average of two floats. Halving before adding would lose the last bit of
 * the smallest values, so that is done only where the sum is infinite. */
#define FLOAT_MIDPOINT(t, T, n) \
	INLINE t##v midpoint_##t(t##v a, t##v b) \
	{ \
		i##n##v infinite = (i##n##v)(((i##n##v)(a + b) & INT##n##_MAX) == T##_INFINITY); \
\
		return (t##v)SELECT(infinite, (i##n##v)(a / 2 + b / 2), (i##n##v)((a + b) / 2)); \
	}

FLOAT_MIDPOINT(f32, F32, 32)
FLOAT_MIDPOINT(f64, F64, 64)

#define NATIVE_FLOAT_KERNELS(t, T, lane) \
	LANEWISE(average_##t, TUTTI_##T, TUTTI_AVG, t##v, canonical_##t(midpoint_##t(a, b))) \
	LANEWISE(sum_##t, TUTTI_##T, TUTTI_SUM, t##v, canonical_##t(a + b)) \
	LANEWISE(product_##t, TUTTI_##T, TUTTI_PRODUCT, t##v, canonical_##t((a) * (b))) \
	STEP vector divide_##t##_step(vector left, vector right) \
	{ \
		return canonical_##t((t##v)left / (t##v)right); \
	} \
	FLOAT_DIVISION(t, sizeof(lane), t##v, lane)

/* Defines a kernel for a 16-bit float type, which applies `function` to the operands in F32. */
#define IN_F32(name, t, T, op, function) \
	STEP vector name##_step(vector left, vector right) \
	{ \
		struct f32_pair a = unpack_##t(left), b = unpack_##t(right); \
\
		return pack_##t(function(a.one, b.one), function(a.other, b.other)); \
	} \
	KERNEL(name, TUTTI_##T, op, sizeof(uint16_t))

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))

#define HALF_FLOAT_KERNELS(t, T) \
	IN_F32(sum_##t, t, T, TUTTI_SUM, ADD) \
	IN_F32(product_##t, t, T, TUTTI_PRODUCT, MULTIPLY) \
	IN_F32(average_##t, t, T, TUTTI_AVG, midpoint_f32) \
	STEP vector divide_##t##_step(vector left, vector right) \
	{ \
		struct f32_pair a = unpack_##t(left); \
\
		return pack_##t(a.one / (f32v)right, a.other / (f32v)right); \
	} \
	FLOAT_DIVISION(t, sizeof(uint16_t), f32v, float)

HALF_FLOAT_KERNELS(f16, F16)
HALF_FLOAT_KERNELS(bf16, BF16)
NATIVE_FLOAT_KERNELS(f32, F32, float)
NATIVE_FLOAT_KERNELS(f64, F64, double)

ENTRY bool carries(const void *data, size_t bytes, uint64_t signs, uint64_t addend)
{
	const char *at = data;
	vector seen = {0}, rest = {0};
	uint64_t any = 0;

	for (; bytes >= WIDTH; bytes -= WIDTH, at += WIDTH)
		seen |= (load(at) & ~signs) + addend;
	if (bytes)
		memcpy(&rest, at, bytes);
	seen |= (rest & ~signs) + addend;
	for (size_t i = 0; i < WIDTH / sizeof(any); i++)
		any |= seen[i];
	return any & signs;
}

#include "coll/kernels/codec_template.h"

/* Reductions are in the order of tutti_op: SUM, PRODUCT, MIN, MAX, AVG, BAND, BOR, BXOR. */
#define FLOAT_ROW(t) \
	.reduce = {sum_##t, product_##t, min_##t, max_##t, average_##t}, .divide = divide_##t
#define INTEGER_ROW(t, n) \
	.reduce = {sum_##n, product_##n, min_##t, max_##t, average_##t, and_bits, or_bits, xor_bits}
#define BOOL_ROW .reduce = {or_bool, and_bool, and_bool, or_bool, NULL, and_bool, or_bool, xor_bool}

const struct kernel_set SET = {
	SET_NAME,
	{
		[TUTTI_F16] = {FLOAT_ROW(f16), .widen = widen_f16, .narrow = narrow_f16},
		[TUTTI_BF16] = {FLOAT_ROW(bf16), .widen = widen_bf16, .narrow = narrow_bf16},
		[TUTTI_F32] = {FLOAT_ROW(f32)},
		[TUTTI_F64] = {FLOAT_ROW(f64)},
		[TUTTI_I8] = {INTEGER_ROW(i8, 8)},
		[TUTTI_U8] = {INTEGER_ROW(u8, 8)},
		[TUTTI_I16] = {INTEGER_ROW(i16, 16)},
		[TUTTI_U16] = {INTEGER_ROW(u16, 16)},
		[TUTTI_I32] = {INTEGER_ROW(i32, 32)},
		[TUTTI_U32] = {INTEGER_ROW(u32, 32)},
		[TUTTI_I64] = {INTEGER_ROW(i64, 64)},
		[TUTTI_U64] = {INTEGER_ROW(u64, 64)},
		[TUTTI_BOOL] = {BOOL_ROW},
	},
	carries,
	{encode_bf16, decode_bf16},
	{encode_int8, decode_int8},
};

#endif
