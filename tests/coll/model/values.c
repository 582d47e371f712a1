/* The model's inputs and their serial reduction. Floats are chosen so that every order of combining
 * gives the same bits, and other values so that each operand still shows in the result. A block
 * repeats after a prime number of elements, which makes large ones cheap. */
#include "tests/coll/kernels_reference.h"
#include "tests/coll/model/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
	PERIOD = 251,
	TOP = 5
};

/* The user's reductions, on one element of `bytes` at any alignment. */

static void argmax(uint8_t *left, const uint8_t *right, size_t bytes)
{
	struct {
		int32_t value, index;
	} a, b;

	memcpy(&a, left, bytes);
	memcpy(&b, right, bytes);
	if (b.value > a.value || (b.value == a.value && b.index < a.index))
		memcpy(left, right, bytes);
}

static int descending(const void *a, const void *b)
{
	return *(const uint8_t *)b - *(const uint8_t *)a;
}

static void top_k(uint8_t *left, const uint8_t *right, size_t bytes)
{
	uint8_t both[2 * TOP];

	memcpy(both, left, bytes);
	memcpy(both + TOP, right, bytes);
	qsort(both, sizeof(both), 1, descending);
	memcpy(left, both, bytes);
}

static void matrix_product(uint8_t *left, const uint8_t *right, size_t bytes)
{
	uint32_t a[4], b[4];

	memcpy(a, left, bytes);
	memcpy(b, right, bytes);
	memcpy(left,
	       (uint32_t[]){a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3],
			    a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]},
	       bytes);
}

/* Composes maps of the form x -> ax + b. The first byte is the a of all the others. */
static void compose(uint8_t *left, const uint8_t *right, size_t bytes)
{
	for (size_t i = 1; i < bytes; i++)
		left[i] = left[i] * (right[0] | 1) + right[i];
	left[0] = (left[0] | 1) * (right[0] | 1);
}

static void byte_sum(uint8_t *left, const uint8_t *right, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		left[i] += right[i];
}

static void last_nonzero(uint8_t *left, const uint8_t *right, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		left[i] = right[i] ? right[i] : left[i];
}

static const struct user {
	const char *name;
	void (*combine)(uint8_t *left, const uint8_t *right, size_t bytes);
	uint32_t record_size;
	bool commutes;
} users[USER_OPS] = {
	[BUILT_IN] = {"built in", NULL, 0, true},
	[ARGMAX] = {"argmax", argmax, 8, true},
	[TOP_K] = {"top 5", top_k, TOP, true},
	[MATRIX_PRODUCT] = {"matrix product", matrix_product, 16, false},
	[ODD_RECORD] = {"odd record", compose, 7, false},
	[BYTE_SUM] = {"byte sum", byte_sum, 0, true},
	[LAST_NONZERO] = {"last nonzero", last_nonzero, 0, false},
	[WIDE_RECORD] = {"wide record", byte_sum, 70001, true},
	[WIDEST_RECORD] = {"widest record", compose, 1 << 20, false},
};

static void combine_elements(void *left, const void *right, size_t count, tutti_type type,
			     void *arg)
{
	const struct user *user = arg;
	size_t bytes = user->record_size ? user->record_size : reference_size(type);

	CHECK_EQ(type == TUTTI_RECORD, user->record_size > 0);
	for (size_t at = 0; at < count * bytes; at += bytes)
		user->combine((uint8_t *)left + at, (const uint8_t *)right + at, bytes);
}

struct user_ops user_ops_register(tutti_group *world)
{
	struct user_ops registered = {0};

	for (int turn = 0; turn < USER_OPS; turn++) {
		int i = (turn + tutti_rank(world)) % USER_OPS;
		const tutti_reduction *reduction =
			TUTTI_REDUCTION(.name = users[i].name, .combine = combine_elements,
					.arg = (void *)&users[i],
					.record_size = users[i].record_size,
					.commutative = users[i].commutes);

		if (i != BUILT_IN)
			CHECK_OK(tutti_op_register(world, reduction, &registered.ops[i]));
	}
	return registered;
}

bool user_op_commutes(enum user_op user)
{
	return users[user].commutes;
}

bool user_op_takes_records(enum user_op user)
{
	return users[user].record_size > 0;
}

const char *user_op_name(enum user_op user)
{
	return users[user].name;
}

size_t element_size(const struct call *call)
{
	return call->type == TUTTI_RECORD ? users[call->user].record_size
					  : reference_size(call->type);
}

/* Built-in types. */

static bool is_float(tutti_type type)
{
	return type <= TUTTI_F64;
}

static bool sums_in_f32(const struct call *call)
{
	return call->precise && (call->type == TUTTI_F16 || call->type == TUTTI_BF16);
}

static uint64_t float_bits(tutti_type type, float value)
{
	double wide = value;
	uint64_t bits = 0;

	if (type == TUTTI_F64) {
		memcpy(&bits, &wide, sizeof(wide));
		return bits;
	}
	memcpy(&bits, &value, sizeof(value));
	return type == TUTTI_F32 ? bits : reference_narrow(type, bits);
}

