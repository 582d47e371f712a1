/* Stages a dense collective. A chunk packs several windows of every block together. The algorithm
 * sees the same windows as it would in host memory, so ranks with device buffers and ranks with
 * host buffers can take part in one collective. */
#include "coll/api/collectives.h"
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

struct chunk_view {
	struct blocks in, out;
	size_t *in_offsets, *out_offsets;
	void **locals;
	size_t unfinished; /* windows */
};

struct windows {
	struct pipeline pipeline;
	struct task task;
	struct op *op;
	struct area in, out;
	size_t inputs;    /* local buffers that are read */
	size_t per_chunk; /* windows */
	size_t width;     /* bytes of each block in a chunk */
	struct chunk_view views[PIPELINE_STAGES];
	struct lane *waiting[LANES];
};

static size_t chunk_of(const struct windows *windows, const struct lane *lane)
{
	return lane->from / windows->width;
}

/* Returns the part of block `index` that is in `chunk`, within `local` if that is not NULL, and
 * otherwise within the operation's own buffer. */
static struct span part_of(const struct windows *windows, const struct area *area, size_t chunk,
			   int index, void *local)
{
	struct blocks blocks;

	look_through(&blocks, area->blocks, chunk * windows->width, windows->width);
	if (local)
		blocks.all.data = local;
	return block(&blocks, index);
}

