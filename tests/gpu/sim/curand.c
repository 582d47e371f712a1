/* The simulated libcurand: Philox 4x32-10, whose threads take turns to make four words. The words
 * for a seed and an offset are those of the real host generator. As there, normal numbers come in
 * aligned pairs, and an offset falls short for doubles. */
#include "tests/gpu/sim/sim.h"

#include <curand.h>
#include <math.h>

enum {
	THREADS = 65536
};

struct curandGenerator_st {
	CUcontext context;
	CUstream stream;
	uint64_t seed, offset;
};

struct fill {
	struct curandGenerator_st generator;
	void *out;
	size_t count, width;
	enum {
		BITS,
		UNIFORM,
		NORMAL
	} distribution;
	double mean, deviation;
};

static uint32_t word_at(uint64_t seed, uint64_t position)
{
	uint64_t turn = position / 4 / THREADS;
	uint32_t x[4] = {(uint32_t)turn, (uint32_t)(turn >> 32),
			 (uint32_t)(position / 4 % THREADS)};
	uint32_t key[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)};

	for (int round = 0; round < 10; round++, key[0] += 0x9e3779b9, key[1] += 0xbb67ae85) {
		uint64_t low = UINT64_C(0xd2511f53) * x[0], high = UINT64_C(0xcd9e8d57) * x[2];

		x[0] = (uint32_t)(high >> 32) ^ x[1] ^ key[0];
		x[1] = (uint32_t)high;
		x[2] = (uint32_t)(low >> 32) ^ x[3] ^ key[1];
		x[3] = (uint32_t)low;
	}
	return x[position % 4];
}

static uint32_t word_of(const struct fill *fill, size_t index)
{
	return word_at(fill->generator.seed, fill->generator.offset + index);
}

/* Where a double's two words are, as measured on the host generator of cuRAND 10.4. Threads take
 * turns to make four doubles, from two rows of words, but an offset skips only one row for them. */
static uint64_t position_of_double(const struct fill *fill, size_t index)
{
	uint64_t element = fill->generator.offset + index, first = fill->generator.offset / 4;
	uint64_t turn = (element / 4 - first) / THREADS, start = element / 4 - turn * THREADS;

	return 4 * (start + (2 * turn + element % 4 / 2) * THREADS) + element % 2 * 2;
}

static double uniform(const struct fill *fill, size_t index)
{
	if (fill->width == sizeof(float))
		return (word_of(fill, index) + 1.0) / 4294967296.0;

	uint64_t seed = fill->generator.seed, at = position_of_double(fill, index);
	return (double)((word_at(seed, at) ^ (uint64_t)word_at(seed, at + 1) << 21) + 1) * 0x1p-53;
}

static double number(const struct fill *fill, size_t index)
{
	if (fill->distribution == UNIFORM)
		return uniform(fill, index);

	double radius = sqrt(-2 * log(uniform(fill, index / 2 * 2)));
	double angle = 2 * M_PI * uniform(fill, index | 1);
	return fill->mean + fill->deviation * radius * (index % 2 ? cos(angle) : sin(angle));
}

static void run_fill(void *arg)
{
	const struct fill *fill = arg;
	void *out = sim_reach(fill->out, fill->count * fill->width);

	for (size_t i = 0; i < fill->count; i++)
		if (fill->distribution == BITS)
			((uint32_t *)out)[i] = word_of(fill, i);
		else if (fill->width == sizeof(float))
			((float *)out)[i] = (float)number(fill, i);
		else
			((double *)out)[i] = number(fill, i);
}

static curandStatus_t generate(curandGenerator_t generator, struct fill fill)
{
	if (fill.distribution == NORMAL && fill.count % 2)
		return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
	if (fill.distribution == NORMAL && (uintptr_t)fill.out % (2 * fill.width))
		sim_violation("normal numbers are written to a misaligned address");
	fill.generator = *generator;
	generator->offset += fill.count;
	if (generator->context != sim_context() ||
	    sim_enqueue(generator->stream, run_fill, &fill, sizeof(fill)))
		return CURAND_STATUS_LAUNCH_FAILURE;
	return CURAND_STATUS_SUCCESS;
}

#define GENERATE(n, ...) \
	generate(generator, (struct fill){.out = outputPtr, \
					  .count = (n), \
					  .width = sizeof(*outputPtr), \
					  __VA_ARGS__})

curandStatus_t curandCreateGenerator(curandGenerator_t *generator, curandRngType_t rng_type)
{
	if (sim_begin(__func__, NEEDS_CONTEXT))
		return CURAND_STATUS_INITIALIZATION_FAILED;
	if (rng_type != CURAND_RNG_PSEUDO_PHILOX4_32_10)
		return CURAND_STATUS_TYPE_ERROR;
	*generator = sim_alloc(sizeof(**generator));
	(*generator)->context = sim_context();
	return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream)
{
	generator->stream = stream;
	return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator,
						  unsigned long long seed)
{
	generator->seed = seed;
	return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetGeneratorOffset(curandGenerator_t generator, unsigned long long offset)
{
	generator->offset = offset;
	return CURAND_STATUS_SUCCESS;
}

curandStatus_t curandGenerate(curandGenerator_t generator, unsigned *outputPtr, size_t num)
{
	return GENERATE(num, BITS);
}

curandStatus_t curandGenerateUniform(curandGenerator_t generator, float *outputPtr, size_t num)
{
	return GENERATE(num, UNIFORM);
}

curandStatus_t curandGenerateUniformDouble(curandGenerator_t generator, double *outputPtr,
					   size_t num)
{
	return GENERATE(num, UNIFORM);
}

curandStatus_t curandGenerateNormal(curandGenerator_t generator, float *outputPtr, size_t n,
				    float mean, float stddev)
{
	return GENERATE(n, NORMAL, mean, stddev);
}

curandStatus_t curandGenerateNormalDouble(curandGenerator_t generator, double *outputPtr, size_t n,
					  double mean, double stddev)
{
	return GENERATE(n, NORMAL, mean, stddev);
}
