/* Holds every instruction set that this CPU has to the plain reference, bit for bit.
 *
 * With -DWITHOUT_CRITERION, tests/coll/kernels*.c and those in coll/kernels make a program that
 * needs only libc, for running under an emulator of another CPU. */
#include "coll/kernels/kernels.h"
#include "coll/kernels/float_mode.h"
#include "runtime/base/list.h"
#include "tests/coll/kernels_reference.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef WITHOUT_CRITERION
#define Test(suite, name) __attribute__((constructor)) static void name(void)
#define cr_assert(condition, ...) \
	((condition) ? (void)0 \
		     : (printf("line %d: ", __LINE__), printf("failed " __VA_ARGS__), puts(""), \
			exit(1)))

int main(void)
{
	for (size_t i = 0; kernel_set_at(i); i++)
		printf("%s: passed\n", kernel_set_at(i)->name);
	return 0;
}
#else
#include <criterion/criterion.h>

TestSuite(kernels, .timeout = 120);
#endif

#define BATCH 65536 /* elements checked at once: every 16-bit value */
#define WIDEST 64   /* bytes in the widest vector */
#define SWEEP 264   /* bytes: four of the widest vectors and a piece */
#define UNTOUCHED 0xa5

enum action {
	REDUCE,
	DIVIDE,
	WIDEN,
	NARROW
};

/* One kernel, whichever set it is taken from. */
struct job {
	enum action action;
	tutti_type type;
	tutti_op op;      /* of REDUCE */
	uint32_t divisor; /* of DIVIDE */
};

/* The operands of the current job, and what the reference made of them. */
static unsigned char left[BATCH * 8], right[BATCH * 8], wanted[BATCH * 8];

static const struct kernel_set *set_at(size_t index)
{
	static const struct kernel_set *sets[8]; /* asking each time would be slow */

	if (!sets[0])
		for (size_t i = 0; i < LENGTH(sets); i++)
			sets[i] = kernel_set_at(i);
	return sets[index];
}

static uint64_t random_bits(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005U + 1442695040888963407U;
	return state ^ state >> 32;
}

static size_t in_size(struct job job)
{
	return job.action == NARROW ? sizeof(float) : reference_size(job.type);
}

static size_t out_size(struct job job)
{
	return job.action == WIDEN ? sizeof(float) : reference_size(job.type);
}

/* Both architectures are little-endian. */
static uint64_t get(const unsigned char *array, size_t size, size_t index)
{
	uint64_t bits = 0;

	memcpy(&bits, array + index * size, size);
	return bits;
}

static void put(unsigned char *array, size_t size, size_t index, uint64_t bits)
{
	memcpy(array + index * size, &bits, size);
}

static uint64_t reference(struct job job, uint64_t a, uint64_t b)
{
	if (job.action == REDUCE)
		return reference_reduce(job.type, job.op, a, b);
	if (job.action == DIVIDE)
		return reference_divide(job.type, a, job.divisor);
	return job.action == WIDEN ? reference_widen(job.type, a) : reference_narrow(job.type, a);
}

static void set_operands(struct job job, size_t index, uint64_t a, uint64_t b)
{
	size_t size = in_size(job);

	put(left, size, index, a);
	put(right, size, index, b);
	put(wanted, out_size(job), index,
	    reference(job, get(left, size, index), get(right, size, index)));
}

static uint64_t edge(struct job job, size_t index)
{
	return reference_edge(job.action == NARROW ? TUTTI_F32 : job.type, index % REFERENCE_EDGES);
}

/* A quarter of them are edges. */
static void set_random_operands(struct job job, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t a = random_bits() % 4 ? random_bits() : edge(job, random_bits());
		uint64_t b = random_bits() % 4 ? random_bits() : edge(job, random_bits());

		set_operands(job, i, a, b);
	}
}

static void run(const struct kernel_set *set, struct job job, void *out, const void *a,
		const void *b, size_t count)
{
	const struct type_kernels *kernels = &set->types[job.type];

	if (job.action == REDUCE)
		kernels->reduce[job.op](out, a, b, count * in_size(job));
	else if (job.action == DIVIDE)
		kernels->divide(memmove(out, a, count * in_size(job)), count, job.divisor);
	else
		(job.action == WIDEN ? kernels->widen : kernels->narrow)(out, a, count);
}

static void compare(const struct kernel_set *set, struct job job, const unsigned char *out,
		    size_t count)
{
	size_t size = out_size(job);

	if (memcmp(out, wanted, count * size) == 0)
		return;
	for (size_t i = 0; i < count; i++)
		if (get(out, size, i) != get(wanted, size, i))
			cr_assert(false,
				  "%s, action %d, type %d, op %d, divisor %u, element %zu of %zu: "
				  "%" PRIx64 " and %" PRIx64 " gave %" PRIx64 ", not %" PRIx64,
				  set->name, job.action, job.type, job.op, job.divisor, i, count,
				  get(left, in_size(job), i), get(right, in_size(job), i),
				  get(out, size, i), get(wanted, size, i));
}

