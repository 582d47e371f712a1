/* The arithmetic of the network. About half of all pixels and units are zero, and are skipped. */
#include "network.h"

#include <math.h>
#include <string.h>

enum {
	COUNT_1 = (PIXELS + 1) * UNITS_1,
	COUNT_2 = (UNITS_1 + 1) * UNITS_2,
};

const struct layer layers[LAYERS] = {
	{PIXELS, UNITS_1, 0, COUNT_1},
	{UNITS_1, UNITS_2, COUNT_1, COUNT_2},
	{UNITS_2, LABELS, COUNT_1 + COUNT_2, WEIGHTS - COUNT_1 - COUNT_2},
};

uint32_t random_below(uint64_t *seed, uint32_t bound)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX */
	return (uint32_t)((*seed >> 32) * bound >> 32);
}

void network_init(float *weights, uint64_t seed)
{
	memset(weights, 0, WEIGHTS * sizeof(*weights));
	for (const struct layer *layer = layers; layer < layers + LAYERS; layer++) {
		float range = sqrtf(6.0F / (float)layer->inputs);

		for (int i = 0; i < layer->inputs * layer->outputs; i++)
			weights[layer->start + i] =
				range * ((float)random_below(&seed, 2001) / 1000 - 1);
	}
}

static void add_scaled(float *restrict sum, const float *restrict row, float scale, int count)
{
	for (int i = 0; i < count; i++)
		sum[i] += scale * row[i];
}

static float dot(const float *a, const float *b, int count)
{
	float sum = 0;

	for (int i = 0; i < count; i++)
		sum += a[i] * b[i];
	return sum;
}

static void apply_layer(const struct layer *layer, const float *weights, const float *in,
			float *out)
{
	const float *rows = weights + layer->start;
	int width = layer->outputs;

	memcpy(out, rows + layer->inputs * width, (size_t)width * sizeof(*out));
	for (int i = 0; i < layer->inputs; i++)
		if (in[i] != 0)
			add_scaled(out, rows + i * width, in[i], width);
	for (int i = 0; layer != &layers[LAYERS - 1] && i < width; i++)
		out[i] = out[i] > 0 ? out[i] : 0;
}

/* Softmax, and its cross-entropy with the label. */
static void judge(struct pass *pass, int sample, int label)
{
	const float *scores = pass->values[LAYERS][sample];
	float *errors = pass->errors[LAYERS - 1][sample], total = 0;
	int best = 0;

	for (int i = 1; i < LABELS; i++)
		best = scores[i] > scores[best] ? i : best;
	for (int i = 0; i < LABELS; i++)
		total += errors[i] = expf(scores[i] - scores[best]);
	for (int i = 0; i < LABELS; i++)
		errors[i] = errors[i] / total - (float)(i == label);
	pass->loss += logf(total) + scores[best] - scores[label];
	pass->correct += best == label;
}

void network_forward(const float *weights, struct pass *pass, const struct images *images,
		     const int *chosen, int count)
{
	pass->count = count;
	pass->loss = 0;
	pass->correct = 0;
	for (int sample = 0; sample < count; sample++) {
		for (int i = 0; i < PIXELS; i++)
			pass->values[0][sample][i] = (float)images->pixels[chosen[sample]][i] / 255;
		for (int layer = 0; layer < LAYERS; layer++)
			apply_layer(&layers[layer], weights, pass->values[layer][sample],
				    pass->values[layer + 1][sample]);
		judge(pass, sample, images->labels[chosen[sample]]);
	}
}

void network_backward(const float *weights, struct pass *pass, int layer, float *gradient)
{
	const float *rows = weights + layers[layer].start;
	float *slopes = gradient + layers[layer].start;
	int inputs = layers[layer].inputs, width = layers[layer].outputs;

	memset(slopes, 0, (size_t)layers[layer].count * sizeof(*slopes));
	for (int sample = 0; sample < pass->count; sample++) {
		const float *in = pass->values[layer][sample],
			    *errors = pass->errors[layer][sample];

		for (int i = 0; i < inputs; i++)
			if (in[i] != 0)
				add_scaled(slopes + i * width, errors, in[i], width);
		add_scaled(slopes + inputs * width, errors, 1, width);
		for (int i = 0; layer > 0 && i < inputs; i++)
			pass->errors[layer - 1][sample][i] =
				in[i] > 0 ? dot(rows + i * width, errors, width) : 0;
	}
}

int network_score(const float *weights, struct pass *pass, const struct images *images, int start,
		  int end)
{
	int correct = 0;

	for (int image = start; image < end; image++) {
		network_forward(weights, pass, images, &image, 1);
		correct += pass->correct;
	}
	return correct;
}