/* Up to 64 operands. With options.precise, partial results are exact only in F32. */
static float float_value(const struct call *call, size_t operand, uint64_t random)
{
	int most = !sums_in_f32(call) ? 4 : call->type == TUTTI_F16 ? 2047 : 255;
	float sign = random >> 63 ? -1 : 1;

	if (call->inexact)
		return sign / (float)(3 + random % 1000);
	if (call->op == TUTTI_PRODUCT)
		return operand >= 9 ? sign : sign * (sums_in_f32(call) ? 3 : random % 2 ? 2 : 0.5F);
	if (call->op == TUTTI_MIN || call->op == TUTTI_MAX)
		return random % 101 ? sign * (float)(1 + random % 255) : NAN;
	return (float)((int)(random % (2 * most + 1)) - most);
}

static uint64_t integer_value(const struct call *call, size_t operands, uint64_t random)
{
	bool all = call->op == TUTTI_BAND || call->op == TUTTI_PRODUCT || call->op == TUTTI_MIN;
	uint64_t bit = UINT64_C(1) << random % 64;

	if (call->type == TUTTI_BOOL && (random % (operands + 1) == 0) == all)
		return 0;
	if (call->type == TUTTI_BOOL)
		return operands == 1 ? 1 : 1 + (random >> 32) % 255;
	if (call->op == TUTTI_BAND || call->op == TUTTI_BOR)
		return all ? ~bit : bit;
	return call->op == TUTTI_PRODUCT ? random | 1 : random;
}

static size_t local_operands(const struct call *call)
{
	return call->form == MULTI ? call->parts : 1;
}

static void fill_element(const struct call *call, int size, struct source source, size_t index,
			 char *out)
{
	uint64_t random =
		mix(mix(mix(mix(call->seed, source.rank), source.part), source.block), index);
	size_t bytes = element_size(call), local = local_operands(call);
	bool arithmetic = kind_reduces(call->kind) && call->user == BUILT_IN;

	if (arithmetic && is_float(call->type))
		random = float_bits(
			call->type,
			float_value(call, source.rank * local + source.part % local, random));
	else if (arithmetic)
		random = integer_value(call, size * local, random);
	for (size_t at = 0; at < bytes; at += sizeof(random), random = mix(random, at))
		memcpy(out + at, &random,
		       bytes - at < sizeof(random) ? bytes - at : sizeof(random));
}

static size_t period_of(size_t count)
{
	return count < PERIOD ? count : PERIOD;
}

static void repeat(char *out, size_t count, size_t width)
{
	size_t total = count * width;

	for (size_t done = period_of(count) * width; done < total; done *= 2)
		memcpy(out + done, out, done < total - done ? done : total - done);
}

void values_fill(const struct call *call, int size, struct source source, char *out, size_t count)
{
	size_t width = element_size(call);

	for (size_t i = 0; i < period_of(count); i++)
		fill_element(call, size, source, i, out + i * width);
	repeat(out, count, width);
}

static struct source operand_of(const struct call *call, struct source source, size_t operand)
{
	size_t local = local_operands(call);

	source.rank = (int)(operand / local);
	if (call->form == MULTI)
		source.part = operand % local;
	return source;
}

static void reduce_built_in(const struct call *call, int size, int ranks, struct source source,
			    size_t index, char *out)
{
	tutti_type type = sums_in_f32(call) ? TUTTI_F32 : call->type;
	size_t operands = ranks * local_operands(call);
	tutti_op op = call->op == TUTTI_AVG ? TUTTI_SUM : call->op;
	uint64_t result = 0;
	__int128 total = 0;

	CHECK(operands > 0);
	for (size_t operand = 0; operand < operands; operand++) {
		uint64_t bits = 0;

		fill_element(call, size, operand_of(call, source, operand), index, (char *)&bits);
		if (type != call->type)
			bits = reference_widen(call->type, bits);
		result = operand ? reference_reduce(type, op, result, bits) : bits;
		total += reference_integer(type, bits);
	}
	if (call->op == TUTTI_AVG)
		result = is_float(type) ? reference_divide(type, result, (uint32_t)operands)
					: (uint64_t)(total / (__int128)operands);
	if (type != call->type)
		result = reference_narrow(call->type, result);
	memcpy(out, &result, element_size(call));
}

static void reduce_by_user(const struct call *call, int size, int ranks, struct source source,
			   size_t index, char *out)
{
	size_t width = element_size(call);
	char *right = malloc(width);

	CHECK(right);
	fill_element(call, size, operand_of(call, source, 0), index, out);
	for (size_t operand = 1; operand < ranks * local_operands(call); operand++) {
		fill_element(call, size, operand_of(call, source, operand), index, right);
		users[call->user].combine((uint8_t *)out, (uint8_t *)right, width);
	}
	free(right);
}

void values_reduce(const struct call *call, int size, int ranks, struct source source, char *out,
		   size_t count)
{
	size_t width = element_size(call);

	for (size_t i = 0; i < period_of(count); i++)
		(call->user ? reduce_by_user : reduce_built_in)(call, size, ranks, source, i,
								out + i * width);
	repeat(out, count, width);
}
