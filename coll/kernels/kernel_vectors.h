/* Vector types of WIDTH bytes, and the loops that apply one vector operation (a step) across
 * arrays. No loop loads or stores outside its arrays, not even with a mask, because a masked access
 * next to an unmapped page is very slow. */
#ifndef COLL_KERNEL_VECTORS_H
#define COLL_KERNEL_VECTORS_H

#include "coll/kernels/kernel_set.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET
#define STEP static inline TARGET /* called by pointer, so GCC's -Og cannot force it inline */
#define ENTRY static __attribute__((flatten)) TARGET /* what a table points at */
#define VECTOR_OF(lane) lane __attribute__((vector_size(WIDTH)))
#define NARROWEST 16 /* bytes in a vector of the portable set */

/* The prefetch distance. Prefetching stops at the end of the buffers, because the next page may be
 * unmapped, and on the first Zen each prefetch from such a page takes 100 ns. */
#define PREFETCH_BYTES 2048

typedef VECTOR_OF(int8_t) i8v;
typedef VECTOR_OF(uint8_t) u8v;
typedef VECTOR_OF(int16_t) i16v;
typedef VECTOR_OF(uint16_t) u16v;
typedef VECTOR_OF(int32_t) i32v;
typedef VECTOR_OF(uint32_t) u32v;
typedef VECTOR_OF(int64_t) i64v;
typedef VECTOR_OF(uint64_t) u64v;
typedef VECTOR_OF(float) f32v;
typedef VECTOR_OF(double) f64v;
typedef u64v vector;                                             /* bits, whatever the lanes */
typedef uint16_t halves __attribute__((vector_size(WIDTH / 2))); /* as many lanes as f32v */

typedef vector step_fn(vector left, vector right);

INLINE vector load(const char *from)
{
	vector value;

	memcpy(&value, from, WIDTH);
	return value;
}

INLINE void store(char *to, vector value)
{
	memcpy(to, &value, WIDTH);
}

/* Concatenates two half vectors. With a union, GCC would go through memory and stall on the
 * load. */
INLINE vector join(halves low, halves high)
{
	typedef uint32_t words __attribute__((vector_size(WIDTH / 2)));
	words a = (words)low, b = (words)high;

#if WIDTH == 16
	return (vector)__builtin_shufflevector(a, b, 0, 1, 2, 3);
#elif WIDTH == 32
	return (vector)__builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7);
#else
	return (vector)__builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,
					       14, 15);
#endif
}

/* If the bit `piece` (8, 4, 2 or 1) is set in `bytes`, reduces the `piece` bytes that it accounts
 * for. */
INLINE void combine_piece(step_fn *step, char *out, const char *left, const char *right,
			  size_t bytes, size_t piece)
{
	size_t at = bytes & ~(2 * piece - 1);
	uint64_t a = 0, b = 0;

	if (!(bytes & piece))
		return;
	memcpy(&a, left + at, piece);
	memcpy(&b, right + at, piece);
	a = step((vector){a}, (vector){b})[0];
	memcpy(out + at, &a, piece);
}

/* Reduces fewer than NARROWEST bytes, in elements of `size` bytes. */
INLINE void combine_short(step_fn *step, size_t size, char *out, const char *left,
			  const char *right, size_t bytes)
{
	bytes -= bytes % size; /* tells the compiler which pieces cannot occur */
	combine_piece(step, out, left, right, bytes, 8);
	combine_piece(step, out, left, right, bytes, 4);
	combine_piece(step, out, left, right, bytes, 2);
	combine_piece(step, out, left, right, bytes, 1);
}

/* Reduces at least WIDTH bytes. The loop starts where `out` is aligned, so that no store splits a
 * cache line. One unaligned vector at each end covers the rest. Those two overlap the loop's
 * vectors and `out` may be an operand, so they are computed first and stored last. */
INLINE void combine_long(step_fn *step, size_t size, char *out, const char *left, const char *right,
			 size_t bytes)
{
	size_t end = bytes - WIDTH, at = (WIDTH - (uintptr_t)out % WIDTH) / size * size;
	vector first = step(load(left), load(right));
	vector last = step(load(left + end), load(right + end));

	for (; at + PREFETCH_BYTES < end; at += WIDTH) {
		__builtin_prefetch(left + at + PREFETCH_BYTES);
		__builtin_prefetch(right + at + PREFETCH_BYTES);
		__builtin_prefetch(out + at + PREFETCH_BYTES);
		store(out + at, step(load(left + at), load(right + at)));
	}
	for (; at < end; at += WIDTH)
		store(out + at, step(load(left + at), load(right + at)));
	store(out, first);
	store(out + end, last);
}

/* data[i] = step(data[i], right), a vector at a time. */
INLINE void update(step_fn *step, char *data, size_t bytes, vector right)
{
	vector rest = {0};

	for (; bytes >= WIDTH; bytes -= WIDTH, data += WIDTH)
		store(data, step(load(data), right));
	if (bytes) {
		memcpy(&rest, data, bytes);
		rest = step(rest, right);
		memcpy(data, &rest, bytes);
	}
}

/* Defines `name`, which turns `count` lanes of vector type `from` into lanes of `to`. */
#define CONVERSION(name, from, to, convert) \
	INLINE void name##_lanes(char *out, const char *in, size_t at, size_t lanes) \
	{ \
		from before = {0}; \
		to after; \
\
		memcpy(&before, in + at * sizeof(before[0]), lanes * sizeof(before[0])); \
		after = convert(before); \
		memcpy(out + at * sizeof(after[0]), &after, lanes * sizeof(after[0])); \
	} \
	static TARGET void name(void *out, const void *in, size_t count) \
	{ \
		size_t lanes = WIDTH / sizeof(float), at = 0; \
\
		for (; count - at >= lanes; at += lanes) \
			name##_lanes(out, in, at, lanes); \
		if (at < count) \
			name##_lanes(out, in, at, count - at); \
	}

#endif
