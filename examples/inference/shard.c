/* The tensor-parallel forward pass, with two allreduces in each layer as in Megatron-LM.
 *
 * A floating-point sum depends on how its terms are grouped, and so would depend on the number of
 * ranks. The model is therefore cut into slices that are the same for any group: a head, or as many
 * columns of an MLP. Each slice's output is rounded to fixed point, and integers add exactly. */
#include "shard.h"

#include "example.h"
#include "loop.h"
#include "sampling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const float fixed_one = 0x1p32F; /* which leaves room for sums up to 2^31 */

struct share {
	int first, count;
};

struct shard {
	const struct model *model;
	tutti_group *group;
	struct share heads, mlp_slices, tokens;
	float *keys, *values; /* the cache: by slot, layer, position, and then this rank's heads */
	float *attention;     /* one head's weights for the positions */
	/* These have a row for each row of the step. */
	float *residual, *normed, *product; /* as wide as the model */
	float *hidden;                      /* as wide as this rank's slices */
	uint64_t *sums;                     /* as wide as the model; two's complement */
};

static struct share share_of(int total, const tutti_group *group)
{
	int first = share_start(total, tutti_rank(group), tutti_size(group));

	return (struct share){first,
			      share_start(total, tutti_rank(group) + 1, tutti_size(group)) - first};
}

struct shard *shard_new(const struct model *model, tutti_group *group)
{
	struct shard *shard = allocate(1, sizeof(*shard));
	struct share heads = share_of(model->heads, group);
	size_t batch = (size_t)ROWS_MAX * model->width;
	size_t cache =
		(size_t)SLOTS * model->layers * model->positions * heads.count * model->head_width;

	*shard = (struct shard){
		.model = model,
		.group = group,
		.heads = heads,
		.mlp_slices = share_of(EXPANSION * model->heads, group),
		.tokens = share_of(model->vocabulary, group),
		.keys = allocate(cache, sizeof(float)),
		.values = allocate(cache, sizeof(float)),
		.attention = allocate(model->positions, sizeof(float)),
		.residual = allocate(batch, sizeof(float)),
		.normed = allocate(batch, sizeof(float)),
		.product = allocate(batch, sizeof(float)),
		.hidden = allocate(batch * EXPANSION, sizeof(float)),
		.sums = allocate(batch, sizeof(uint64_t)),
	};
	return shard;
}

void shard_free(struct shard *shard)
{
	free(shard->keys);
	free(shard->values);
	free(shard->attention);
	free(shard->residual);
	free(shard->normed);
	free(shard->product);
	free(shard->hidden);
	free(shard->sums);
	free(shard);
}

static void embed(struct shard *shard, const struct step *step)
{
	const struct model *model = shard->model;
	size_t width = model->width;

	for (int r = 0; r < step->count; r++)
		for (size_t i = 0; i < width; i++)
			shard->residual[r * width + i] =
				model->token_embeddings[step->rows[r].token * width + i] +
				model->position_embeddings[step->rows[r].position * width + i];
}

static void normalise(struct shard *shard, struct affine norm, int rows)
{
	int width = shard->model->width;

	for (int r = 0; r < rows; r++)
		layer_norm(shard->normed + r * width, shard->residual + r * width, norm.weights,
			   norm.bias, width, shard->model->epsilon);
}

/* Column-parallel: computes some slices of a map's `outputs`, from the normed rows. */
static void project_in(struct shard *shard, float *out, struct affine map, int outputs,
		       struct share slices, int rows)
{
	const struct model *model = shard->model;
	int first = slices.first * model->head_width, count = slices.count * model->head_width;

	for (int r = 0; r < rows; r++)
		memcpy(out + r * count, map.bias + first, count * sizeof(float));
	add_product((struct view){out, count}, (struct view){shard->normed, model->width},
		    (struct view){map.weights + first, outputs}, rows, model->width, count);
}

/* Row-parallel: maps this rank's hidden slices, and adds all ranks' results to the residual. */
static tutti_status project_out(struct shard *shard, struct affine map, struct share slices,
				int rows)
{
	size_t width = shard->model->width, depth = shard->model->head_width, count = rows * width;

	memset(shard->sums, 0, count * sizeof(*shard->sums));
	for (int s = 0; s < slices.count; s++) {
		memset(shard->product, 0, count * sizeof(float));
		add_product((struct view){shard->product, width},
			    (struct view){shard->hidden + s * depth, slices.count * depth},
			    (struct view){map.weights + (slices.first + s) * depth * width, width},
			    rows, (int)depth, (int)width);
		for (size_t i = 0; i < count; i++)
			shard->sums[i] += (uint64_t)llrintf(shard->product[i] * fixed_one);
	}

	tutti_status status = loop_await(tutti_allreduce(shard->group, shard->sums, shard->sums,
							 count, TUTTI_U64, TUTTI_SUM, NULL));
	for (size_t i = 0; status == TUTTI_OK && i < count; i++)
		shard->residual[i] +=
			(float)(int64_t)shard->sums[i] / fixed_one + map.bias[i % width];
	return status;
}