/* Runs the job on every set, in calls of `stride` elements, which divides `count`. */
static void check_values(struct job job, size_t count, size_t stride)
{
	static unsigned char out[sizeof(wanted)];

	for (size_t s = 0; set_at(s); s++) {
		memset(out, UNTOUCHED, count * out_size(job));
		for (size_t i = 0; i < count; i += stride)
			run(set_at(s), job, out + i * out_size(job), left + i * in_size(job),
			    right + i * in_size(job), stride);
		compare(set_at(s), job, out, count);
	}
}

static void for_each_job_of(tutti_type type, void (*check)(struct job))
{
	for (tutti_op op = 0; op < KERNEL_OPS; op++)
		if (reference_reduces(type, op))
			check((struct job){REDUCE, type, .op = op});
	if (type <= TUTTI_F64)
		check((struct job){DIVIDE, type, .divisor = 3});
	if (type == TUTTI_F16 || type == TUTTI_BF16) {
		check((struct job){WIDEN, .type = type});
		check((struct job){NARROW, .type = type});
	}
}

static void for_each_job(void (*check)(struct job))
{
	for (tutti_type type = 0; type < KERNEL_TYPES; type++)
		for_each_job_of(type, check);
}

Test(kernels, the_best_set_is_used_and_the_portable_one_is_last)
{
	size_t last = 0;

	cr_assert(strcmp(kernel_set_name(), set_at(0)->name) == 0);
	cr_assert(kernel_find(TUTTI_F32, TUTTI_SUM) ==
		  set_at(0)->types[TUTTI_F32].reduce[TUTTI_SUM]);
	while (set_at(last + 1))
		last++;
	cr_assert(set_at(last) == &kernels_portable);
}

Test(kernels, only_valid_reductions_are_found)
{
	for (tutti_type type = 0; type < KERNEL_TYPES; type++)
		for (tutti_op op = 0; op < KERNEL_OPS; op++)
			cr_assert((kernel_find(type, op) != NULL) == reference_reduces(type, op),
				  "type %d, op %d", type, op);
	cr_assert(!kernel_find(KERNEL_TYPES, TUTTI_SUM) && !kernel_find(TUTTI_RECORD, TUTTI_SUM));
	cr_assert(!kernel_find(TUTTI_I8, KERNEL_OPS) &&
		  !kernel_find(TUTTI_I8, TUTTI_FIRST_USER_OP));
	cr_assert(!kernel_find((tutti_type)-1, TUTTI_SUM) && !kernel_find(TUTTI_I8, (tutti_op)-1));
}

/* These depend on no reference. */
Test(kernels, known_answers)
{
	float floats[] = {1, -2.5F, 65520, 0x1p-24F}, back[4];
	uint16_t halves[4];
	uint32_t zero_and_nan[] = {0, 0xff800001}, minima[] = {0x80000000, 0x3f800000};
	int8_t bytes[] = {-7, 7, -128};

	kernel_narrow(TUTTI_F16, halves, floats, 4);
	cr_assert(memcmp(halves, (uint16_t[]){0x3c00, 0xc100, 0x7c00, 1}, sizeof(halves)) == 0);
	kernel_narrow(TUTTI_BF16, halves, floats, 4);
	kernel_widen(TUTTI_BF16, back, halves, 4);
	cr_assert(back[0] == 1 && back[1] == -2.5F && back[2] == 65536 && back[3] == 0x1p-24F);
	kernel_find(TUTTI_F32, TUTTI_MIN)(minima, zero_and_nan, minima, sizeof(minima));
	cr_assert(minima[0] == 0x80000000 && minima[1] == 0x7fc00000);
	kernel_find(TUTTI_I8, TUTTI_AVG)(bytes, bytes, (int8_t[]){0, 126, -127}, 3);
	cr_assert(bytes[0] == -3 && bytes[1] == 66 && bytes[2] == -127);
}

static void check_edges(struct job job)
{
	size_t count = (size_t)REFERENCE_EDGES * REFERENCE_EDGES;

	for (size_t i = 0; i < count; i++)
		set_operands(job, i, edge(job, i / REFERENCE_EDGES), edge(job, i));
	check_values(job, count, count);
	check_values(job, count, 1);
}

Test(kernels, every_pair_of_edge_values_in_long_and_short_arrays)
{
	for_each_job(check_edges);
}

/* Rounding upward, flushing subnormals, and every trap that the CPU has. */
#ifdef __x86_64__
#define ODD_MODE (UINT64_C(0xb7f) << 32 | 0xc040)
#else
#define ODD_MODE 0x07489f00
#endif

static void check_in_odd_mode(struct job job)
{
	static unsigned char out[sizeof(wanted)];
	size_t count = 1001;

	set_random_operands(job, count);
	for (size_t s = 0; set_at(s); s++) {
		float_mode_set(ODD_MODE);

		uint64_t before = float_mode_get();
		if (job.action == REDUCE)
			run(set_at(s), job, out, left, right, count);
		else if (job.action == DIVIDE)
			kernel_divide(job.type, memcpy(out, left, count * in_size(job)), count,
				      job.divisor);
		else if (job.action == WIDEN)
			kernel_widen(job.type, (float *)(void *)out, left, count);
		else
			kernel_narrow(job.type, out, (float *)(void *)left, count);

		uint64_t after = float_mode_get();
		float_mode_set(FLOAT_MODE_DEFAULT);
		cr_assert(before != FLOAT_MODE_DEFAULT && after == before);
		compare(set_at(s), job, out, count);
	}
}

