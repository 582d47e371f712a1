/* Reads a GPT-2 in the layout of Hugging Face's transformers. */
#include "model.h"

#include "example.h"

#include <string.h>
#include <zlib.h>

static int read_size(const json_t *config, const char *key, int least, int most)
{
	const json_t *value = json_object_get(config, key);

	if (!json_is_integer(value) || json_integer_value(value) < least ||
	    json_integer_value(value) > most)
		die("config.json: %s must be a whole number from %d to %d", key, least, most);
	return (int)json_integer_value(value);
}

/* Refuses the variants of GPT-2 that would load, but compute something else. */
static void check_variant(const json_t *config)
{
	json_t *value, *supported = json_pack("{s:s, s:s, s:b, s:b, s:b}", "model_type", "gpt2",
					      "activation_function", "gelu_new",
					      "scale_attn_weights", true, "tie_word_embeddings",
					      true, "scale_attn_by_inverse_layer_idx", false);
	const char *key;

	json_object_foreach(supported, key, value) {
		const json_t *given = json_object_get(config, key);

		if (given && !json_equal(given, value))
			die("config.json: %s must be %s", key, json_dumps(value, JSON_ENCODE_ANY));
	}
	json_decref(supported);
}

static void read_config(struct model *model, const char *folder)
{
	json_t *config = file_json(folder, "config.json");

	check_variant(config);
	model->layers = read_size(config, "n_layer", 1, LAYERS_MAX);
	model->width = read_size(config, "n_embd", LANES, 1 << 14);
	model->heads = read_size(config, "n_head", 1, 256);
	model->positions = read_size(config, "n_positions", 2, 1 << 14);
	model->vocabulary = read_size(config, "vocab_size", 256, 1 << 20);
	model->end_token = read_size(config, "eos_token_id", 0, model->vocabulary - 1);
	model->epsilon = (float)json_number_value(json_object_get(config, "layer_norm_epsilon"));
	model->head_width = model->width / model->heads;
	if (model->width % (model->heads * LANES))
		die("config.json: n_embd must be a multiple of %d times n_head", LANES);
	if (model->epsilon <= 0)
		die("config.json: layer_norm_epsilon must be a positive number");
	json_decref(config);
}

/* A file has the prefix "transformer." on all names or on none. */
static weight *find(const struct model *model, const char *module, const char *part, int rows,
		    int columns)
{
	bool prefixed = json_object_get(model->tensors.header, "transformer.wte.weight");
	char name[96];

	snprintf(name, sizeof(name), "%s%s.%s", prefixed ? "transformer." : "", module, part);
	return safetensors_find(&model->tensors, name, rows, columns);
}

static struct affine find_affine(const struct model *model, const char *module, int inputs,
				 int outputs)
{
	return (struct affine){find(model, module, "weight", inputs, outputs),
			       find(model, module, "bias", 0, outputs)};
}

static void find_block(struct model *model, int layer)
{
	struct block *block = &model->blocks[layer];
	int width = model->width;
	const struct {
		struct affine *affine;
		const char *name;
		int inputs, outputs;
	} parts[] = {
		{&block->attention_norm, "ln_1", 0, width},
		{&block->attention_in, "attn.c_attn", width, 3 * width},
		{&block->attention_out, "attn.c_proj", width, width},
		{&block->mlp_norm, "ln_2", 0, width},
		{&block->mlp_in, "mlp.c_fc", width, EXPANSION * width},
		{&block->mlp_out, "mlp.c_proj", EXPANSION * width, width},
	};

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		char module[32];

		snprintf(module, sizeof(module), "h.%d.%s", layer, parts[i].name);
		*parts[i].affine = find_affine(model, module, parts[i].inputs, parts[i].outputs);
	}
}

void model_open(struct model *model, const char *folder)
{
	read_config(model, folder);
	model->tensors = safetensors_open(folder);
	model->token_embeddings = find(model, "wte", "weight", model->vocabulary, model->width);
	model->position_embeddings = find(model, "wpe", "weight", model->positions, model->width);
	model->final_norm = find_affine(model, "ln_f", 0, model->width);
	for (int layer = 0; layer < model->layers; layer++)
		find_block(model, layer);

	/* This also reads the weights from the disk, before any other rank has to wait for that. */
	uLong shape =
		crc32_z(0, (const Bytef *)model, offsetof(struct model, epsilon) + sizeof(float));
	model->checksum = (uint32_t)crc32_z(shape, (const Bytef *)model->tensors.file.bytes,
					    model->tensors.file.size);
}

void model_close(struct model *model)
{
	safetensors_close(&model->tensors);
}