/* Replaces one head's query with the weighted mean of `count` values. */
static void attend(struct shard *shard, float *query, const float *keys, const float *values,
		   int count)
{
	int width = shard->model->head_width, stride = shard->heads.count * width;

	for (int p = 0; p < count; p++)
		shard->attention[p] = dot(query, keys + p * stride, width) / sqrtf((float)width);
	softmax(shard->attention, count);
	memset(query, 0, width * sizeof(float));
	for (int p = 0; p < count; p++)
		for (int i = 0; i < width; i++)
			query[i] += shard->attention[p] * values[p * stride + i];
}

static tutti_status run_attention(struct shard *shard, const struct step *step, int layer)
{
	const struct model *model = shard->model;
	const struct block *block = &model->blocks[layer];
	size_t own = (size_t)shard->heads.count * model->head_width, part = step->count * own;
	float *queries = shard->hidden, *keys = queries + part, *values = keys + part;

	normalise(shard, block->attention_norm, step->count);
	for (int i = 0; i < 3; i++) /* the map's outputs are all queries, all keys and all values */
		project_in(
			shard, shard->hidden + i * part, block->attention_in, 3 * model->width,
			(struct share){i * model->heads + shard->heads.first, shard->heads.count},
			step->count);

	for (int r = 0; r < step->count; r++) {
		const struct row *row = &step->rows[r];
		size_t start = ((size_t)row->slot * model->layers + layer) * model->positions * own;
		size_t place = start + row->position * own;

		memcpy(shard->keys + place, keys + r * own, own * sizeof(float));
		memcpy(shard->values + place, values + r * own, own * sizeof(float));
		for (size_t head = 0; head < own; head += model->head_width)
			attend(shard, queries + r * own + head, shard->keys + start + head,
			       shard->values + start + head, row->position + 1);
	}
	return project_out(shard, block->attention_out, shard->heads, step->count);
}

static tutti_status run_mlp(struct shard *shard, const struct block *block, int rows)
{
	const struct model *model = shard->model;

	normalise(shard, block->mlp_norm, rows);
	project_in(shard, shard->hidden, block->mlp_in, EXPANSION * model->width, shard->mlp_slices,
		   rows);
	gelu(shard->hidden, rows * shard->mlp_slices.count * model->head_width);
	return project_out(shard, block->mlp_out, shard->mlp_slices, rows);
}

static tutti_status choose(struct shard *shard, const struct step *step, struct choice *choices)
{
	const struct model *model = shard->model;
	uint64_t best[ROWS_MAX] = {0};

	normalise(shard, model->final_norm, step->count);
	for (int t = shard->tokens.first; t < shard->tokens.first + shard->tokens.count; t++) {
		const weight *embedding = model->token_embeddings + (size_t)t * model->width;

		for (int r = 0; r < step->count; r++) {
			if (!step->rows[r].is_last)
				continue;

			float logit =
				dot(shard->normed + r * model->width, embedding, model->width);
			uint64_t key = sampling_key(&step->rows[r], t, logit);
			best[r] = key > best[r] ? key : best[r];
		}
	}

	tutti_status status = loop_await(
		tutti_allreduce(shard->group, best, best, step->count, TUTTI_U64, TUTTI_MAX, NULL));
	for (int r = 0; r < step->count; r++)
		choices[r] = sampling_choice(best[r]);
	return status;
}

tutti_status shard_run(struct shard *shard, const struct step *step,
		       struct choice choices[ROWS_MAX])
{
	if (step->count == 0)
		return loop_await(tutti_barrier(shard->group, NULL));

	embed(shard, step);
	for (int layer = 0; layer < shard->model->layers; layer++) {
		tutti_status status = run_attention(shard, step, layer);

		if (status == TUTTI_OK)
			status = run_mlp(shard, &shard->model->blocks[layer], step->count);
		if (status != TUTTI_OK)
			return status;
	}
	return choose(shard, step, choices);
}
