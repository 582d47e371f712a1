/* The source of the compression kernels, which kernel_template.h includes.
 *
 * A block is encoded as 32-bit words. With k codes in a word, word j holds those of the values j,
 * j + CODEC_BLOCK / k and so on, from its low bits up. That needs no shuffles, and is the same for
 * every vector width. No product below is rounded, so a fused multiply-add changes no result. */
#ifndef COLL_CODEC_TEMPLATE_H
#define COLL_CODEC_TEMPLATE_H

#include "coll/kernels/kernel_vectors.h"

#include <float.h>

#define BLOCK_BYTES (CODEC_BLOCK * sizeof(float))
#define UPPER_HALF 0xffff0000U
#define BF16_LARGEST 0x7f7f0000 /* as the bits of an F32 */

/* An 8-bit block starts with its scale, which is negative if some value is not finite. A finite
 * value is its code times the scale. */
#define CODE_LARGEST 126
#define CODE_INFINITY 127
#define CODE_NAN (-128)
#define SCALE_BITS 0xffffff00U /* 16 significant bits, so that the product with a code is exact */
#define ROUNDER 0x1.8p23F      /* adding this leaves the nearest integer in the low bits */

INLINE i32v is_finite(i32v bits)
{
	return (bits & INT32_MAX) < F32_INFINITY;
}

INLINE void store_decoded(char *values, const char *addend, size_t at, f32v value)
{
	store(values + at, (vector)(addend ? (f32v)load(addend + at) + value : value));
}

/* The bits of the block's largest magnitude. Floats without a sign are ordered like their bits. */
INLINE int32_t largest_in_block(const char *values, bool only_finite)
{
	int32_t most = 0, bits;

	for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(bits)) { /* compilers vectorise this */
		memcpy(&bits, values + at, sizeof(bits));
		bits &= INT32_MAX;
		bits = only_finite && bits >= F32_INFINITY ? 0 : bits;
		most = bits > most ? bits : most;
	}
	return most;
}

/* Of the block that will be reached soon, if there is one among the `bytes`. */
INLINE void prefetch_block(const char *values, size_t at, size_t bytes)
{
	for (size_t line = 0; line < BLOCK_BYTES && at + PREFETCH_BYTES < bytes; line += 64)
		__builtin_prefetch(values + at + PREFETCH_BYTES + line);
}

/* Returns the codes in the upper half of each lane. A finite value never rounds to infinity. */
INLINE u32v bf16_codes(const char *values, char *errors, size_t at, bool special)
{
	u32v bits = (u32v)load(values + at), codes = round_to_bf16(bits) & UPPER_HALF;
	u32v finite = special ? (u32v)is_finite((i32v)bits) : ~(u32v){0};

	if (special) {
		u32v nan = (u32v)((i32v)(bits & INT32_MAX) > F32_INFINITY);

		codes = SELECT((u32v)is_finite((i32v)codes), codes, bits & UPPER_HALF);
		codes = SELECT(nan, QUIET_NAN(F32_INFINITY), codes);
	}
	if (errors)
		store(errors + at, (vector)((u32v)((f32v)bits - (f32v)codes) & finite));
	return codes;
}

INLINE void encode_bf16_block(char *wire, const char *values, char *errors, bool special)
{
	for (size_t at = 0; at < BLOCK_BYTES / 2; at += WIDTH)
		store(wire + at,
		      (vector)(bf16_codes(values, errors, at, special) >> 16 |
			       bf16_codes(values, errors, at + BLOCK_BYTES / 2, special)));
}

ENTRY void encode_bf16(char *wire, const char *values, char *errors, size_t blocks)
{
	for (size_t at = 0; at < blocks * BLOCK_BYTES; at += BLOCK_BYTES) {
		char *error = errors ? errors + at : NULL;

		prefetch_block(values, at, blocks * BLOCK_BYTES);
		if (largest_in_block(values + at, false) <= BF16_LARGEST)
			encode_bf16_block(wire, values + at, error, false);
		else
			encode_bf16_block(wire, values + at, error, true);
		wire += CODEC_BF16_BYTES;
	}
}

