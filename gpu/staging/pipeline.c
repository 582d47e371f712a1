/* Each stage cycles through loading, ready and storing, and advances when its copies complete.
 *
 * A stage is pinned if the cache has a block for it. Otherwise it is pageable, and the driver
 * thread pins a block for later operations, within the limit. Past the limit, a dense collective
 * waits for the earlier ones of its group. The first of each group never waits, and neither does a
 * message, so ranks that post in different orders cannot deadlock. The first may still depend on a
 * later one, through options.after or a stream. So when a group has stalled, one more goes ahead.
 */
#include "gpu/staging/pipeline.h"

#include "gpu/staging/copy.h"

#define STALL_PERIOD (250 * MILLISECOND) /* far longer than a slab takes */
#define SLAB_LEAST_BYTES (256 * KIB)
#define SLAB_MOST_BYTES (2 * MIB)

size_t pipeline_slab_bytes(size_t total)
{
	size_t bytes = SLAB_LEAST_BYTES;

	while (bytes < SLAB_MOST_BYTES && bytes * 4 * PIPELINE_STAGES <= total)
		bytes *= 2;
	return bytes;
}

void stage_fence(struct stage *stage)
{
	copies_fence(stage->pipeline->work, &stage->copies,
		     (struct copy_options){!stage->pinned, stage->pipeline->salvage != NULL});
}

