/* The operation record. Every public call describes itself in a request and hands it to op_submit,
 * which makes one record of it: the future, the checked description, and the running state. */
#ifndef COLL_OP_OP_H
#define COLL_OP_OP_H

#include "coll/group/world.h"
#include "coll/op/blocks.h"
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
struct chunk {
	struct chunk *next;
	size_t bytes;
	_Alignas(16) char data[];
};

/* A large operation is cut into windows, and a lane runs the algorithm on one window after another.
 * Several lanes make a pipeline. */
struct lane {
	struct waiter waiter;
	struct op *op;
	/* The ranks that the algorithm sees: the group's, or those of one phase of a hierarchy. */
	const int *members; /* their ranks in the group; NULL for all of it */
	int rank, size, root;
	bool partial;  /* they are not all that contribute to a sum */
	bool busy;     /* with a window */
	bool defers;   /* `deferred` is due */
	bool wide;     /* the window holds wide terms: see average.h */
	uint32_t step; /* of its next messages */
	size_t from;   /* where the window starts in each block */
	struct blocks in, out;
	/* Only where the operation is staged: */
	struct blocks result; /* `out` as it was before a conversion */
	void *const *locals;  /* the operation's, or their copies */
	struct chunk *scratch;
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

/* Values that all ranks must share, beyond the signature's own fields. */
struct particulars {
	const char *label;
	const size_t *values;
	size_t count;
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

	/* The description. */
	tutti_type type;
	uint32_t divisor; /* of an average of more than two terms (see average.h); else 1 */
	size_t element;   /* bytes */
	tutti_op reduction;
	int root;
	struct blocks in, out;
	bool in_place; /* some of `in` is part of `out` */
	bool pairwise; /* its counts are known only to the two ranks of each pair */
	bool precise;  /* it computes in F32 */
	bool staged;   /* its windows may need more than the algorithm: see staging.h */
	bool streams;  /* its buffers are too large for the cache */
	bool timing;
	bool devices; /* its buffers may be in device memory */
	bool refused; /* for a bad argument or for want of memory, with its description unfinished
		       */
	bool drains;  /* finalize waits for it */
	uint8_t sent; /* see op_submit_locked */
	combine_fn *kernel;
	const struct user_op *user;

	void **locals; /* several local buffers, each shaped like `out` */
	size_t local_count;
	struct range
		*ranges; /* if not NULL, these are what it touches, in place of `in` and `out` */
	size_t range_count;
	struct particulars particulars;
	const struct algorithm *forced;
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

	const struct algorithm *algorithm; /* NULL between runs */
	size_t window, windows, next_window;
	uint32_t first_step;
	unsigned busy_lanes;
	struct lane *more_lanes;
	struct chunk *memory;
	int64_t timed_from;  /* 0 unless the journal times it */
	uint32_t stands_for; /* other operations, which it did not */
	uint32_t query;
	struct slice *slice; /* while the log or the trace watches it */
	struct lane lane;
	char name[TUTTI_NAME_MAX + 1];
};

_Static_assert(sizeof(struct op) <= 2048, "the pool would give it twice the memory");

/* What a public call says. A form that needs more puts this first in a struct of its own. */
struct request {
	tutti_kind kind;
	bool local; /* it is not in the call order of the group's collectives */
	/* Checks the arguments and fills in the description. False after op_invalid or op_alloc. */
	bool (*describe)(struct op *, const struct request *);
	/* Optional: what must happen even if it is refused, or if there is no memory for it. */
	void (*refused)(tutti_group *, const struct request *);
	const tutti_options *options;
};

tutti_future *op_submit(tutti_group *group, const struct request *request);
/* The same under the lock, where there can be no device memory. `sent` is not 0 if the shortcut has
 * been tried: a collective's has a bit for this rank, and one for each that has got its block. */
tutti_future *op_submit_locked(tutti_group *group, const struct request *request, unsigned sent);

/* Given a pending collective, tries for a moment to end those that the shortcut has left. True if
 * none is pending then. */
bool op_catch_up(tutti_group *group);

static inline struct loop *op_loop(const struct op *op)
{
	return &op->future.runtime->loop;
}

/* The type that its kernel computes in. */
static inline tutti_type op_working_type(const struct op *op)
{
	return op->precise ? TUTTI_F32 : op->type;
}

static inline const struct backend *op_backend(const struct op *op)
{
	return op->group->world->backend;
}

/* NULL if the future is no operation. */
struct op *op_of(const tutti_future *future);

static inline bool op_is_agreement(const struct op *op)
{
	return op->future.kind == TUTTI_KIND_AGREE || op->future.kind == TUTTI_KIND_GROUP_SHRINK;
}

/* For `describe`: notes why the call is refused, and returns false. */
COLD bool op_invalid(const char *format, ...) PRINTF(1, 2);

/* Memory that lives until the operation ends. NULL, with the failure noted, if there is none. */
void *op_alloc(struct op *op, size_t count, size_t size);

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

/* Finishes one that has ended, and that a back end has detained. */
void op_release(struct op *op, tutti_status status, const char *message);

/* For lane.c: a run has finished, or a script has yielded. */
void op_proceed(struct op *op);

/* For submit.c: the class of a record, the tasks of its call and of options.after, and its timer.
 */
extern const struct future_class op_class;
void op_on_failed(struct task *task);
void op_on_after(struct task *task);
void op_start_clock(struct op *op);

/* describe.c: the words for operations, ranks and failures. */

void describe_future(const tutti_future *future, struct error *text);
/* Starts a message: "allreduce #12 on group 'world'". */
void describe_op(const struct op *op, struct error *text);
void describe_rank(const tutti_group *group, int world_rank, struct error *text);
void describe_failure(const struct op *op, struct error *error);
void describe_details(const struct call *call, struct details *details);

#endif
