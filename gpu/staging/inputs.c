/* Takes all inputs of a script through one pipeline. */
#include "gpu/staging/inputs.h"

#include "coll/op/check.h"
#include "gpu/staging/copy.h"
#include "gpu/staging/pipeline.h"

struct fetch {
	struct pipeline pipeline;
	struct span inputs, copies; /* each a list of buffers */
	size_t chunk_bytes, fetched;
};

static struct span chunk_in(const struct fetch *fetch, struct span all, size_t chunk)
{
	size_t from = chunk * fetch->chunk_bytes;

	return span_slice(all, from, MIN(fetch->chunk_bytes, all.size - from));
}

static void load(struct pipeline *pipeline, size_t chunk)
{
	const struct fetch *fetch = OWNER(pipeline, struct fetch, pipeline);

	copy_load(pipeline->work, pipeline_memory(pipeline, chunk),
		  chunk_in(fetch, fetch->inputs, chunk));
}

static bool start(struct device_op *work)
{
	struct op *op = work->op;
	struct fetch *fetch = work->fetch = op_alloc(op, 1, sizeof(*fetch));

	if (!fetch)
		return false;
	*fetch = (struct fetch){.pipeline = {.load = load, .client = &work->wake.task}};
	if (!layout_begin(op, &fetch->inputs, op->range_count) ||
	    !layout_begin(op, &fetch->copies, op->range_count))
		return false;
	for (const struct range *range = op->ranges; range < op->ranges + op->range_count;
	     range++) {
		size_t bytes = range->end - range->start;
		void *copy = op_alloc(op, 1, bytes);

		if (!copy)
			return false;
		layout_add(&fetch->inputs, *range->cursor, bytes);
		layout_add(&fetch->copies, copy, bytes);
		*range->cursor = copy;
	}
	fetch->chunk_bytes = pipeline_chunk_bytes(fetch->inputs.size);
	fetch->pipeline.chunks = (fetch->inputs.size + fetch->chunk_bytes - 1) / fetch->chunk_bytes;
	return pipeline_start(&fetch->pipeline, work, MIN(fetch->chunk_bytes, fetch->inputs.size));
}

co_result fetch_inputs(struct device_op *work)
{
	const struct op *op = work->op;

	if (!work->devices || !op->range_count || !op->ranges[0].cursor)
		return CO_DONE;
	if (!work->fetch && !start(work))
		return CO_WAITING;

	struct fetch *fetch = work->fetch;
	struct pipeline *pipeline = &fetch->pipeline;
	while (fetch->fetched < pipeline->chunks && pipeline_ready(pipeline, fetch->fetched)) {
		struct span to = chunk_in(fetch, fetch->copies, fetch->fetched);

		span_copy(to, span_of(pipeline_memory(pipeline, fetch->fetched), to.size));
		pipeline_release(pipeline, fetch->fetched++);
	}
	return fetch->fetched == pipeline->chunks ? CO_DONE : CO_WAITING;
}
