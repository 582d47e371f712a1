/* An operation's life: submitted, held until it may start, watched, and ended. */
#include "coll/op.h"

#include "coll/backend.h"
#include "coll/choice.h"
#include "coll/lane.h"
#include "coll/observe/observe.h"
#include "net/agreement.h"
#include "net/news.h"
#include "net/roll.h"
#include "runtime/sized.h"
#include "runtime/tuning.h"

#include <errno.h>

static struct loop *loop_of(const struct op *op)
{
	return &op->future.runtime->loop;
}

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

	if (!memory && op->call.channel)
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
		future->elapsed_ns = loop_now(loop_of(op)) - future->started_ns;
	observe_end(op, status, message);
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
	timer_stop(loop_of(op), &op->timer);
	call_close(&op->call);
	if (status != TUTTI_OK || op->script)
		lanes_stop(op);
	if (op->on_end)
		op->on_end(op, status);
	if (op->after.future)
		future_unlisten(&op->after);
	if (op->device)
		backend_detain(op, status, message);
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

static void on_failed(struct task *task)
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

static void op_abort(tutti_future *future)
{
	struct op *op = (struct op *)future;

	if (op->device && backend_detains(op))
		return;
	call_fail_here(&op->call, CAUSE_ABORTED, 0);
	on_failed(&op->call.failed);
}

static void op_destroy(tutti_future *future)
{
	struct op *op = (struct op *)future;

	if (op->result)
		memory_free(op->result);
}

static const struct future_class op_class = {.abort = op_abort, .destroy = op_destroy};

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
	task_schedule(loop_of(op), &op->lane.waiter.task);
}

void op_proceed(struct op *op)
{
	bool begins = op->first_step == 0;

	if (op->timing && op->future.started_ns < 0)
		op->future.started_ns = loop_now(loop_of(op));
	if (!op->script && begins)
		lanes_start(op, choose_algorithm(op, op->future.kind), true);
	else if ((!op->script || op->script(op) == CO_DONE) && !call_failed(&op->call))
		end(op, TUTTI_OK, NULL);
}

static void on_after(struct task *task)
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

static int64_t roll_time(const struct op *op)
{
	if (op->roll || (!op->call.sequence && !op_is_agreement(op)) || op->deadline == NEVER)
		return NEVER;
	return op->deadline - MIN((op->deadline - op->posted_at) / 2, ROLL_LEAD);
}

static void time_out(struct op *op)
{
	struct verdict verdict = {.cause = CAUSE_TIMED_OUT, .rank = op->group->world->net.rank};

	if (op_is_agreement(op))
		agreement_blame(op->group->channel, op->roll, &verdict);
	else
		roll_blame(&op->call, op->roll, &verdict);
	call_fail(&op->call, &verdict);
	task_schedule(loop_of(op), &op->call.failed); /* a mismatch waits no longer for details */
}

static void on_timer(struct timer *timer);

static inline void watch(struct op *op)
{
	int64_t roll_at = roll_time(op);

	timer_start(loop_of(op), &op->timer, MIN(op->deadline, MIN(roll_at, op->next_probe)),
		    on_timer);
}

/* A collective that takes long probes its peers, ever more rarely. Shortly before its deadline it
 * calls the roll, so that the timeout can say who is late. */
static void on_timer(struct timer *timer)
{
	struct op *op = OWNER(timer, struct op, timer);
	int64_t now = loop_now(loop_of(op));

	if (now >= op->deadline) {
		time_out(op);
		return;
	}
	if (now >= op->next_probe) {
		news_probe(&op->call);
		op->next_probe = now + 2 * (now - op->posted_at);
	}
	if (now >= roll_time(op)) {
		news_probe(&op->call);
		op->roll = roll_call(op->group->channel, (op->deadline - now) / 2);
		if (!op->roll)
			call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	}
	if (op->roll || now < roll_time(op)) /* else it is about to end */
		watch(op);
}

static inline void start_clock(struct op *op)
{
	bool finite = op->timeout_ms > 0 && op->timeout_ms < NEVER / 2 / MILLISECOND;

	bool roughly = !finite || op->timeout_ms >= ROUGH_TIMEOUT_MS;

	observe_pending(op);
	op->posted_at = roughly ? loop_soon(loop_of(op)) : loop_now(loop_of(op));
	op->deadline = finite ? op->posted_at + op->timeout_ms * MILLISECOND : NEVER;
	op->next_probe = op->call.sequence ? op->posted_at + PROBE_AFTER : NEVER;
	watch(op);
}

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
	op->staged = op->precise = options->precise;
	op->timing = options->timing;
	op->gates = options->after != NULL;
	return true;
}

static inline uint32_t digest_of(const struct op *op)
{
	uint64_t hash = 0;

	if (!op->particulars.label && !op->user && !op->forced)
		return 0;
	if (op->particulars.label)
		hash = hash_text(hash_mix(hash, op->particulars.count), op->particulars.label);
	for (size_t i = 0; i < op->particulars.count; i++)
		hash = (hash ^ op->particulars.values[i]) * 0x9e3779b97f4a7c15 + (hash >> 32);
	if (op->user)
		hash = hash_text(hash_mix(hash, op->element * 2 + !op->user->reduction.commutative),
				 op->user->name);
	if (op->forced)
		hash = hash_text(hash, op->forced->name);
	return (uint32_t)hash_mix(hash, 0) | 1;
}