ENTRY void decode_bf16(char *values, const char *wire, const char *addend, size_t blocks)
{
	for (size_t start = 0; start < blocks * BLOCK_BYTES; start += BLOCK_BYTES) {
		prefetch_block(values, start, blocks * BLOCK_BYTES);
		for (size_t at = start; at < start + BLOCK_BYTES / 2; at += WIDTH, wire += WIDTH) {
			u32v words = (u32v)load(wire);

			store_decoded(values, addend, at, (f32v)(words << 16));
			store_decoded(values, addend, at + BLOCK_BYTES / 2,
				      (f32v)(words & UPPER_HALF));
		}
	}
}

INLINE float scale_for(int32_t largest)
{
	union {
		uint32_t bits;
		float value;
	} scale = {(uint32_t)largest};

	scale.value /= CODE_LARGEST;
	scale.bits &= SCALE_BITS;
	return scale.value < FLT_MIN ? FLT_MIN : scale.value;
}

INLINE u32v int8_codes(const char *values, char *errors, size_t at, float scale, bool special)
{
	i32v bits = (i32v)load(values + at), finite = special ? is_finite(bits) : ~(i32v){0};
	f32v value = (f32v)(bits & finite), rounded = value / scale + ROUNDER;
	i32v infinity = SELECT(bits < 0, -CODE_INFINITY, CODE_INFINITY);
	i32v other = SELECT((bits & INT32_MAX) == F32_INFINITY, infinity, CODE_NAN);

	if (errors)
		store(errors + at, (vector)(value - (rounded - ROUNDER) * scale));
	return (u32v)SELECT(finite, (i32v)rounded, other) & UINT8_MAX;
}

INLINE void encode_int8_block(char *wire, const char *values, char *errors, float scale,
			      bool special)
{
	memcpy(wire, &(float){special ? -scale : scale}, sizeof(float));
	for (size_t at = 0; at < CODEC_BLOCK; at += WIDTH) {
		u32v words = {0};

#pragma GCC unroll 4
		for (size_t k = 0; k < 4; k++)
			words |= int8_codes(values, errors, at + k * CODEC_BLOCK, scale, special)
				 << 8 * k;
		store(wire + sizeof(float) + at, (vector)words);
	}
}

ENTRY void encode_int8(char *wire, const char *values, char *errors, size_t blocks)
{
	for (size_t at = 0; at < blocks * BLOCK_BYTES; at += BLOCK_BYTES) {
		int32_t largest = largest_in_block(values + at, false);
		char *error = errors ? errors + at : NULL;

		prefetch_block(values, at, blocks * BLOCK_BYTES);
		if (largest < F32_INFINITY)
			encode_int8_block(wire, values + at, error, scale_for(largest), false);
		else
			encode_int8_block(wire, values + at, error,
					  scale_for(largest_in_block(values + at, true)), true);
		wire += CODEC_INT8_BYTES;
	}
}

INLINE f32v int8_values(i32v codes, float scale, bool special)
{
	i32v bits = (i32v)(__builtin_convertvector(codes, f32v) * scale);

	if (!special)
		return (f32v)bits;
	bits = SELECT((codes == CODE_INFINITY) | (codes == -CODE_INFINITY),
		      (codes & INT32_MIN) | F32_INFINITY, bits);
	return (f32v)SELECT(codes == CODE_NAN, QUIET_NAN(F32_INFINITY), bits);
}

INLINE void decode_int8_block(char *values, const char *codes, const char *addend, size_t start,
			      float scale, bool special)
{
	for (size_t at = 0; at < CODEC_BLOCK; at += WIDTH) {
		u32v words = (u32v)load(codes + at);

#pragma GCC unroll 4
		for (size_t k = 0; k < 4; k++)
			store_decoded(
				values, addend, start + at + k * CODEC_BLOCK,
				int8_values((i32v)(words << (24 - 8 * k)) >> 24, scale, special));
	}
}

ENTRY void decode_int8(char *values, const char *wire, const char *addend, size_t blocks)
{
	for (size_t at = 0; at < blocks * BLOCK_BYTES; at += BLOCK_BYTES) {
		float scale;

		prefetch_block(values, at, blocks * BLOCK_BYTES);
		memcpy(&scale, wire, sizeof(scale));
		if (scale > 0)
			decode_int8_block(values, wire + sizeof(scale), addend, at, scale, false);
		else
			decode_int8_block(values, wire + sizeof(scale), addend, at, -scale, true);
		wire += CODEC_INT8_BYTES;
	}
}

#endif
