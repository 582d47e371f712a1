/* Stages a dense collective. A slab packs several chunks of every block together. The algorithm
 * sees the same chunks as it would in host memory, so ranks with device buffers and ranks with
 * host buffers can take part in one collective. */
#include "coll/op/staging.h"
#include "coll/op/thresholds.h"
#include "gpu/staging/copy.h"
#include "gpu/staging/pipeline.h"
#include "gpu/staging/staging.h"

enum {
	AREA_ALIGNMENT = 64
};

/* The part of a stage that holds the inputs or the outputs. With several local input buffers, the
 * stage has one input area for each. */
struct area {
	const struct blocks *blocks; /* NULL if this rank has no such side */
	int count;
	size_t start, bytes; /* in a stage */
};

struct slab_view {
	struct blocks in, out;
	size_t *in_offsets, *out_offsets;
	void **locals;
	size_t unfinished; /* chunks */
};

struct staged {
	struct pipeline pipeline;
	struct task task;
	struct op *op;
	struct area in, out;
	size_t inputs;   /* local buffers that are read */
	size_t per_slab; /* chunks */
	size_t width;    /* bytes of each block in a slab */
	struct slab_view views[PIPELINE_STAGES];
	struct chunk *waiting[PIPELINE_DEPTH];
};

static size_t slab_of(const struct staged *staged, const struct chunk *chunk)
{
	return chunk->from / staged->width;
}

/* Returns the part of block `index` that is in `slab`, within `local` if that is not NULL, and
 * otherwise within the operation's own buffer. */
static struct span part_of(const struct staged *staged, const struct area *area, size_t slab,
			   int index, void *local)
{
	struct blocks blocks;

	blocks_view(&blocks, area->blocks, slab * staged->width, staged->width);
	if (local)
		blocks.all.data = local;
	return block(&blocks, index);
}

static struct blocks pack(const struct staged *staged, const struct area *area, size_t slab,
			  size_t *offsets)
{
	char *memory = pipeline_memory(&staged->pipeline, slab) + area->start;
	size_t total = 0, widest = 0;

	for (int i = 0; i < area->count; i++) {
		size_t bytes = part_of(staged, area, slab, i, NULL).size;

		if (offsets)
			offsets[i] = total;
		total += bytes;
		widest = MAX(widest, bytes);
	}
	if (offsets)
		offsets[area->count] = total;
	return (struct blocks){span_of(memory, total), offsets, widest, 0, widest};
}

static bool is_source(const struct op *op)
{
	return op->future.kind == TUTTI_KIND_BROADCAST && op->group->rank == op->plan.root;
}

static void load(struct pipeline *pipeline, size_t slab)
{
	struct staged *staged = OWNER(pipeline, struct staged, pipeline);
	struct slab_view *view = &staged->views[slab % PIPELINE_STAGES];
	const struct area *in = &staged->in, *out = &staged->out;
	const struct op *op = staged->op;

	view->unfinished = MIN(staged->per_slab, op->plan.chunks - slab * staged->per_slab);
	if (in->blocks)
		view->in = pack(staged, in, slab, view->in_offsets);
	if (out->blocks)
		view->out = pack(staged, out, slab, view->out_offsets);
	if (out->blocks && is_source(op))
		copy_enqueue(pipeline->work, LOAD, part_of(staged, out, slab, 0, NULL),
			     view->out.all.data);
	for (int i = 0; in->blocks && i < in->count; i++)
		copy_enqueue(pipeline->work, LOAD, part_of(staged, in, slab, i, NULL),
			     block(&view->in, i).data);
	for (size_t i = 1; in->blocks && i < staged->inputs; i++) {
		view->locals[i] = view->in.all.data + i * in->bytes;
		copy_enqueue(pipeline->work, LOAD, part_of(staged, in, slab, 0, op->locals[i]),
			     view->locals[i]);
	}
}

static void store_to(struct staged *staged, size_t slab, void *local)
{
	const struct slab_view *view = &staged->views[slab % PIPELINE_STAGES];
	const struct op *op = staged->op;

	if (is_source(op) && (!local || local == op->out.all.data))
		return;
	for (int i = 0; i < staged->out.count; i++)
		copy_enqueue(staged->pipeline.work, STORE,
			     part_of(staged, &staged->out, slab, i, local),
			     block(&view->out, i).data);
}

static void store(struct pipeline *pipeline, size_t slab)
{
	struct staged *staged = OWNER(pipeline, struct staged, pipeline);
	const struct op *op = staged->op;

	if (!op->local_count || op->future.kind == TUTTI_KIND_REDUCE)
		store_to(staged, slab, NULL);
	else
		for (size_t i = 0; i < op->local_count; i++)
			store_to(staged, slab, op->locals[i]);
}

