/* An operation: one run of a plan, with its future, its buffers and the state of its algorithm. All
 * of that is one allocation. coll/run/ makes operations and drives them. */
#ifndef COLL_OP_OP_H
#define COLL_OP_OP_H

#include "coll/group/world.h"
#include "coll/kinds.h"
#include "coll/op/blocks.h"
#include "coll/op/plan.h"
#include "net/p2p/call.h"
#include "runtime/base/coroutine.h"

#define BUFFER_BYTES_MAX ((size_t)1 << 47)

/* The state of one of an algorithm's coroutines. One that calls another passes it the next. */
struct co {
	int line;
	int step;
	uint32_t first_step; /* of a hierarchy's phases */
	bool apart;          /* `sum` is other memory than the output */
	struct span sum, spare;
	struct blocks packed;
};

/* Memory that is freed together. */
struct scratch {
	struct scratch *next;
	size_t bytes;
	_Alignas(16) char data[];
};

/* A large operation is cut into chunks, and a chunk runs the algorithm on one chunk after another.
 * Several chunks make a pipeline. */
struct chunk {
	struct waiter waiter;
	struct op *op;
	/* The ranks that the algorithm sees: the group's, or those of one phase of a hierarchy. */
	const int *members; /* their ranks in the group; NULL for all of it */
	int rank, size, root;
	bool partial;  /* they are not all that contribute to a sum */
	bool busy;     /* with a chunk */
	bool defers;   /* `deferred` is due */
	bool wide;     /* the chunk holds wide terms: see average.h */
	uint32_t step; /* of its next messages */
	size_t from;   /* where the chunk starts in each block */
	struct blocks in, out;
	/* Only where the operation is staged: */
	struct blocks result; /* `out` as it was before a conversion */
	void *const *locals;  /* the operation's, or their copies */
	struct scratch *scratch;
	union {
		struct {
			struct span out, left, right;
		} deferred; /* a user's reduction, which waits for whole records */
		struct average_state {
			int line;
			uint64_t answer;    /* not 0 if some rank needs wide terms */
			struct span floats; /* room for the step between a half and its wide term */
		} average;
	};
	struct co co[3];
};

/* Memory of the user's that an operation reads or writes. */
struct range {
	uintptr_t start, end;
	const char *name; /* of the argument */
	bool written;
	const void **cursor; /* if a script reads it, through this; a back end may move it */
};

struct op {
	tutti_future future;
	struct call call;
	tutti_group *group;
	struct list in_group;

	struct plan plan;
	struct blocks in, out;
	bool in_place; /* some of `in` is part of `out` */
	bool streams;  /* its buffers are too large for the cache */
	bool timing;
	bool devices; /* its buffers may be in device memory */
	bool refused; /* for a bad argument or for want of memory, with its description unfinished
		       */
	bool drains;  /* finalize waits for it */
	uint8_t sent; /* see op_submit_locked */

	void **locals; /* several local buffers, each shaped like `out` */
	size_t local_count;
	struct range
		*ranges; /* if not NULL, these are what it touches, in place of `in` and `out` */
	size_t range_count;
	const tutti_message *message; /* of a send or a recv */

	/* Where one run of one algorithm does not do it all: a coroutine that is resumed at the
	 * start, after each op_run and after each op_yield. `state` is its own. */
	co_result (*script)(struct op *);
	void (*on_end)(struct op *, tutti_status); /* optional; before the future is done */
	void *state;
	void *result; /* the future's, freed with it */

	struct device_op *device; /* while a back end has a part in it: see backend.h */
	tutti_backend backend;    /* once that has chosen */

	/* The run. */
	unsigned gates; /* things that it waits for before it starts */
	struct future_listener after;
	struct timer timer;
	int64_t timeout_ms, posted_at, deadline, next_probe;

	size_t next_chunk;
	uint32_t first_step;
	unsigned busy_chunks; /* 0 unless an algorithm is running */
	struct chunk *more_chunks;
	struct scratch *memory;
	int64_t timed_from;  /* 0 unless the journal times it */
	uint32_t stands_for; /* other operations, which it did not */
	uint32_t query;
	struct slice slice; /* if the journal has a watcher */
	struct chunk chunk;
	char name[TUTTI_NAME_MAX + 1];
};

_Static_assert(sizeof(struct op) <= 2048, "the pool would give it twice the memory");

static inline struct loop *op_loop(const struct op *op)
{
	return &op->future.runtime->loop;
}

static inline const struct backend *op_backend(const struct op *op)
{
	return op->group->world->backend;
}

static inline bool op_is_agreement(const struct op *op)
{
	return op->future.kind == TUTTI_KIND_AGREE || op->future.kind == TUTTI_KIND_GROUP_SHRINK;
}

/* For `describe`: notes why the call is refused, and returns false. */
COLD bool op_invalid(const char *format, ...) PRINTF(1, 2);

/* Memory that lives until the operation ends. NULL, with the failure noted, if there is none. */
void *op_alloc(struct op *op, size_t count, size_t size);

void *scratch_take(struct pool *pool, struct scratch **list, size_t bytes);

static inline void scratch_return(struct pool *pool, struct scratch **list)
{
	for (struct scratch *memory; (memory = *list);) {
		*list = memory->next;
		pool_return(pool, memory, memory->bytes);
	}
}

#endif
