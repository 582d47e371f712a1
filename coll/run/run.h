/* Runs an operation from its start to its end. */
#ifndef COLL_RUN_RUN_H
#define COLL_RUN_RUN_H

#include "coll/op/chunk.h"
#include "coll/run/describe.h"

/* NULL if the future is no operation. */
struct op *op_of(const tutti_future *future);

/* For scripts, each of which pauses after these: the first runs an algorithm of `kind` on `in` and
 * `out`, and the second only lets other work have a turn. */
void op_run(struct op *op, tutti_kind kind);
void op_yield(struct op *op);

/* Ends it with a message of its own. The other ranks are told `cause`. */
COLD void op_fail(struct op *op, tutti_status status, enum cause cause, const char *format, ...)
	PRINTF(4, 5);

/* A message or an agreement may have its outcome, and only wait for its turn in the loop. This
 * gives it that turn, so that no abort or timeout throws the outcome away. True if it is done then.
 */
bool op_finish_if_due(struct op *op);

/* Finishes one that has ended, once its backend has released the buffers. */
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
	chunk->co[0].line = chunk->co[1].line = chunk->co[2].line = chunk->average.line = 0;
}

#endif
