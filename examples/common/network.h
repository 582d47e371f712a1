/* A small neural network for Fashion-MNIST: dense layers of 128, 64 and 10 units, with ReLU between
 * them and softmax after. Nothing here communicates. */
#ifndef NETWORK_H
#define NETWORK_H

#include "fashion.h"

enum {
	LAYERS = 3,
	UNITS_1 = 128,
	UNITS_2 = 64,
	WEIGHTS = (PIXELS + 1) * UNITS_1 + (UNITS_1 + 1) * UNITS_2 + (UNITS_2 + 1) * LABELS,
	BATCH_MAX = 128,
};

/* Where a layer lies in an array of WEIGHTS: a row for each input, and then one of biases. */
struct layer {
	int inputs, outputs;
	int start, count;
};

extern const struct layer layers[LAYERS];

/* What one batch leaves behind on its way through the network. */
struct pass {
	int count;
	float values[LAYERS + 1][BATCH_MAX][PIXELS]; /* each layer's input, and the output */
	float errors[LAYERS][BATCH_MAX][UNITS_1];    /* the loss's slope at each layer's output */
	float loss;                                  /* summed over the batch */
	int correct;
};

/* The same sequence for the same seed, on every machine. */
uint32_t random_below(uint64_t *seed, uint32_t bound);

void network_init(float *weights, uint64_t seed);

/* Classifies the `count` images whose places are in `chosen`. */
void network_forward(const float *weights, struct pass *pass, const struct images *images,
		     const int *chosen, int count);

/* Writes one layer's part of `gradient`, summed over the batch. Go from the last to the first. */
void network_backward(const float *weights, struct pass *pass, int layer, float *gradient);

/* How many of the images from `start` up to `end` it labels correctly. */
int network_score(const float *weights, struct pass *pass, const struct images *images, int start,
		  int end);

#endif
