/* Turns a request into an operation: checks it, signs it, gives it its place in the group's call
 * order, and starts it. */
#include "coll/run/submit.h"

#include "coll/algorithms/choice.h"
#include "coll/op/compression.h"
#include "coll/run/accounting.h"
#include "coll/run/deadline.h"
#include "coll/run/measured.h"
#include "coll/run/planner.h"
#include "runtime/base/sized.h"
#include "runtime/tuning.h"

#define BACKLOG_BYTES (4 * KIB) /* larger operations would take too long in a post */
#define OVERLAP_BYTES MIB       /* from here on, waking the progress thread costs under 5% */
#define BACKLOG_STRIDE 64       /* posts between two calls of group_drain; TCP batches them */

NOINLINE static bool apply_options(struct op *op, const tutti_options *given,
				   tutti_options *options)
{
	if (sized_read(options, sizeof(*options), given, "options", error_last()) != TUTTI_OK)
		return false;
	if (options->name) {
		size_t length = strnlen(options->name, sizeof(op->name));

		if (length > TUTTI_NAME_MAX)
			return op_invalid("options.name is longer than %d bytes", TUTTI_NAME_MAX);
		op->future.name = memcpy(op->name, options->name, length + 1);
	}
	if (options->timeout_ms < TUTTI_FOREVER)
		return op_invalid(
			"options.timeout_ms is %lld; it must be 0 or more, or TUTTI_FOREVER",
			(long long)options->timeout_ms);
	if (options->after && options->after->runtime &&
	    options->after->runtime != op->future.runtime)
		return op_invalid("options.after is a future of another world");
	op->timeout_ms = options->timeout_ms;
	op->plan.staged = op->plan.precise = options->precise;
	op->timing = options->timing;
	op->gates = options->after != NULL;
	return true;
}

/* Clears memory in pieces. For a single memset, gcc would use `rep stos`, which is slow to start.
 */
static inline void clear(void *memory, size_t bytes)
{
#pragma GCC unroll 16
	for (size_t at = 0; at < bytes; at += 64)
		memset((char *)memory + at, 0, MIN(bytes - at, 64));
}

static inline struct op *op_init(tutti_future *future, tutti_group *group)
{
	struct op *op = (struct op *)future;

	future->class = &op_class;
	clear(&op->plan, offsetof(struct op, chunk) - offsetof(struct op, plan));
	op->group = group;
	op->plan.divisor = 1;
	op->drains = true;
	op->call.context = NULL;
	op->call.signature.count = 0;
	op->call.describe = describe_details;
	task_init(&op->call.failed, op_on_failed);
	list_init(&op->in_group);
	chunk_init(&op->chunk, op);
	group->references++;
	return op;
}

COLD static void refuse(struct op *op, const struct request *request)
{
	struct error reason = *error_last();
	enum cause cause = reason.status == TUTTI_INVALID ? CAUSE_BAD_ARGUMENT : CAUSE_SYSTEM;

	op->refused = true;
	op->call.signature = (struct signature){0};
	if (request->local) {
		call_open_tagged(&op->call, op->group->context, true);
	} else {
		call_open_collective(&op->call, op->group->context, cause);
		measured_skip(op->group);
	}
	op->future.sequence = op->call.sequence;
	observe_call(op);
	if (request->refused)
		request->refused(op->group, request);
	op_fail(op, reason.status, cause, ": %s", reason.text);
	error_set(error_last(), reason.status, "%s", tutti_future_error(&op->future));
}

/* TCP may delay the operation's frames to batch them, but only if somebody is sure to poll soon.
 * The caller will if the operation waits for its peers. The progress thread's poll is soon enough
 * if the peers are ahead anyway.
 */
static inline void start(struct op *op)
{
	tutti_group *group = op->group;
	struct net *net = &group->world->net;
	bool batches = op->call.sequence && !group->one_host;

	op->call.post_flags = batches ? POST_BATCH : 0;
	op_proceed(op);
	op->call.post_flags = 0;
	if (!batches)
		return;

	bool awaits_peers = future_pending(&op->future) && list_empty(&op_loop(op)->tasks);
	if (!awaits_peers && !(group->runtime->threaded && !context_is_quiet(group->context)))
		transports_flush(net);
}

static inline void admit(struct op *op, const struct request *request, tutti_future *after,
			 bool negotiation)
{
	tutti_group *group = op->group;

	if (!op->timeout_ms)
		op->timeout_ms = op->drains ? group->timeout_ms : TUTTI_FOREVER;
	if (request->local) {
		call_open_tagged(&op->call, group->context,
				 op_is_agreement(op) && request->kind != TUTTI_KIND_GROUP_GROW);
	} else {
		op->call.signature =
			plan_signature(&op->plan, request->kind, op->call.signature.count);
		op->call.signature.negotiation = negotiation;
		call_open_collective(&op->call, group->context, CAUSE_NONE);
		op->future.sequence = op->call.sequence;
		op->gates +=
			request->kind == TUTTI_KIND_BARRIER && !list_empty(&group->collectives);
		list_append(&group->collectives, &op->in_group);
		measured_admit(op);
	}
	observe_call(op);
	if (after)
		future_listen(group->runtime, future_observe(after), &op->after, op_on_after,
			      false);
	if (!op->gates && !call_failed(&op->call))
		start(op);
	/* Last, so that the clock is read while the first frames are on their way. */
	if (!list_empty(&op->call.link)) {
		if (op->call.sequence)
			call_register(&op->call);
		op_start_timer(op);
		if ((op->in.all.size | op->out.all.size) >= OVERLAP_BYTES)
			runtime_expect_overlap(group->runtime);
	}
}

