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

/* The state of one coroutine of an algorithm. A coroutine that calls another passes it `co + 1`. */
struct co {
	int line;
	int step;
	uint32_t first_step; /* the step at which each phase of a hierarchy starts */
	bool apart;          /* `sum` does not overlap the output */
	struct span sum, spare;
	struct blocks packed;
};

/* A block of scratch memory, in a list whose blocks are all freed at once. */
struct scratch {
	struct scratch *next;
	size_t bytes;
	_Alignas(16) char data[];
};

/* A large operation is cut into chunks, and several of them are in flight. This is the
 * state of the algorithm on one chunk. When that chunk is finished, it is reused for the next. */
struct chunk {
	struct waiter waiter;
	struct op *op;
	/* The ranks that the algorithm sees: the group's, or those of one phase of a hierarchy. */
	const int *members;  /* their ranks in the group; NULL for all of it */
	const int *carriers; /* see hierarchy.c */
	int rank, size, root;
	bool partial;  /* other ranks also contribute to the sum */
	bool busy;     /* the algorithm has started and not finished */
	bool defers;   /* the reduction in `deferred` has yet to run */
	bool wide;     /* the chunk holds wide terms: see average.h */
	uint32_t step; /* the number that its next messages carry */
	size_t from;   /* where the chunk starts in each block */
	struct blocks in, out;
	/* These two are used only if the plan is staged. */
	struct span result;  /* where the output goes after a conversion */
	void *const *locals; /* the operation's, or their copies */
	struct scratch *scratch;
	char *residual; /* the part of the operation's that goes with `in`, or NULL */
	union {
		struct deferred_reduction
			*deferred; /* a user's reduction, which waits for whole records */
		struct average_state {
			int line;
			uint64_t answer; /* not 0 if some rank needs wide terms */
			char *floats;    /* room for the step between a half and its wide term */
		} average;
	};
	struct co co[3];
};

struct extra_chunk {
	struct extra_chunk *next;
	struct chunk chunk;
};

/* A range of the user's memory that an operation reads or writes. */
struct range {
	uintptr_t start, end;
	const char *name; /* of the argument */
	bool written;
	const void **cursor; /* a script reads the range through this; a backend may change it */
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
	bool refused; /* an argument was bad or memory ran out, so fields may be unset
		       */
	bool drains;  /* finalize waits for it */
	uint8_t sent; /* see op_submit_locked */

	char *residual; /* options.residual, which is as large as `in` */
	void **locals;  /* several local buffers, each shaped like `out` */
	size_t local_count;
	struct range *ranges; /* if not NULL, these replace `in` and `out` */
	size_t range_count;
	const tutti_message *message; /* of a send or a recv */

	/* An operation that is more than one run of one algorithm has a script. That is a coroutine
	 * which runs at the start, and after each op_run and op_yield. It owns `state`. */
	co_result (*script)(struct op *);
	void (*on_end)(struct op *, tutti_status); /* optional; runs before the future is done */
	void *state;
	void *result; /* belongs to the future, and is freed with it */

	struct device_op *device; /* set while a backend has claimed it: see backend.h */
	tutti_backend backend;    /* set once the backend is chosen */

	/* The state of the run. */
	unsigned gates; /* how many things it waits for before it starts */
	struct future_listener after;
	struct timer timer;
	int64_t timeout_ms, posted_at, deadline, next_probe;

	size_t next_chunk;
	uint32_t first_step;
	unsigned busy_chunks;            /* 0 unless an algorithm is running */
	struct extra_chunk *more_chunks; /* a list of those beyond `chunk` */
	struct scratch *memory;
	int64_t timed_from; /* 0 unless the journal times it */
	bool sampled;       /* it stands for the untimed operations before it */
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
	tutti_kind kind = op->future.kind;

	return kind == TUTTI_KIND_AGREE || kind == TUTTI_KIND_GROUP_SHRINK ||
	       kind == TUTTI_KIND_GROUP_GROW || kind == TUTTI_KIND_GROUP_RECOVER;
}

/* Sets the thread's last error to the reason for refusing a call, and returns false. */
COLD bool op_invalid(const char *format, ...) PRINTF(1, 2);

/* Allocates memory that lives until the operation ends. On failure it sets the thread's last error
 * and returns NULL. */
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
