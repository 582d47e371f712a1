/* Drives an operation. Its lanes run the algorithm on one window after another, and it ends when
 * the last has finished, or when it fails or is aborted. */
#include "coll/run/run.h"

#include "coll/op/staging.h"
#include "coll/op/thresholds.h"
#include "coll/run/accounting.h"
#include "coll/run/average.h"
#include "coll/run/failures.h"
#include "coll/run/planner.h"

#include <errno.h>

/* Steps are numbered through the whole operation, and may wrap: windows that far apart are never in
 * flight together. No algorithm takes more steps than twice round the ring, and an average takes
 * one before those. */
static uint32_t steps_per_window(const struct op *op)
{
	return 2 * (uint32_t)op->group->size + 2;
}

static inline bool begin_window(struct lane *lane)
{
	struct op *op = lane->op;
	size_t index = op->next_window++;

	lane->busy = true;
	lane->root = op->plan.root;
	lane->from = index * op->plan.window;
	lane->step = op->first_step + (uint32_t)index * steps_per_window(op);
	look_through(&lane->in, &op->in, lane->from, op->plan.window);
	look_through(&lane->out, &op->out, lane->from, op->plan.window);
	return !op->plan.staged || staging_before(lane);
}

static inline void end_window(struct lane *lane)
{
	if (lane->op->plan.staged)
		staging_after(lane);
	chunks_return(&lane->op->future.runtime->pool, &lane->scratch);
	lane->busy = false;
}

static inline void retire(struct op *op)
{
	if (--op->busy_lanes)
		return;
	op->first_step = (op->first_step + (uint32_t)op->plan.windows * steps_per_window(op)) | 1;
	op_proceed(op);
}

HOT void lane_run(struct task *task)
{
	struct lane *lane = OWNER(task, struct lane, waiter.task);
	struct op *op = lane->op;
	struct net *net = &op->group->world->net;

	if (call_failed(&op->call))
		return;
	if (!op->busy_lanes) {
		op_proceed(op);
		return;
	}
	if (lane->busy || op->next_window < op->plan.windows) {
		if (!lane->busy && !begin_window(lane))
			return;
		lane->waiter.pending++;
		op->call.post_flags |= lane->size > 2 ? POST_MORE : 0;

		co_result result = UNLIKELY(op->plan.divisor > 1)
					   ? average_run(lane)
					   : op->plan.algorithm->run(lane->co, lane);
		op->call.post_flags = 0;
		net_push(net);
		lane->waiter.pending--;
		if (result == CO_WAITING)
			return;
		end_window(lane);
	}
	if (op->next_window < op->plan.windows) /* after others have had their turn */
		task_schedule(op_loop(op), task);
	else
		retire(op);
}

NOINLINE static void start_more_lanes(struct op *op)
{
	if (!op->more_lanes) {
		op->more_lanes = op_alloc(op, LANES - 1, sizeof(struct lane));
		for (int i = 0; op->more_lanes && i < LANES - 1; i++)
			lane_init(&op->more_lanes[i], op);
	}
	for (; op->more_lanes && op->busy_lanes < MIN(op->plan.windows, LANES); op->busy_lanes++)
		task_schedule(op_loop(op), &op->more_lanes[op->busy_lanes - 1].waiter.task);
}

/* Runs the plan's algorithm over all windows, and then calls op_proceed. With `at_once` the first
 * window starts inside this call, and the operation may have ended when it returns. */
static void lanes_start(struct op *op, bool at_once)
{
	op->next_window = 0;
	op->busy_lanes = 1;
	if (!at_once)
		op_yield(op);
	if (op->plan.windows > 1) {
		/* An output that is also the input has just been read, and so is in the cache. */
		op->streams = !op->plan.staged && op->in.all.data != op->out.all.data &&
			      op->in.all.size + op->out.all.size >= op->group->world->cache_share;
		start_more_lanes(op);
	}
	if (at_once)
		lane_run(&op->lane.waiter.task);
}

static inline void lane_stop(struct lane *lane)
{
	task_cancel(&lane->waiter.task);
	chunks_return(&lane->op->future.runtime->pool, &lane->scratch);
}

static void lanes_stop(struct op *op)
{
	lane_stop(&op->lane);
	for (int i = 0; op->more_lanes && i < LANES - 1; i++)
		lane_stop(&op->more_lanes[i]);
}

static void open_gate(struct op *op)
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
		open_gate(next);
}

static inline void finish(struct op *op, tutti_status status, const char *message)
{
	tutti_future *future = &op->future;

	if (future->started_ns >= 0)
		future->elapsed_ns = loop_now(op_loop(op)) - future->started_ns;
	observe_end(op, status, message);
	if (UNLIKELY(status != TUTTI_OK))
		failures_add(&op->group->world->failures, op);
	chunks_return(&future->runtime->pool, &op->memory);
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
		lanes_stop(op);
	if (op->on_end)
		op->on_end(op, status);
	if (op->after.future)
		future_unlisten(&op->after);
	if (op->device)
		op_backend(op)->release(op, status, message);
	else
		finish(op, status, message);
}

/* The other ranks should hear of it even if nobody drives this one for a while. */
COLD static void end_badly(struct op *op, const struct error *error)
{
	struct net *net = &op->group->world->net;

	end(op, error->status, error->text);
	peers_flush(&net->flush);
}

void op_on_failed(struct task *task)
{
	struct op *op = OWNER(task, struct op, call.failed);
	struct error error;

	describe_failure(op, &error);
	end_badly(op, &error);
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
	end_badly(op, &error);
}

bool op_finish_if_due(struct op *op)
{
	struct task *resume = &op->lane.waiter.task;

	if (op->call.sequence || op->device || call_failed(&op->call) || list_empty(&resume->link))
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

const struct future_class op_class = {.abort = op_abort, .destroy = op_destroy};

struct op *op_of(const tutti_future *future)
{
	return future && future->class == &op_class ? (struct op *)future : NULL;
}

void op_run(struct op *op, tutti_kind kind)
{
	plan_choose(&op->plan, op->group, kind, MAX(op->in.widest, op->out.widest));
	lanes_start(op, false);
}

void op_yield(struct op *op)
{
	task_schedule(op_loop(op), &op->lane.waiter.task);
}

void op_proceed(struct op *op)
{
	bool begins = op->first_step == 0;

	if (op->timing && op->future.started_ns < 0)
		op->future.started_ns = loop_now(op_loop(op));
	if (!op->script && begins) {
		if (!op->plan.windows) /* the group had no plan for this call */
			plan_choose(&op->plan, op->group, op->future.kind,
				    MAX(op->in.widest, op->out.widest));
		lanes_start(op, true);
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
	open_gate(op);
}
