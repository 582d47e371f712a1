/* The shape and the weights of a GPT-2. Every rank maps them all, and computes with its share. */
#ifndef MODEL_H
#define MODEL_H

#include "safetensors.h"

#include <stdint.h>

enum {
	LAYERS_MAX = 64,
	EXPANSION = 4, /* the MLP's hidden layer is this many times as wide as the model */
};

/* A linear map, with a row for each input, or the gains and biases of a layer norm. */
struct affine {
	weight *weights, *bias;
};

struct block {
	struct affine attention_norm, attention_in, attention_out;
	struct affine mlp_norm, mlp_in, mlp_out;
};

struct model {
	int layers, width, heads, head_width, positions, vocabulary, end_token;
	float epsilon;
	weight *token_embeddings, *position_embeddings;
	struct block blocks[LAYERS_MAX];
	struct affine final_norm;
	struct safetensors tensors;
	uint32_t checksum; /* of the shape and the weights */
};

/* Reads config.json and model.safetensors, and dies if they are not those of a GPT-2. */
void model_open(struct model *model, const char *folder);
void model_close(struct model *model);

#endif
