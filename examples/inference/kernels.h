/* The arithmetic of a transformer. Each result is summed in one fixed order, whatever else the call
 * computes, so it has the same bits in any batch and on any shard. A BLAS does not promise that. */
#ifndef KERNELS_H
#define KERNELS_H

#include <stddef.h>

enum {
	LANES = 16 /* the length of a dot product and the depth of a product are multiples of this
		    */
};

/* Weights are used where they lie in the file, which need not align them. */
typedef float weight __attribute__((aligned(1)));

/* A part of a row-major matrix: its first element, and the distance from one row to the next. */
struct view {
	weight *data;
	size_t stride;
};

/* Adds the product of `left` (rows by depth) and `right` (depth by columns) to `out`. */
void add_product(struct view out, struct view left, struct view right, int rows, int depth,
		 int columns);

float dot(const weight *left, const weight *right, int count);

void layer_norm(float *out, const float *in, const weight *gain, const weight *bias, int count,
		float epsilon);

void softmax(float *values, int count);
void gelu(float *values, int count);

#endif
