/* Runs the compression kernels over spans. A block that is short, or that lies in several buffers,
 * goes through a copy. */
#include "coll/kernels/codec.h"

#include "coll/kernels/float_mode.h"
#include "coll/kernels/kernels.h"
#include "runtime/base/list.h"

static const struct codec codecs[] = {
	{"bf16", TUTTI_COMPRESSION_BF16, CODEC_BF16_BYTES},
	{"int8", TUTTI_COMPRESSION_INT8, CODEC_INT8_BYTES},
};

const struct codec *codec_find(tutti_compression compression)
{
	for (size_t i = 0; i < LENGTH(codecs); i++)
		if (codecs[i].compression == compression)
			return &codecs[i];
	return NULL;
}

/* Both of these handle the start of `values`, and return how many bytes that was. */

static size_t encode_some(const struct codec_kernels *kernels, char *wire, struct span values,
			  char *errors)
{
	struct span run = span_run(values);
	size_t blocks = run.size / CODEC_BLOCK_BYTES;

	if (blocks) {
		kernels->encode(wire, run.data, errors, blocks);
		return blocks * CODEC_BLOCK_BYTES;
	}

	char padded[CODEC_BLOCK_BYTES] = {0}, padded_errors[CODEC_BLOCK_BYTES];
	size_t bytes = MIN(values.size, CODEC_BLOCK_BYTES);
	span_copy(span_of(padded, bytes), span_slice(values, 0, bytes));
	kernels->encode(wire, padded, padded_errors, 1);
	if (errors)
		memcpy(errors, padded_errors, bytes);
	return bytes;
}

static size_t decode_some(const struct codec_kernels *kernels, struct span values, const char *wire,
			  struct span addend)
{
	struct span run = span_run(values), added = addend.size ? span_run(addend) : run;
	size_t blocks = MIN(run.size, added.size) / CODEC_BLOCK_BYTES;

	if (blocks) {
		kernels->decode(run.data, wire, addend.size ? added.data : NULL, blocks);
		return blocks * CODEC_BLOCK_BYTES;
	}

	char padded[CODEC_BLOCK_BYTES] = {0};
	size_t bytes = MIN(values.size, CODEC_BLOCK_BYTES);
	if (addend.size)
		span_copy(span_of(padded, bytes), span_slice(addend, 0, bytes));
	kernels->decode(padded, wire, addend.size ? padded : NULL, 1);
	span_copy(span_slice(values, 0, bytes), span_of(padded, bytes));
	return bytes;
}

void codec_encode(const struct codec *codec, char *wire, struct span values, char *errors)
{
	const struct codec_kernels *kernels = kernel_codec(codec->compression);
	uint64_t mode = float_mode_enter();

	for (size_t at = 0; at < values.size;)
		at += encode_some(kernels, wire + codec_size(codec, at), span_after(values, at),
				  errors ? errors + at : NULL);
	float_mode_leave(mode);
}

void codec_decode(const struct codec *codec, struct span values, const char *wire,
		  struct span addend)
{
	const struct codec_kernels *kernels = kernel_codec(codec->compression);
	uint64_t mode = float_mode_enter();

	for (size_t at = 0; at < values.size;)
		at += decode_some(kernels, span_after(values, at), wire + codec_size(codec, at),
				  addend.size ? span_after(addend, at) : addend);
	float_mode_leave(mode);
}
