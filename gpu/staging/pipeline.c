/* Each stage cycles through loading, ready and storing, and advances when its copies complete. */
#include "gpu/staging/pipeline.h"

#include "gpu/staging/copy.h"

#define SLAB_LEAST_BYTES (256 * KIB)
#define SLAB_MOST_BYTES (2 * MIB)

size_t pipeline_slab_bytes(size_t total)
{
	size_t bytes = SLAB_LEAST_BYTES;

	while (bytes < SLAB_MOST_BYTES && bytes * 4 * PIPELINE_STAGES <= total)
		bytes *= 2;
	return bytes;
}

static void load(struct stage *stage)
{
	struct pipeline *pipeline = stage->pipeline;

	if (pipeline->load)
		pipeline->load(pipeline, stage->slab);
	copies_fence(pipeline->work, &stage->copies);
	stage->state = stage->copies.pending ? STAGE_LOADING : STAGE_READY;
}

static void on_copies(struct task *task)
{
	struct stage *stage = OWNER(task, struct stage, copies.task);
	struct pipeline *pipeline = stage->pipeline;

	if (stage->state == STAGE_LOADING)
		stage->state = STAGE_READY;
	else if ((stage->slab += PIPELINE_STAGES) < pipeline->slabs)
		load(stage);
	if (stage->state == STAGE_READY)
		task_schedule(op_loop(pipeline->work->op), pipeline->client);
}

bool pipeline_start(struct pipeline *pipeline, struct device_op *work, size_t stage_bytes)
{
	size_t used = MIN(pipeline->slabs, PIPELINE_STAGES);
	struct error error;
	struct device *device = device_find(__builtin_ctzll(work->devices), &error);

	pipeline->work = work;
	list_append(&work->pipelines, &pipeline->link);
	for (size_t i = 0; i < PIPELINE_STAGES; i++) {
		pipeline->stages[i] = (struct stage){.pipeline = pipeline, .slab = i};
		task_init(&pipeline->stages[i].copies.task, on_copies);
	}
	for (size_t i = 0; i < used; i++) {
		if (!(pipeline->stages[i].pinned = pinned_take(device, stage_bytes, &error))) {
			device_op_fail(work, &error);
			return false;
		}
		load(&pipeline->stages[i]);
	}
	return !call_failed(&work->op->call);
}

static void load_buffer(struct pipeline *pipeline, size_t slab)
{
	copy_enqueue(pipeline->work, LOAD, pipeline_part(pipeline, pipeline->buffer, slab),
		     pipeline_memory(pipeline, slab));
}

bool pipeline_start_buffer(struct pipeline *pipeline, struct device_op *work, struct span buffer)
{
	pipeline->buffer = buffer;
	pipeline->slab_bytes = pipeline_slab_bytes(buffer.size);
	pipeline->slabs = (buffer.size + pipeline->slab_bytes - 1) / pipeline->slab_bytes;
	pipeline->load = pipeline->store ? NULL : load_buffer;
	return pipeline_start(pipeline, work, MIN(pipeline->slab_bytes, buffer.size));
}

bool pipeline_ready(const struct pipeline *pipeline, size_t slab)
{
	const struct stage *stage = &pipeline->stages[slab % PIPELINE_STAGES];

	return stage->slab == slab && stage->state == STAGE_READY &&
	       !call_failed(&pipeline->work->op->call);
}

void pipeline_release(struct pipeline *pipeline, size_t slab)
{
	struct stage *stage = &pipeline->stages[slab % PIPELINE_STAGES];

	stage->state = STAGE_STORING;
	if (pipeline->store)
		pipeline->store(pipeline, slab);
	copies_fence(pipeline->work, &stage->copies);
	if (!stage->copies.pending)
		task_schedule(op_loop(pipeline->work->op), &stage->copies.task);
}

void pipelines_stop(struct device_op *work)
{
	LIST_EACH(at, &work->pipelines) {
		struct pipeline *pipeline = OWNER(at, struct pipeline, link);

		task_cancel(pipeline->client);
		for (size_t i = 0; i < PIPELINE_STAGES; i++)
			task_cancel(&pipeline->stages[i].copies.task);
	}
}

void pipelines_free(struct device_op *work)
{
	LIST_EACH(at, &work->pipelines) {
		struct pipeline *pipeline = OWNER(at, struct pipeline, link);

		if (pipeline->on_free)
			pipeline->on_free(pipeline);
		for (size_t i = 0; i < PIPELINE_STAGES; i++)
			if (pipeline->stages[i].pinned)
				pinned_return(pipeline->stages[i].pinned);
	}
}
