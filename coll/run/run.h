/* Runs an operation from its start to its end. */
#ifndef COLL_RUN_RUN_H
#define COLL_RUN_RUN_H

#include "coll/op/chunk.h"
#include "coll/run/describe.h"

/* NULL if the future is no operation. */
struct op *op_of(const tutti_future *future);

/* A script calls one of these and then pauses. op_run runs an algorithm of `kind` on `in` and
 * `out`, and op_yield only lets other tasks run. */
void op_run(struct op *op, tutti_kind kind);
void op_yield(struct op *op);

/* One of the things that the operation waits for before it starts has happened. */
void op_open_gate(struct op *op);

/* Ends the operation with this message. The other ranks are told `cause`. */
COLD void op_fail(struct op *op, tutti_status status, enum cause cause, const char *format, ...)
	PRINTF(4, 5);

/* A message or an agreement may already have its outcome, with its task scheduled but not run. This
 * runs that task, so that no abort or timeout discards the outcome. Returns true if the future is
 * then done.
 */
bool op_finish_if_due(struct op *op);

/* Finishes an operation that has ended, once its backend has released the buffers. */
void op_release(struct op *op, tutti_status status, const char *message);

/* The rest is for submit.c. */

extern const struct future_class op_class;

/* Starts the operation, or goes on after an algorithm has finished or a script has yielded. */
void op_proceed(struct op *op);
/* The tasks of the operation's call, of options.after and of a chunk. */
void op_on_failed(struct task *task);
void op_on_after(struct task *task);
void chunk_run(struct task *task);

static inline void chunk_init(struct chunk *chunk, struct op *op)
{
	task_init(&chunk->waiter.task, chunk_run);
	chunk->waiter.pending = 0;
	chunk->op = op;
	chunk->rank = op->group->rank;
	chunk->size = op->group->size;
	chunk->members = NULL;
	chunk->partial = chunk->busy = chunk->defers = chunk->wide = false;
	chunk->scratch = NULL;
	chunk->residual = NULL;
	chunk->co[0].line = chunk->co[1].line = chunk->co[2].line = chunk->average.line = 0;
}

#endif
