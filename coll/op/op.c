/* An operation's life: held until it may start, run, and ended. */
#include "coll/op/op.h"

#include "coll/algorithms/choice.h"
#include "coll/backend.h"
#include "coll/op/lane.h"
#include "diag/observe.h"

#include <errno.h>

bool op_invalid(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error_vset(error_last(), TUTTI_INVALID, format, args);
	va_end(args);
	return false;
}

void *op_alloc(struct op *op, size_t count, size_t size)
{
	size_t bytes;
	void *memory = __builtin_mul_overflow(count, size, &bytes)
			       ? NULL
			       : chunk_take(&op->future.runtime->pool, &op->memory, bytes);

	if (!memory && op->call.context)
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	else if (!memory)
		error_set(error_last(), TUTTI_NO_MEMORY, "there is no memory for its description");
	return memory;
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
		op_backend(op)->detain(op, status, message);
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

	if ((op->device && op_backend(op)->detains(op)) || op_finish_if_due(op))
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
	lanes_start(op, choose_algorithm(op, kind), false);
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
	if (!op->script && begins)
		lanes_start(op, choose_algorithm(op, op->future.kind), true);
	else if ((!op->script || op->script(op) == CO_DONE) && !call_failed(&op->call))
		end(op, TUTTI_OK, NULL);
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
