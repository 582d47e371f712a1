/* Drives an operation: runs the algorithm on each of its chunks, and ends it when the last chunk
 * has finished, or when it fails or is aborted. */
#include "coll/run/run.h"

#include "coll/op/staging.h"
#include "coll/run/accounting.h"
#include "coll/run/average.h"
#include "coll/run/failures.h"
#include "coll/run/pipeline.h"
#include "coll/run/planner.h"

#include <errno.h>

/* Steps are numbered through the whole operation, and may wrap: chunks that far apart are never in
 * flight together. No algorithm takes more steps than twice round the ring, and an average takes
 * one before those. */
static uint32_t steps_per_chunk(const struct op *op)
{
	return 2 * (uint32_t)op->group->size + 2;
}

static inline bool begin_chunk(struct chunk *chunk)
{
	struct op *op = chunk->op;
	size_t index = op->next_chunk++;

	chunk->busy = true;
	chunk->root = op->plan.root;
	chunk->from = index * op->plan.chunk_bytes;
	chunk->step = op->first_step + (uint32_t)index * steps_per_chunk(op);
	blocks_view(&chunk->in, &op->in, chunk->from, op->plan.chunk_bytes);
	blocks_view(&chunk->out, &op->out, chunk->from, op->plan.chunk_bytes);
	return !op->plan.staged || staging_before(chunk);
}

static inline void end_chunk(struct chunk *chunk)
{
	if (chunk->op->plan.staged)
		staging_after(chunk);
	scratch_return(&chunk->op->future.runtime->pool, &chunk->scratch);
	chunk->busy = false;
}

static inline void retire(struct op *op)
{
	if (--op->busy_chunks)
		return;
	op->first_step = (op->first_step + (uint32_t)op->plan.chunks * steps_per_chunk(op)) | 1;
	op_proceed(op);
}

/* Adds chunks up to the pipeline's depth, which can rise while the operation runs. */
NOINLINE static void fill_pipeline(struct op *op)
{
	size_t depth = MIN(pipeline_depth(op), op->plan.chunks - op->next_chunk);

	for (struct extra_chunk *extra;
	     op->busy_chunks < depth && (extra = op_alloc(op, 1, sizeof(*extra)));
	     op->busy_chunks++) {
		extra->next = op->more_chunks;
		op->more_chunks = extra;
		chunk_init(&extra->chunk, op);
		task_schedule(op_loop(op), &extra->chunk.waiter.task);
	}
}

HOT void chunk_run(struct task *task)
{
	struct chunk *chunk = OWNER(task, struct chunk, waiter.task);
	struct op *op = chunk->op;
	struct net *net = &op->group->world->net;

	if (call_failed(&op->call))
		return;
	if (!op->busy_chunks) {
		op_proceed(op);
		return;
	}
	if (chunk->busy || op->next_chunk < op->plan.chunks) {
		if (!chunk->busy && !begin_chunk(chunk))
			return;
		chunk->waiter.pending++;
		op->call.post_flags |= chunk->size > 2 ? POST_MORE : 0;

		co_result result = UNLIKELY(op->plan.divisor > 1)
					   ? average_run(chunk)
					   : op->plan.algorithm->run(chunk->co, chunk);
		op->call.post_flags = 0;
		net_push(net);
		chunk->waiter.pending--;
		if (result == CO_WAITING)
			return;
		end_chunk(chunk);
	}
	if (op->next_chunk < op->plan.chunks) { /* it starts after other tasks have run */
		task_schedule(op_loop(op), task);
		fill_pipeline(op);
	} else {
		retire(op);
	}
}

/* Runs the plan's algorithm over all chunks, and then calls op_proceed. With `at_once` the first
 * chunk starts inside this call, and the operation may have ended when it returns. */
static void chunks_start(struct op *op, bool at_once)
{
	op->next_chunk = 0;
	op->busy_chunks = 1;
	if (!at_once)
		op_yield(op);
	if (op->plan.chunks > 1) {
		/* An output that is also the input has just been read, and so is in the cache. */
		op->streams = !op->plan.staged && op->in.all.data != op->out.all.data &&
			      op->in.all.size + op->out.all.size >= op->group->world->cache_share;
		fill_pipeline(op);
	}
	if (at_once)
		chunk_run(&op->chunk.waiter.task);
}

static inline void chunk_stop(struct chunk *chunk)
{
	task_cancel(&chunk->waiter.task);
	scratch_return(&chunk->op->future.runtime->pool, &chunk->scratch);
}

static void chunks_stop(struct op *op)
{
	chunk_stop(&op->chunk);
	for (struct extra_chunk *extra = op->more_chunks; extra; extra = extra->next)
		chunk_stop(&extra->chunk);
}

void op_open_gate(struct op *op)
{
	if (--op->gates == 0)
		op_yield(op);
}