static void load(struct stage *stage)
{
	struct pipeline *pipeline = stage->pipeline;

	if (pipeline->load)
		pipeline->load(pipeline, stage->slab);
	stage_fence(stage);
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

/* A fence that pins blocks for the cache, and belongs to no operation. */
struct growth {
	struct fence fence;
	struct fences *fences;
	struct device *device;
	size_t count, bytes;
};

static bool grow(struct fence *fence)
{
	const struct growth *growth = OWNER(fence, struct growth, fence);

	for (size_t i = 0; i < growth->count; i++)
		pinned_grow(growth->device, growth->bytes);
	return true;
}

static void on_grown(struct task *task)
{
	struct growth *growth = OWNER(task, struct growth, fence.task);

	fence_stop(growth->fences, &growth->fence);
	memory_free(growth);
}

/* Returns false if `count` more blocks would exceed the limit. */
static bool start_growth(const struct pipeline *pipeline, size_t count)
{
	const struct device_op *work = pipeline->work;
	struct growth *growth = memory_alloc(sizeof(*growth));
	struct error error;

	if (!growth || !pinned_reserve(count, pipeline->stage_bytes,
				       work->op->group->world->net.settings.pinned_limit)) {
		memory_free(growth);
		return false;
	}
	*growth = (struct growth){{.enqueue = grow},
				  &work->world->fences,
				  device_find(__builtin_ctzll(work->devices), &error),
				  count,
				  pipeline->stage_bytes};
	fence_start(growth->fences, &growth->fence, on_grown);
	return true;
}

static void return_pinned(struct pipeline *pipeline)
{
	for (size_t i = 0; i < PIPELINE_STAGES; i++) {
		if (pipeline->stages[i].pinned)
			pinned_return(pipeline->stages[i].pinned);
		pipeline->stages[i].pinned = NULL;
	}
}

/* Gives the stages memory, and loads them. Returns false if it may wait and has to. */
static bool try_to_load(struct pipeline *pipeline, bool may_wait)
{
	size_t used = MIN(pipeline->slabs, PIPELINE_STAGES), missing = 0;

	for (size_t i = 0; i < used; i++)
		missing += !(pipeline->stages[i].pinned = pinned_take(pipeline->stage_bytes));
	if (missing && !start_growth(pipeline, missing) && may_wait) {
		return_pinned(pipeline);
		return false;
	}
	pipeline->has_stages = true;
	for (struct stage *stage = pipeline->stages; stage < pipeline->stages + used; stage++) {
		stage->memory = stage->pinned
					? stage->pinned->memory
					: op_alloc(pipeline->work->op, 1, pipeline->stage_bytes);
		if (stage->memory && !pipeline->paused)
			load(stage);
	}
	return true;
}

static void on_stall(struct timer *timer);

/* Lets the group's waiting collectives go ahead, as far as there is pinned memory. With `stalled`,
 * one goes ahead in any case. */
static void admit(struct device_group *group, struct loop *loop, bool stalled)
{
	timer_stop(loop, &group->stall);
	LIST_EACH(at, &group->staged) {
		struct pipeline *pipeline = OWNER(at, struct pipeline, in_group);

		if (pipeline->has_stages)
			continue;
		if (!try_to_load(pipeline, !stalled && at != group->staged.next)) {
			timer_start(loop, &group->stall, loop_now(loop) + STALL_PERIOD, on_stall);
			return;
		}
		task_schedule(loop, pipeline->client);
		stalled = false;
	}
}

static void on_stall(struct timer *timer)
{
	struct device_group *group = OWNER(timer, struct device_group, stall);

	admit(group, op_loop(OWNER(group->staged.next, struct pipeline, in_group)->work->op), true);
}

/* Collectives go ahead in their order, so those that wait are the last. */
static bool some_wait(const struct device_group *group)
{
	return !list_empty(&group->staged) &&
	       !OWNER(group->staged.prev, struct pipeline, in_group)->has_stages;
}

static void join_queue(struct pipeline *pipeline)
{
	struct op *op = pipeline->work->op;
	struct device_group *group = op->group->device;
	bool others_wait = some_wait(group);

	list_append(&group->staged, &pipeline->in_group);
	if (!others_wait && !try_to_load(pipeline, group->staged.next != &pipeline->in_group))
		timer_start(op_loop(op), &group->stall, loop_now(op_loop(op)) + STALL_PERIOD,
			    on_stall);
}

static void leave_queue(struct pipeline *pipeline)
{
	const struct op *op = pipeline->work->op;
	bool contended = !list_empty(&pipeline->in_group) && some_wait(op->group->device);

	list_remove(&pipeline->in_group);
	if (contended)
		admit(op->group->device, op_loop(op), false);
}

bool pipeline_start(struct pipeline *pipeline, struct device_op *work, size_t stage_bytes)
{
	pipeline->work = work;
	pipeline->stage_bytes = stage_bytes;
	list_init(&pipeline->in_group);
	list_append(&work->pipelines, &pipeline->link);
	for (size_t i = 0; i < PIPELINE_STAGES; i++) {
		pipeline->stages[i] = (struct stage){.pipeline = pipeline, .slab = i};
		task_init(&pipeline->stages[i].copies.task, on_copies);
	}
	if (shapes[work->op->future.kind].dense)
		join_queue(pipeline);
	else
		try_to_load(pipeline, false);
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

void pipeline_resume(struct pipeline *pipeline)
{
	pipeline->paused = false;
	for (size_t i = 0; i < MIN(pipeline->slabs, PIPELINE_STAGES); i++)
		load(&pipeline->stages[i]);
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
	stage_fence(stage);
	if (!stage->copies.pending)
		task_schedule(op_loop(pipeline->work->op), &stage->copies.task);
}

void pipelines_stop(struct device_op *work)
{
	LIST_EACH(at, &work->pipelines) {
		struct pipeline *pipeline = OWNER(at, struct pipeline, link);

		if (!pipeline->has_stages)
			leave_queue(pipeline);
		if (pipeline->stop)
			pipeline->stop(pipeline);
		task_cancel(pipeline->client);
		for (size_t i = 0; i < PIPELINE_STAGES; i++)
			task_cancel(&pipeline->stages[i].copies.task);
	}
}

void pipelines_salvage(struct device_op *work)
{
	LIST_EACH(at, &work->pipelines) {
		struct pipeline *pipeline = OWNER(at, struct pipeline, link);

		if (pipeline->salvage)
			pipeline->salvage(pipeline);
	}
}

void pipelines_free(struct device_op *work)
{
	LIST_EACH(at, &work->pipelines) {
		struct pipeline *pipeline = OWNER(at, struct pipeline, link);

		return_pinned(pipeline);
		leave_queue(pipeline);
	}
}
