/* Generates the benchmark's data and the expected results. Operands are small integers, so every
 * partial result is exact in every type, and results can be compared bit for bit. */
#include "tools/bench/bench.h"

#include <string.h>

enum {
	/* For each element, this many ranks contribute an operand, and the others the identity.
	 * With the two limits below, no partial result exceeds 127 for any number of ranks. */
	CONTRIBUTORS = 6,
	LARGEST_TERM = 21,
	LARGEST_FACTOR = 2,
	LARGEST_VALUE = 127,
};

static uint64_t scramble(size_t place, int rank)
{
	uint64_t x = ((uint64_t)rank * BENCH_PERIOD + place + 1) * 0x9e3779b97f4a7c15;

	x = (x ^ (x >> 31)) * 0xd6e8feb86659fd93;
	return x ^ (x >> 32);
}

static void store_bits(unsigned char *to, size_t width, uint64_t bits)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} word = {.u64 = bits};

	if (width == 1)
		word.u8 = (uint8_t)bits;
	else if (width == 2)
		word.u16 = (uint16_t)bits;
	else if (width == 4)
		word.u32 = (uint32_t)bits;
	memcpy(to, &word, width);
}

/* Loads an element of 2, 4 or 8 bytes. */
static uint64_t load_bits(const unsigned char *from, size_t width)
{
	union {
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} word = {.u64 = 0};

	memcpy(&word, from, width);
	if (width == 2)
		return word.u16;
	return width == 4 ? word.u32 : word.u64;
}

/* Encodes a value from 0 to LARGEST_VALUE. Integers and 16-bit floats round toward zero. */
static uint64_t encode(tutti_type type, double value)
{
	float single = (float)value;
	uint64_t double_bits = load_bits((const unsigned char *)&value, sizeof(value));
	uint64_t single_bits = load_bits((const unsigned char *)&single, sizeof(single));

	switch (type) {
	case TUTTI_F16:
		if (value < 0x1p-14)
			return (uint64_t)(value * 0x1p24);
		return (single_bits >> 13) - ((127 - 15) << 10);
	case TUTTI_BF16:
		return single_bits >> 16;
	case TUTTI_F32:
		return single_bits;
	case TUTTI_F64:
		return double_bits;
	case TUTTI_BOOL:
		return value != 0;
	default:
		return (uint64_t)value;
	}
}

static unsigned operand(tutti_type type, tutti_op op, size_t place, int rank, int ranks)
{
	uint64_t random = scramble(place, rank);
	bool adds = op == TUTTI_SUM || op == TUTTI_AVG, multiplies = op == TUTTI_PRODUCT;

	if ((adds || multiplies) && (place + (size_t)rank) % (size_t)ranks >= CONTRIBUTORS)
		return multiplies;
	if (type == TUTTI_BOOL)
		return random % 2;
	if (multiplies)
		return 1 + random % LARGEST_FACTOR;
	return random % (1 + (adds ? LARGEST_TERM : LARGEST_VALUE));
}

static unsigned apply(tutti_op op, unsigned a, unsigned b)
{
	switch (op) {
	case TUTTI_PRODUCT:
		return a * b;
	case TUTTI_MIN:
		return a < b ? a : b;
	case TUTTI_MAX:
		return a > b ? a : b;
	case TUTTI_BAND:
		return a & b;
	case TUTTI_BOR:
		return a | b;
	case TUTTI_BXOR:
		return a ^ b;
	default:
		return a + b;
	}
}

void bench_pattern_plain(struct bench_pattern *pattern, tutti_type type)
{
	size_t width = bench_type_bytes[type];
	uint64_t mask = type == TUTTI_BOOL ? 1 : UINT64_MAX;

	pattern->width = width;
	pattern->rounded = false;
	for (size_t place = 0; place < BENCH_PERIOD; place++)
		store_bits(pattern->input + place * width, width, scramble(place, 0) & mask);
	memcpy(pattern->result, pattern->input, BENCH_PERIOD * width);
}

void bench_pattern_reduced(struct bench_pattern *pattern, tutti_type type, tutti_op op, int rank,
			   int ranks)
{
	size_t width = bench_type_bytes[type];

	pattern->width = width;
	pattern->rounded = op == TUTTI_AVG && type <= TUTTI_F64;
	for (size_t place = 0; place < BENCH_PERIOD; place++) {
		unsigned total = operand(type, op, place, 0, ranks);

		for (int other = 1; other < ranks; other++)
			total = apply(op, total, operand(type, op, place, other, ranks));
		store_bits(pattern->input + place * width, width,
			   encode(type, operand(type, op, place, rank, ranks)));
		store_bits(pattern->result + place * width, width,
			   encode(type, op == TUTTI_AVG ? (double)total / ranks : total));
	}
}

/* Counts the elements from `phase` to the end of the period, up to `count`. */
static size_t stretch(size_t count, size_t phase)
{
	return count < BENCH_PERIOD - phase ? count : BENCH_PERIOD - phase;
}

void bench_pattern_write(const struct bench_pattern *pattern, void *to, size_t count, size_t phase)
{
	unsigned char *next = to;

	for (phase %= BENCH_PERIOD; count > 0; phase = 0) {
		size_t n = stretch(count, phase);

		memcpy(next, pattern->input + phase * pattern->width, n * pattern->width);
		next += n * pattern->width;
		count -= n;
	}
}

static bool acceptable(const struct bench_pattern *pattern, const unsigned char *got,
		       const unsigned char *wanted)
{
	if (!pattern->rounded)
		return memcmp(got, wanted, pattern->width) == 0;

	uint64_t a = load_bits(got, pattern->width), b = load_bits(wanted, pattern->width);
	return (a > b ? a - b : b - a) <= 1;
}

size_t bench_pattern_wrong(const struct bench_pattern *pattern, const void *at, size_t count,
			   size_t phase)
{
	const unsigned char *got = at;
	size_t wrong = 0;

	for (phase %= BENCH_PERIOD; count > 0; phase = 0) {
		const unsigned char *wanted = pattern->result + phase * pattern->width;
		size_t n = stretch(count, phase), bytes = n * pattern->width;

		if (memcmp(got, wanted, bytes) != 0)
			for (size_t i = 0; i < bytes; i += pattern->width)
				wrong += !acceptable(pattern, got + i, wanted + i);
		got += bytes;
		count -= n;
	}
	return wrong;
}