/* A barrier starts when it is its group's oldest pending collective. */
static void leave_order(struct op *op)
{
	struct list *collectives = &op->group->collectives;
	bool was_first = collectives->next == &op->in_group;

	list_remove(&op->in_group);
	if (!was_first || list_empty(collectives))
		return;

	struct op *next = OWNER(collectives->next, struct op, in_group);
	if (next->future.kind == TUTTI_KIND_BARRIER)
		op_open_gate(next);
}

static inline void finish(struct op *op, tutti_status status, const char *message)
{
	tutti_future *future = &op->future;

	if (future->started_ns >= 0)
		future->elapsed_ns = loop_now(op_loop(op)) - future->started_ns;
	observe_end(op, status, message);
	if (UNLIKELY(status != TUTTI_OK))
		failures_add(&op->group->world->failures, op);
	scratch_return(&future->runtime->pool, &op->memory);
	leave_order(op);
	group_drop(op->group);
	future_finish(future, status, message);
}

NOINLINE void op_release(struct op *op, tutti_status status, const char *message)
{
	finish(op, status, message);
}

static inline void end(struct op *op, tutti_status status, const char *message)
{
	timer_stop(op_loop(op), &op->timer);
	call_close(&op->call);
	if (status != TUTTI_OK || op->script)
		chunks_stop(op);
	if (op->on_end)
		op->on_end(op, status);
	if (op->after.future)
		future_unlisten(&op->after);
	if (op->device)
		op_backend(op)->release(op, status, message);
	else
		finish(op, status, message);
}

/* Flushes the error to the other ranks now, since nobody may drive this rank for a while. */
COLD static void end_with_error(struct op *op, const struct error *error)
{
	struct net *net = &op->group->world->net;

	end(op, error->status, error->text);
	peers_flush(&net->flush);
}

void op_on_failed(struct task *task)
{
	struct op *op = OWNER(task, struct op, call.failed);
	struct culprits culprits;
	struct error error;

	describe_failure(op, &error);
	describe_culprits(op, &culprits);
	future_blame(&op->future, &culprits);
	end_with_error(op, &error);
}

void op_fail(struct op *op, tutti_status status, enum cause cause, const char *format, ...)
{
	struct error reason, error;
	va_list args;

	va_start(args, format);
	error_vset(&reason, status, format, args);
	va_end(args);
	describe_op(op, &error);
	error_append(&error, "%s", reason.text);
	error.status = status;
	call_fail_here(&op->call, cause, ENOMEM);
	end_with_error(op, &error);
}

bool op_finish_if_due(struct op *op)
{
	struct task *resume = &op->chunk.waiter.task;

	if (op->call.sequence || op->device || call_failed(&op->call))
		return false;
	copy_batches_finish(op_loop(op)); /* it may lack only a copy */
	if (list_empty(&resume->link))
		return false;
	future_hold(&op->future);
	task_cancel(resume);
	resume->run(resume);

	bool finished = !future_pending(&op->future);
	future_drop(&op->future);
	return finished;
}

static void op_abort(tutti_future *future)
{
	struct op *op = (struct op *)future;

	if ((op->device && op_backend(op)->is_releasing(op)) || op_finish_if_due(op))
		return;
	call_fail_here(&op->call, CAUSE_ABORTED, 0);
	op_on_failed(&op->call.failed);
}

static void op_destroy(tutti_future *future)
{
	struct op *op = (struct op *)future;

	if (op->result)
		memory_free(op->result);
}

static uint64_t op_group_id(const tutti_future *future)
{
	return context_id(((const struct op *)future)->group->context);
}

const struct future_class op_class = {
	.abort = op_abort, .destroy = op_destroy, .group_id = op_group_id};

struct op *op_of(const tutti_future *future)
{
	return future && future->class == &op_class ? (struct op *)future : NULL;
}

void op_run(struct op *op, tutti_kind kind)
{
	plan_choose(&op->plan, op->group, kind, MAX(op->in.widest, op->out.widest));
	chunks_start(op, false);
}

void op_yield(struct op *op)
{
	task_schedule(op_loop(op), &op->chunk.waiter.task);
}

void op_proceed(struct op *op)
{
	bool begins = op->first_step == 0;

	if (op->timing && op->future.started_ns < 0)
		op->future.started_ns = loop_now(op_loop(op));
	if (!op->script && begins) {
		if (!op->plan.chunks) /* the group had no plan for this call */
			plan_choose(&op->plan, op->group, op->future.kind,
				    MAX(op->in.widest, op->out.widest));
		chunks_start(op, true);
	} else if ((!op->script || op->script(op) == CO_DONE) && !call_failed(&op->call)) {
		end(op, TUTTI_OK, NULL);
	}
}

void op_on_after(struct task *task)
{
	struct op *op = OWNER(task, struct op, after.task);
	const tutti_future *after = op->after.future;

	if (after->status != TUTTI_OK) {
		op_fail(op, TUTTI_ABORTED, CAUSE_ABORTED,
			" was aborted, because the future that it was to follow failed: %s",
			tutti_future_error(after));
		return;
	}
	future_unlisten(&op->after);
	runtime_start_deferred(op->future.runtime); /* those receives have taken their places */
	op_open_gate(op);
}