static struct blocks pack(const struct windows *windows, const struct area *area, size_t chunk,
			  size_t *offsets)
{
	char *memory = pipeline_memory(&windows->pipeline, chunk) + area->start;
	size_t total = 0, widest = 0;

	for (int i = 0; i < area->count; i++) {
		size_t bytes = part_of(windows, area, chunk, i, NULL).size;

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

static void load(struct pipeline *pipeline, size_t chunk)
{
	struct windows *windows = OWNER(pipeline, struct windows, pipeline);
	struct chunk_view *view = &windows->views[chunk % PIPELINE_STAGES];
	const struct area *in = &windows->in, *out = &windows->out;
	const struct op *op = windows->op;

	view->unfinished = MIN(windows->per_chunk, op->plan.windows - chunk * windows->per_chunk);
	if (in->blocks)
		view->in = pack(windows, in, chunk, view->in_offsets);
	if (out->blocks)
		view->out = pack(windows, out, chunk, view->out_offsets);
	if (out->blocks && is_source(op))
		copy_enqueue(pipeline->work, LOAD, part_of(windows, out, chunk, 0, NULL),
			     view->out.all.data);
	for (int i = 0; in->blocks && i < in->count; i++)
		copy_enqueue(pipeline->work, LOAD, part_of(windows, in, chunk, i, NULL),
			     block(&view->in, i).data);
	for (size_t i = 1; in->blocks && i < windows->inputs; i++) {
		view->locals[i] = view->in.all.data + i * in->bytes;
		copy_enqueue(pipeline->work, LOAD, part_of(windows, in, chunk, 0, op->locals[i]),
			     view->locals[i]);
	}
}

static void store_to(struct windows *windows, size_t chunk, void *local)
{
	const struct chunk_view *view = &windows->views[chunk % PIPELINE_STAGES];
	const struct op *op = windows->op;

	if (is_source(op) && (!local || local == op->out.all.data))
		return;
	for (int i = 0; i < windows->out.count; i++)
		copy_enqueue(windows->pipeline.work, STORE,
			     part_of(windows, &windows->out, chunk, i, local),
			     block(&view->out, i).data);
}

static void store(struct pipeline *pipeline, size_t chunk)
{
	struct windows *windows = OWNER(pipeline, struct windows, pipeline);
	const struct op *op = windows->op;

	if (!op->local_count || op->future.kind == TUTTI_KIND_REDUCE)
		store_to(windows, chunk, NULL);
	else
		for (size_t i = 0; i < op->local_count; i++)
			store_to(windows, chunk, op->locals[i]);
}

static bool try_to_begin(struct windows *windows, struct lane *lane)
{
	size_t chunk = chunk_of(windows, lane), from = lane->from % windows->width;
	const struct chunk_view *view = &windows->views[chunk % PIPELINE_STAGES];

	if (!pipeline_ready(&windows->pipeline, chunk))
		return false;
	if (windows->in.blocks)
		look_through(&lane->in, &view->in, from, windows->op->plan.window);
	if (windows->out.blocks)
		look_through(&lane->out, &view->out, from, windows->op->plan.window);
	lane->locals = view->locals;
	return true;
}

static void on_ready(struct task *task)
{
	struct windows *windows = OWNER(task, struct windows, task);

	for (size_t i = 0; i < LANES; i++) {
		struct lane *lane = windows->waiting[i];

		if (!lane || !try_to_begin(windows, lane))
			continue;
		windows->waiting[i] = NULL;
		if (staging_convert(lane))
			task_schedule(op_loop(windows->op), &lane->waiter.task);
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
static size_t lay_out(struct windows *windows)
{
	const struct op *op = windows->op;
	struct area *in = &windows->in, *out = &windows->out;
	size_t blocks = MAX(in->blocks ? in->count * windows->inputs : 1,
			    out->blocks ? (size_t)out->count : 1);
	size_t bytes = pipeline_chunk_bytes(op->plan.windows * op->plan.window * blocks);

	windows->per_chunk = MAX(bytes / blocks / op->plan.window, 1);
	windows->width = windows->per_chunk * op->plan.window;
	windows->pipeline.chunks = (op->plan.windows - 1) / windows->per_chunk + 1;
	measure(in, windows->width);
	measure(out, windows->width);

	/* An in-place allreduce is staged in place too, which halves its use of the CPU's cache. */
	bool shared = op->future.kind == TUTTI_KIND_ALLREDUCE && op->in_place;
	out->start = shared ? 0 : in->bytes * windows->inputs;
	return MAX(out->start + out->bytes, in->bytes * windows->inputs);
}

static size_t *offsets_for(struct op *op, const struct area *area)
{
	return area->blocks && area->blocks->offsets
		       ? op_alloc(op, (size_t)area->count + 1, sizeof(size_t))
		       : NULL;
}

/* Runs at the first window, because the window size is not known before that. */
static bool start(struct device_op *work)
{
	struct op *op = work->op;
	const struct shape *shape = &shapes[op->future.kind];
	struct windows *windows = work->windows = op_alloc(op, 1, sizeof(*windows));

	if (!windows)
		return false;
	*windows = (struct windows){.pipeline = {.load = load, .client = &windows->task},
				    .op = op,
				    .in = area_of(op, &op->in, shape->in.cut),
				    .out = area_of(op, &op->out, shape->out.cut),
				    .inputs = shape->reduces ? MAX(op->local_count, 1) : 1};
	windows->pipeline.store = windows->out.blocks ? store : NULL;
	task_init(&windows->task, on_ready);

	size_t bytes = lay_out(windows);
	for (size_t i = 0; i < MIN(windows->pipeline.chunks, PIPELINE_STAGES); i++) {
		windows->views[i].in_offsets = offsets_for(op, &windows->in);
		windows->views[i].out_offsets = offsets_for(op, &windows->out);
		if (windows->inputs > 1)
			windows->views[i].locals = op_alloc(op, windows->inputs, sizeof(void *));
	}
	return !call_failed(&op->call) && pipeline_start(&windows->pipeline, work, bytes);
}

bool staging_begin_window(struct lane *lane)
{
	struct device_op *work = lane->op->device;

	if (!work->devices || work->script)
		return true;
	if (!work->windows && !start(work))
		return false;
	if (try_to_begin(work->windows, lane))
		return true;

	struct lane **place = work->windows->waiting;
	while (*place)
		place++;
	*place = lane;
	return false;
}

bool staging_end_window(struct lane *lane)
{
	struct windows *windows = lane->op->device->windows;

	if (!windows)
		return false;

	size_t chunk = chunk_of(windows, lane);
	if (--windows->views[chunk % PIPELINE_STAGES].unfinished == 0)
		pipeline_release(&windows->pipeline, chunk);
	return true;
}
