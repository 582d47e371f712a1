/* Plain loops, written so that the compiler can vectorise them without reordering a sum. */
#include "kernels.h"

#include <math.h>

/* AVX2 without fused multiply-add gives the same bits as the default. */
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

VECTORISED void add_product(struct view out, struct view left, struct view right, int rows,
			    int depth, int columns)
{
	/* Four rows of `right` stay in the cache while every row of the batch uses them. */
	for (int i = 0; i < depth; i += 4) {
		const weight *w0 = right.data + i * right.stride, *w1 = w0 + right.stride,
			     *w2 = w1 + right.stride, *w3 = w2 + right.stride;

		for (int row = 0; row < rows; row++) {
			const weight *x = left.data + row * left.stride + i;
			weight *restrict y = out.data + row * out.stride;
			float x0 = x[0], x1 = x[1], x2 = x[2], x3 = x[3];

			for (int c = 0; c < columns; c++)
				y[c] += (x0 * w0[c] + x1 * w1[c]) + (x2 * w2[c] + x3 * w3[c]);
		}
	}
}

VECTORISED float dot(const weight *left, const weight *right, int count)
{
	typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(1)));
	vector lanes = {0};
	float sum = 0;

	for (int i = 0; i < count; i += LANES)
		lanes += *(const vector *)(left + i) * *(const vector *)(right + i);
	for (int lane = 0; lane < LANES; lane++)
		sum += lanes[lane];
	return sum;
}

void layer_norm(float *out, const float *in, const weight *gain, const weight *bias, int count,
		float epsilon)
{
	float sum = 0;

	for (int i = 0; i < count; i++)
		sum += in[i];
	for (int i = 0; i < count; i++)
		out[i] = in[i] - sum / (float)count;

	float scale = 1 / sqrtf(dot(out, out, count) / (float)count + epsilon);
	for (int i = 0; i < count; i++)
		out[i] = out[i] * scale * gain[i] + bias[i];
}

void softmax(float *values, int count)
{
	float highest = values[0], sum = 0;

	for (int i = 1; i < count; i++)
		highest = values[i] > highest ? values[i] : highest;
	for (int i = 0; i < count; i++) {
		values[i] = expf(values[i] - highest);
		sum += values[i];
	}
	for (int i = 0; i < count; i++)
		values[i] /= sum;
}

/* GPT-2's approximation with tanh, using (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)). */
void gelu(float *values, int count)
{
	for (int i = 0; i < count; i++) {
		float x = values[i], u = 0.7978845608F * (x + 0.044715F * x * x * x);

		values[i] = x / (1 + expf(-2 * u));
	}
}