static bool try_to_begin(struct staged *staged, struct chunk *chunk)
{
	size_t slab = slab_of(staged, chunk), from = chunk->from % staged->width;
	const struct slab_view *view = &staged->views[slab % PIPELINE_STAGES];

	if (!pipeline_ready(&staged->pipeline, slab))
		return false;
	if (staged->in.blocks)
		blocks_view(&chunk->in, &view->in, from, staged->op->plan.chunk_bytes);
	if (staged->out.blocks)
		blocks_view(&chunk->out, &view->out, from, staged->op->plan.chunk_bytes);
	chunk->locals = view->locals;
	return true;
}

static void on_ready(struct task *task)
{
	struct staged *staged = OWNER(task, struct staged, task);

	for (size_t i = 0; i < PIPELINE_DEPTH; i++) {
		struct chunk *chunk = staged->waiting[i];

		if (!chunk || !try_to_begin(staged, chunk))
			continue;
		staged->waiting[i] = NULL;
		if (staging_convert(chunk))
			task_schedule(op_loop(staged->op), &chunk->waiter.task);
	}
}

static struct area area_of(const struct op *op, const struct blocks *blocks, bool cut)
{
	bool present = blocks_present(blocks) &&
		       (blocks == &op->out || op->future.kind != TUTTI_KIND_BROADCAST);

	return (struct area){present ? blocks : NULL, .count = cut ? op->group->size : 1};
}

static void measure(struct area *area, size_t width)
{
	size_t bytes = area->blocks ? MIN(width * (size_t)area->count, area->blocks->all.size) : 0;

	area->bytes = bytes + -bytes % AREA_ALIGNMENT;
}

/* Returns the bytes in a stage. */
static size_t lay_out(struct staged *staged)
{
	const struct op *op = staged->op;
	struct area *in = &staged->in, *out = &staged->out;
	size_t blocks = MAX(in->blocks ? in->count * staged->inputs : 1,
			    out->blocks ? (size_t)out->count : 1);
	size_t bytes = pipeline_slab_bytes(op->plan.chunks * op->plan.chunk_bytes * blocks);

	staged->per_slab = MAX(bytes / blocks / op->plan.chunk_bytes, 1);
	staged->width = staged->per_slab * op->plan.chunk_bytes;
	staged->pipeline.slabs = (op->plan.chunks - 1) / staged->per_slab + 1;
	measure(in, staged->width);
	measure(out, staged->width);

	/* An in-place allreduce is staged in place too, which halves its use of the CPU's cache. */
	bool shared = op->future.kind == TUTTI_KIND_ALLREDUCE && op->in_place;
	out->start = shared ? 0 : in->bytes * staged->inputs;
	return MAX(out->start + out->bytes, in->bytes * staged->inputs);
}

static size_t *offsets_for(struct op *op, const struct area *area)
{
	return area->blocks && area->blocks->offsets
		       ? op_alloc(op, (size_t)area->count + 1, sizeof(size_t))
		       : NULL;
}

/* Runs at the first chunk, because the chunk size is not known before that. */
static bool start(struct device_op *work)
{
	struct op *op = work->op;
	const struct shape *shape = &shapes[op->future.kind];
	struct staged *staged = work->staged = op_alloc(op, 1, sizeof(*staged));

	if (!staged)
		return false;
	*staged = (struct staged){.pipeline = {.load = load, .client = &staged->task},
				  .op = op,
				  .in = area_of(op, &op->in, shape->in.cut),
				  .out = area_of(op, &op->out, shape->out.cut),
				  .inputs = shape->reduces ? MAX(op->local_count, 1) : 1};
	staged->pipeline.store = staged->out.blocks ? store : NULL;
	task_init(&staged->task, on_ready);

	size_t bytes = lay_out(staged);
	for (size_t i = 0; i < MIN(staged->pipeline.slabs, PIPELINE_STAGES); i++) {
		staged->views[i].in_offsets = offsets_for(op, &staged->in);
		staged->views[i].out_offsets = offsets_for(op, &staged->out);
		if (staged->inputs > 1)
			staged->views[i].locals = op_alloc(op, staged->inputs, sizeof(void *));
	}
	return !call_failed(&op->call) && pipeline_start(&staged->pipeline, work, bytes);
}

bool staging_begin_chunk(struct chunk *chunk)
{
	struct device_op *work = chunk->op->device;

	if (!work->devices || work->script)
		return true;
	if (!work->staged && !start(work))
		return false;
	if (try_to_begin(work->staged, chunk))
		return true;

	struct chunk **place = work->staged->waiting;
	while (*place)
		place++;
	*place = chunk;
	return false;
}

bool staging_end_chunk(struct chunk *chunk)
{
	struct staged *staged = chunk->op->device->staged;

	if (!staged)
		return false;

	size_t slab = slab_of(staged, chunk);
	if (--staged->views[slab % PIPELINE_STAGES].unfinished == 0)
		pipeline_release(&staged->pipeline, slab);
	return true;
}
