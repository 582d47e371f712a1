/* Sampling by the Gumbel-max trick: the highest of the logits, after noise is added to each, is a
 * sample of their softmax. The noise is a hash of the seed, the position and the token, so it is
 * the same on whichever rank computes it. */
#include "sampling.h"

#include <math.h>
#include <string.h>

static const uint32_t sign = 1U << 31;

/* The mixing function of SplitMix64. */
static uint64_t mix(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static float gumbel_noise(const struct row *row, int32_t token)
{
	uint64_t bits = mix(mix((uint64_t)row->seed << 32 | (uint32_t)row->position) + token);

	return (float)-log(-log(((double)(bits >> 12) + 0.5) * 0x1p-52));
}

/* The upper half orders like the score, and the lower half lets the lowest token win a tie. */
uint64_t sampling_key(const struct row *row, int32_t token, float logit)
{
	float score = logit;
	uint32_t bits;

	if (row->temperature > 0)
		score += row->temperature * gumbel_noise(row, token);
	memcpy(&bits, &score, sizeof(bits));
	return (uint64_t)(bits & sign ? ~bits : bits | sign) << 32 | ~(uint32_t)token;
}

struct choice sampling_choice(uint64_t key)
{
	struct choice choice = {.token = (int32_t) ~(uint32_t)key};
	uint32_t bits = (uint32_t)(key >> 32);

	bits = bits & sign ? bits & ~sign : ~bits;
	memcpy(&choice.score, &bits, sizeof(bits));
	return choice;
}
