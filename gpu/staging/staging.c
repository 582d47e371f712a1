/* The staging backend's row of the table. It also fetches the inputs of scripts, such as the sparse
 * allreduce, which compute on the host and leave their results there. */
#include "gpu/staging/staging.h"

#include "coll/op/check.h"
#include "gpu/bypass/pair.h"
#include "gpu/staging/copy.h"
#include "gpu/staging/pipeline.h"

struct fetch {
	struct pipeline pipeline;
	struct span copies; /* a list of buffers, one for each input */
	size_t fetched;     /* slabs */
};

static bool start(struct device_op *work)
{
	struct op *op = work->op;
	struct fetch *fetch = work->fetch = op_alloc(op, 1, sizeof(*fetch));
	struct span inputs;

	if (!fetch)
		return false;
	*fetch = (struct fetch){.pipeline.client = &work->wake.task};
	if (!layout_begin(op, &inputs, op->range_count) ||
	    !layout_begin(op, &fetch->copies, op->range_count))
		return false;
	for (const struct range *range = op->ranges; range < op->ranges + op->range_count;
	     range++) {
		size_t bytes = range->end - range->start;
		void *copy = op_alloc(op, 1, bytes);

		if (!copy)
			return false;
		layout_add(&inputs, *range->cursor, bytes);
		layout_add(&fetch->copies, copy, bytes);
		*range->cursor = copy;
	}
	return pipeline_start_buffer(&fetch->pipeline, work, inputs);
}

/* Copies the script's inputs, if it has any, to host memory, and points the script at them. */
static co_result fetch_inputs(struct device_op *work)
{
	const struct op *op = work->op;

	if (!work->devices || !op->range_count || !op->ranges[0].cursor)
		return CO_DONE;
	if (!work->fetch && !start(work))
		return CO_WAITING;

	struct fetch *fetch = work->fetch;
	struct pipeline *pipeline = &fetch->pipeline;
	while (fetch->fetched < pipeline->slabs && pipeline_ready(pipeline, fetch->fetched)) {
		struct span to = pipeline_part(pipeline, fetch->copies, fetch->fetched);

		span_copy(to, span_of(pipeline_memory(pipeline, fetch->fetched), to.size));
		pipeline_release(pipeline, fetch->fetched++);
	}
	return fetch->fetched == pipeline->slabs ? CO_DONE : CO_WAITING;
}

/* Copy streams wait for the user's stream on the device. Host buffers have no copy stream, so the
 * operation itself must wait for the user's stream before it starts. */
static bool prepare(struct device_op *work, bool local, void *given, struct error *error)
{
	(void)local;
	if (work->captured.handle && !work->launch) {
		error_set(error, TUTTI_UNSUPPORTED,
			  "the stream is being captured into a CUDA graph, which only a collective "
			  "on "
			  "NCCL can join");
		return false;
	}
	work->op->plan.staged |= work->devices && !work->script;
	if (given && !work->negotiating && (!work->devices || work->has_host_memory))
		device_op_await_ready(work, stream_is_default(given) ? work->ready_count : 1,
				      &work->wake);
	return true;
}

static co_result run(struct device_op *work)
{
	struct op *op = work->op;

	CO_BEGIN(&work->staging);
	CO_AWAIT(&work->staging, !work->wake.pending);
	CO_CALL(&work->staging, fetch_inputs(work));
	work->resumable = false;
	task_cancel(&op->chunk.waiter.task); /* the operation's script must not be resumed early */
	if (work->script) {
		CO_CALL(&work->staging, work->script(op));
	} else {
		op_run(op, op->future.kind);
		CO_PAUSE(&work->staging);
	}
	CO_END(&work->staging);
}

static void release(struct device_op *work)
{
	pipelines_free(work);
	copy_streams_return(work);
}

const struct device_backend staging_backend = {.id = TUTTI_BACKEND_STAGING,
					       .prepare = prepare,
					       .run = run,
					       .stop = pipelines_stop,
					       .salvage = pipelines_salvage,
					       .release = release,
					       .close_group = pairs_close,
					       .close_world = copy_streams_free};