NOINLINE void group_drain(tutti_group *group, int passes)
{
	while (passes-- > 0 && !list_empty(&group->collectives) && loop_poll(&group->runtime->loop))
		continue;
}

/* During a long series of small posts, this finishes earlier operations while they are still in the
 * cache. */
static inline void drain_backlog(const struct op *op)
{
	tutti_runtime *runtime = op->future.runtime;

	pool_warm(&runtime->pool, sizeof(*op));
	if (runtime->posts % BACKLOG_STRIDE == 0 && future_pending(&op->future) &&
	    (op->in.all.size | op->out.all.size) <= BACKLOG_BYTES)
		group_drain(op->group, 2 * BACKLOG_STRIDE);
}

/* Fails a call for which there is no struct op, because the group is unusable or memory has run
 * out. */
COLD static tutti_future *refuse_without_op(tutti_group *group, const struct request *request)
{
	bool open = group && group->world->state == WORLD_OPEN;

	if (open && !request->local) {
		call_skip(group->context);
		measured_skip(group);
	}
	if (request->refused)
		request->refused(open ? group : NULL, request);
	if (!group)
		return future_constant(FAILURE_NULL_GROUP);
	if (!open)
		return world_refusal(group->world);
	loop_run_tasks(&group->runtime->loop);
	return future_constant(FAILURE_NO_MEMORY);
}

static inline void check_and_admit(struct op *op, const struct request *request)
{
	bool negotiation = false;
	tutti_options options;

	options.after = NULL;
	options.algorithm = NULL;
	options.stream = NULL;
	options.compression = TUTTI_COMPRESSION_DEFAULT;
	options.residual = NULL;
	if ((!request->options || apply_options(op, request->options, &options)) &&
	    request->describe(op, request) &&
	    (!(options.compression || options.residual || op->group->compression) ||
	     compression_apply(op, &options)) &&
	    (!options.algorithm || force_algorithm(op, options.algorithm)) &&
	    (!op->devices ||
	     op_backend(op)->claim(op, request->local, options.stream, &negotiation)))
		admit(op, request, options.after, negotiation);
	else
		refuse(op, request);
}

/* Other threads are at work too, so the first copies of this post are made without the lock. */
NOINLINE static void admit_with_batch(struct op *op, const struct request *request)
{
	tutti_runtime *runtime = op->future.runtime;
	struct loop *loop = &runtime->loop;
	struct copy_batch batch;

	copy_batch_open(loop, &batch, context_id(op->group->context));
	loop->batch = &batch;
	check_and_admit(op, request);
	op->call.spins = 0;
	loop_run_tasks(loop);
	loop->batch = NULL;
	runtime->assistants++; /* so that finalize waits for this thread */
	copy_batch_run(loop, &batch, &runtime->lock);
	runtime->assistants--;
	copy_batch_close(loop, &batch);
}

HOT tutti_future *op_submit_locked(tutti_group *group, const struct request *request, bool devices,
				   unsigned sent)
{
	tutti_runtime *runtime = group->runtime;

	runtime_start_deferred(runtime);

	tutti_future *future = group->world->state == WORLD_OPEN
				       ? future_new(runtime, &op_class, sizeof(struct op),
						    shapes[request->kind].name)
				       : NULL;
	if (!future)
		return refuse_without_op(group, request);

	struct op *op = op_init(future, group);
	future->kind = request->kind;
	op->devices = devices;
	op->sent = (uint8_t)sent;
	/* The fast path has spun already, and a receive is often followed by the send that it waits
	 * for. */
	op->call.spins = sent || request->local ? 0 : runtime_spin_if_awaited(runtime);
	runtime->posts++;
	if (UNLIKELY(runtime->batching_waits))
		admit_with_batch(op, request);
	else
		check_and_admit(op, request);
	op->call.spins = 0;
	if (!list_empty(&runtime->loop.tasks))
		loop_run_tasks(&runtime->loop);
	if (runtime->posts > FLOOD_POSTS)
		drain_backlog(op);
	if (UNLIKELY(op->device))
		op_backend(op)->posted(op);
	return future;
}

HOT void op_submit_deferred(tutti_group *group, const struct request *request, tutti_future *future,
			    int64_t posted_at)
{
	struct op *op = op_init(future, group);

	op->call.spins = 0;
	future_hold(future); /* the caller may have released it, and it may end at once */
	check_and_admit(op, request);
	if (posted_at)
		op->posted_at = posted_at;
	future_drop(future);
}

NOINLINE tutti_future *op_submit(tutti_group *group, const struct request *request)
{
	if (!group)
		return refuse_without_op(NULL, request);

	tutti_runtime *runtime = group->runtime;
	bool devices = backend_is_present(group->world->backend);
	group_lock(group);

	tutti_future *future = op_submit_locked(group, request, devices, 0);
	runtime_leave(runtime);
	return future;
}