Test(kernels, the_floating_point_mode_changes_nothing_and_is_kept)
{
	for_each_job(check_in_odd_mode);
}

static void check_random(struct job job)
{
	set_random_operands(job, BATCH / 4);
	check_values(job, BATCH / 4, BATCH / 4);
}

Test(kernels, random_values)
{
	for_each_job(check_random);
}

Test(kernels, divisors_of_any_size)
{
	static const uint32_t divisors[] = {1,     2,     7,         10,          49,
					    127,   128,   129,       256,         2049,
					    32768, 65536, INT32_MAX, 0x80000000U, UINT32_MAX};

	for (tutti_type type = 0; type <= TUTTI_F64; type++)
		for (size_t i = 0; i < LENGTH(divisors); i++) {
			check_edges((struct job){DIVIDE, type, .divisor = divisors[i]});
			check_random((struct job){DIVIDE, type, .divisor = divisors[i]});
		}
}

/* The other operand is near in size, so that sums have to round. */
static void check_every_half(struct job job)
{
	for (size_t i = 0; i < BATCH; i++)
		set_operands(job, i, i, i ^ (random_bits() & 0x8fff));
	check_values(job, BATCH, BATCH);
}

Test(kernels, every_16_bit_float)
{
	for_each_job_of(TUTTI_F16, check_every_half);
	for_each_job_of(TUTTI_BF16, check_every_half);
}

/* Every tie of either type has 12 low zeros: this tries each such F32, and its two neighbours. */
Test(kernels, narrowing_rounds_every_tie_to_even)
{
	for (tutti_type type = TUTTI_F16; type <= TUTTI_BF16; type++)
		for (size_t start = 0; start < 3 << 20; start += BATCH) {
			struct job job = {NARROW, .type = type};

			for (size_t i = start; i < start + BATCH; i++)
				set_operands(job, i - start, (i / 3 << 12) + i % 3 - 1, 0);
			check_values(job, BATCH, BATCH);
		}
}

enum place {
	APART,
	OVER_LEFT,
	OVER_RIGHT
};

/* Runs the job with `out` at `shift` bytes from alignment, between bytes that must not change. */
static void check_placed(const struct kernel_set *set, struct job job, size_t count, size_t shift,
			 enum place place)
{
	_Alignas(WIDEST) unsigned char area[3 * WIDEST + SWEEP], blank[sizeof(area)];
	unsigned char *out = area + WIDEST + shift, operand[WIDEST + 2 * SWEEP];
	unsigned char *a = place == OVER_LEFT ? out : operand + random_bits() % WIDEST;
	unsigned char *b = place == OVER_RIGHT ? out : right;

	memset(area, UNTOUCHED, sizeof(area));
	memset(blank, UNTOUCHED, sizeof(blank));
	memcpy(a, left, count * in_size(job));
	memmove(b, right, count * in_size(job));
	run(set, job, out, a, b, count);
	compare(set, job, out, count);
	memset(out, UNTOUCHED, count * out_size(job));
	if (memcmp(area, blank, sizeof(area)) != 0)
		cr_assert(false, "%s, action %d, type %d, op %d wrote outside %zu elements",
			  set->name, job.action, job.type, job.op, count);
}

static void check_placements(struct job job)
{
	size_t most = SWEEP / out_size(job);
	enum place last = job.action == REDUCE ? OVER_RIGHT : APART;

	set_random_operands(job, most);
	for (size_t s = 0; set_at(s); s++)
		for (size_t count = 0; count <= most; count++)
			for (size_t shift = 0; shift < WIDEST; shift++)
				for (enum place place = APART; place <= last; place++)
					check_placed(set_at(s), job, count, shift, place);
}

Test(kernels, any_length_alignment_and_aliasing)
{
	for_each_job(check_placements);
}

/* One page between two that fault. The operands lie at one end of it, and `out` at the other. */
static void check_between_guards(struct job job)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	unsigned char *map = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char *start = map + page, *end = start + page;

	cr_assert(map != MAP_FAILED && mprotect(start, page, PROT_READ | PROT_WRITE) == 0);
	for (size_t count = 0; count <= SWEEP / out_size(job); count++) {
		unsigned char *ins[] = {start, end - count * in_size(job)};
		unsigned char *outs[] = {end - count * out_size(job), start};
		uint64_t value = random_bits();

		set_operands(job, count, value, value);
		for (size_t s = 0; set_at(s); s++)
			for (size_t i = 0; i < LENGTH(ins); i++) {
				memcpy(ins[i], left, count * in_size(job));
				run(set_at(s), job, outs[i], ins[i], ins[i], count);
				compare(set_at(s), job, outs[i], count);
			}
	}
	munmap(map, 3 * page);
}

Test(kernels, nothing_outside_the_arrays_is_read)
{
	for_each_job(check_between_guards);
}