/* The count is the describer's to set. */
static inline void sign(struct op *op, bool ballot)
{
	op->call.signature = (struct signature){.count = op->call.signature.count,
						.digest = digest_of(op),
						.root = (uint16_t)op->root,
						.kind = op->future.kind,
						.ballot = ballot,
						.precise = op->precise,
						.pairwise = op->pairwise,
						.type = MIN((int)op->type, SIGNED_OTHER),
						.op = MIN((int)op->reduction, SIGNED_OTHER)};
}

/* In pieces, since gcc would use `rep stos`, which takes longer to start than this does to end. */
static inline void clear(void *memory, size_t bytes)
{
#pragma GCC unroll 16
	for (size_t at = 0; at < bytes; at += 64)
		memset((char *)memory + at, 0, MIN(bytes - at, 64));
}

static inline struct op *op_new(tutti_group *group, tutti_kind kind)
{
	struct op *op = (struct op *)future_new(group->runtime, &op_class, sizeof(*op),
						tutti_kind_name(kind));

	if (!op)
		return NULL;
	clear(&op->type, offsetof(struct op, lane) - offsetof(struct op, type));
	op->future.kind = kind;
	op->group = group;
	op->divisor = 1;
	op->drains = true;
	op->call.channel = NULL;
	op->call.signature.count = 0;
	op->call.describe = describe_details;
	task_init(&op->call.failed, on_failed);
	list_init(&op->in_group);
	lane_init(&op->lane, op);
	group->references++;
	return op;
}

COLD static void refuse(struct op *op, const struct request *request)
{
	struct error reason = *error_last();
	enum cause cause = reason.status == TUTTI_INVALID ? CAUSE_BAD_ARGUMENT : CAUSE_SYSTEM;

	op->call.signature = (struct signature){0};
	if (request->local)
		call_open_tagged(&op->call, op->group->channel);
	else
		call_open_collective(&op->call, op->group->channel, cause);
	op->future.sequence = op->call.sequence;
	observe_call(op);
	if (request->refused)
		request->refused(op->group, request);
	op_fail(op, reason.status, cause, ": %s", reason.text);
	error_set(error_last(), reason.status, "%s", tutti_future_error(&op->future));
}

static inline void admit(struct op *op, const struct request *request, tutti_future *after,
			 bool ballot)
{
	tutti_group *group = op->group;

	if (!op->timeout_ms)
		op->timeout_ms = op->drains ? group->timeout_ms : TUTTI_FOREVER;
	if (request->local) {
		call_open_tagged(&op->call, group->channel);
	} else {
		sign(op, ballot);
		call_open_collective(&op->call, group->channel, CAUSE_NONE);
		op->future.sequence = op->call.sequence;
		op->gates +=
			request->kind == TUTTI_KIND_BARRIER && !list_empty(&group->collectives);
		list_append(&group->collectives, &op->in_group);
	}
	observe_call(op);
	if (after)
		future_listen(group->runtime, after, &op->after, on_after, false);
	if (!op->gates && !call_failed(&op->call))
		op_proceed(op);
	/* Last, so that the clock is read while the first frames are on their way. */
	if (!list_empty(&op->call.link)) {
		if (op->call.sequence)
			call_register(&op->call);
		start_clock(op);
	}
}

/* A flood of small posts ends earlier ones as it goes, while they are still in the cache. */
NOINLINE static void work_off_backlog(struct op *op)
{
	bool drives = (op->in.all.size | op->out.all.size) <= BACKLOG_BYTES &&
		      op->group->world->net.mailboxes.count > BACKLOG;

	pool_warm(&op->future.runtime->pool, sizeof(*op));
	for (int pass = 0; drives && pass < BACKLOG_PASSES && loop_poll(loop_of(op)); pass++)
		;
}

static inline tutti_future *submit(tutti_group *group, const struct request *request, bool devices)
{
	if (!group) {
		if (request->refused)
			request->refused(NULL, request);
		return future_constant(FAILURE_NULL_GROUP);
	}

	tutti_runtime *runtime = group->runtime;
	runtime_lock(runtime);

	runtime_post(runtime);

	bool open = group->world->state == WORLD_OPEN;
	struct op *op = open ? op_new(group, request->kind) : NULL;
	tutti_options options;
	options.after = NULL;
	options.algorithm = NULL;
	options.stream = NULL;
	bool ballot = false;
	if (!op) {
		if (open && !request->local)
			call_skip(group->channel);
		if (request->refused)
			request->refused(open ? group : NULL, request);
	} else if ((!request->options || apply_options(op, request->options, &options)) &&
		   request->describe(op, request) &&
		   (!options.algorithm || force_algorithm(op, options.algorithm)) &&
		   (!devices || backend_claim(op, request->local, options.stream, &ballot))) {
		admit(op, request, options.after, ballot);
	} else {
		refuse(op, request);
	}

	tutti_future *future = op     ? &op->future
			       : open ? future_constant(FAILURE_NO_MEMORY)
				      : world_refusal(group->world);
	runtime->loop.linger = 0;
	if (!list_empty(&runtime->loop.tasks))
		loop_run_tasks(&runtime->loop);
	if (op && MAX(runtime->posts, group->world->net.mailboxes.count) > BACKLOG)
		work_off_backlog(op);
	runtime_leave(runtime);
	return future;
}

NOINLINE static tutti_future *submit_warily(tutti_group *group, const struct request *request)
{
	return submit(group, request, backend_present());
}

HOT tutti_future *op_submit(tutti_group *group, const struct request *request)
{
	return backend_suspected() ? submit_warily(group, request) : submit(group, request, false);
}
