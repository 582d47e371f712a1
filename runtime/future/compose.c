/* then, all, any, timers and promises. */
#include "runtime/future/compose.h"

#include "runtime/future/callbacks.h"

enum {
	INPUTS_MAX = 1 << 24
};

static void fail_aborted(tutti_future *future)
{
	future_fail(future, TUTTI_ABORTED, "%s was aborted%s", future->name,
		    future->runtime->phase >= RUNTIME_CLOSING ? " by tutti_finalize" : "");
}

/* A composition reports its inputs' failures, unless nobody is left to look at it. */
static void pass_on(const tutti_future *future, const struct future_listener *input)
{
	if (input->future && future->references > 1)
		input->future->seen = true;
}

/* Gives `future` the outcome of `input`, and then ends the listening. */
static void finish_as(tutti_future *future, struct future_listener *input)
{
	const tutti_future *from = input->future;
	tutti_status status = from->status;

	pass_on(future, input);
	future_hold(future);
	future_finish(future, status, status == TUTTI_OK ? NULL : tutti_future_error(from));
	future_unlisten(input);
	future_drop(future);
}

static void abort_input(struct future_listener *input)
{
	if (input->future)
		future_abort(input->future);
}

/* After an abort: false if the input is still pending. */
static bool let_go(const tutti_future *future, struct future_listener *input)
{
	if (input->future && future_pending(input->future))
		return false;
	pass_on(future, input);
	future_unlisten(input);
	return true;
}

/* A pending future, or else NULL and in *failure one that says why not. */
static tutti_future *begin(tutti_runtime *runtime, const struct future_class *class, size_t bytes,
			   const char *name, tutti_future **failure)
{
	tutti_future *future =
		runtime->phase >= RUNTIME_CLOSING ? NULL : future_new(runtime, class, bytes, name);

	*failure = future_constant(runtime->phase >= RUNTIME_CLOSING ? FAILURE_CLOSED
								     : FAILURE_NO_MEMORY);
	return future;
}

static bool foreign(const tutti_runtime *runtime, const tutti_future *future)
{
	return future->runtime && future->runtime != runtime;
}

/* All and any. */

struct input {
	struct future_listener listener;
	struct join *join;
};

struct join {
	tutti_future future;
	size_t count, left;
	bool any;
	struct input inputs[];
};

static void abort_join(tutti_future *future)
{
	struct join *join = (struct join *)future;

	for (size_t i = 0; i < join->count; i++)
		abort_input(&join->inputs[i].listener);
}

static void end_join(tutti_future *future)
{
	struct join *join = (struct join *)future;

	join->left = 0;
	for (size_t i = 0; i < join->count; i++)
		join->left += !let_go(future, &join->inputs[i].listener);
	if (!join->left)
		fail_aborted(future);
}

static void decide(struct join *join, size_t decider)
{
	for (size_t i = 0; i < join->count; i++) {
		if (!join->any)
			pass_on(&join->future, &join->inputs[i].listener);
		if (i != decider)
			future_unlisten(&join->inputs[i].listener);
	}
	if (join->any)
		join->future.source = (int)decider;
	if (decider < join->count)
		finish_as(&join->future, &join->inputs[decider].listener);
	else
		future_finish(&join->future, TUTTI_OK, NULL);
}

static void count_input(struct join *join, size_t index)
{
	if (!join->any)
		for (index = 0; index < join->count; index++)
			if (join->inputs[index].listener.future->status != TUTTI_OK)
				break;
	decide(join, index);
}

static void on_input(struct task *task)
{
	struct input *input = OWNER(task, struct input, listener.task);
	struct join *join = input->join;

	if (--join->left)
		return;
	if (join->future.aborting)
		end_join(&join->future);
	else
		count_input(join, (size_t)(input - join->inputs));
}

static tutti_future *check_inputs(tutti_runtime *runtime, const char *name,
				  tutti_future *const *inputs, size_t n, size_t least)
{
	if (n < least || n > INPUTS_MAX)
		return future_failed(runtime, name, TUTTI_INVALID,
				     "%s: n is %zu; it must be from %zu to %d", name, n, least,
				     INPUTS_MAX);
	if (n && !inputs)
		return future_failed(runtime, name, TUTTI_INVALID, "%s: futures is NULL", name);
	for (size_t i = 0; i < n; i++)
		if (!inputs[i] || foreign(runtime, inputs[i]))
			return future_failed(runtime, name, TUTTI_INVALID, "%s: futures[%zu] %s",
					     name, i,
					     inputs[i] ? "belongs to another world" : "is NULL");
	return NULL;
}

static tutti_future *join_new(tutti_runtime *runtime, tutti_future *const *inputs, size_t n,
			      bool any)
{
	static const struct future_class class = {.abort_inputs = abort_join, .abort = end_join};
	const char *name = any ? "any" : "all";
	tutti_future *failure = check_inputs(runtime, name, inputs, n, any);
	size_t bytes = sizeof(struct join) + n * sizeof(struct input), done = 0, first = 0;
	struct join *join =
		failure ? NULL : (struct join *)begin(runtime, &class, bytes, name, &failure);

	if (!join)
		return failure;
	join->count = n;
	join->left = any ? 1 : n;
	join->any = any;
	for (size_t i = 0; i < n; i++) {
		join->inputs[i].join = join;
		future_listen(runtime, inputs[i], &join->inputs[i].listener, on_input, false);
		if (!future_pending(inputs[i]) && done++ == 0)
			first = i;
	}
	if (done >= join->left)
		count_input(join, first);
	return &join->future;
}

tutti_future *compose_all(tutti_runtime *runtime, tutti_future *const *inputs, size_t n)
{
	return join_new(runtime, inputs, n, false);
}

tutti_future *compose_any(tutti_runtime *runtime, tutti_future *const *inputs, size_t n)
{
	return join_new(runtime, inputs, n, true);
}

/* Then. */

struct then {
	tutti_future future;
	struct future_listener input; /* the first future, and later the second */
	tutti_future *(*next)(tutti_future *, void *);
	void *arg;
};

static void abort_then(tutti_future *future)
{
	abort_input(&((struct then *)future)->input);
}

static void end_then(tutti_future *future);

static void on_aborted(struct task *task)
{
	end_then(&OWNER(task, struct then, input.task)->future);
}

static void end_then(tutti_future *future)
{
	struct future_listener *input = &((struct then *)future)->input;

	if (future == future->runtime->step) /* see follow */
		return;
	if (let_go(future, input)) {
		fail_aborted(future);
	} else {
		input->task.run = on_aborted;
		input->callback = false;
	}
}

static void on_second(struct task *task)
{
	struct then *then = OWNER(task, struct then, input.task);

	then->future.source = then->input.future->source;
	then->future.count = then->input.future->count;
	finish_as(&then->future, &then->input);
}

/* After an abort while `next` ran, the composition has stayed pending, since `next` may start work
 * on the caller's buffers. That work is aborted in its turn. */
static void follow(struct then *then, tutti_future *second, bool stranger)
{
	tutti_future *future = &then->future;

	if (future->aborting) {
		if (second) {
			future_listen(future->runtime, second, &then->input, on_aborted, false);
			future_abort(second);
		}
		end_then(future);
	} else if (stranger) {
		future_fail(future, TUTTI_INVALID, "then: next returned a future of another world");
	} else if (second) {
		future_listen(future->runtime, second, &then->input, on_second, false);
	} else {
		future_finish(future, TUTTI_OK, NULL);
	}
}

static void on_first(struct task *task)
{
	struct then *then = OWNER(task, struct then, input.task);
	tutti_runtime *runtime = then->future.runtime;
	tutti_future *first = then->input.future;

	if (first->status != TUTTI_OK) {
		finish_as(&then->future, &then->input);
		return;
	}
	then->input.future = NULL; /* its reference is ours now */
	runtime->step = &then->future;

	callback_enter(runtime);
	tutti_future *second = then->next(first, then->arg);
	bool stranger = second && foreign(runtime, second);
	if (stranger) {
		tutti_abort(second);
		tutti_release(second);
		second = NULL;
	}
	callback_leave(runtime);

	runtime->step = NULL;
	follow(then, second, stranger);
	if (second)
		future_drop(second);
	future_drop(first);
}

tutti_future *tutti_then(tutti_future *first, tutti_future *(*next)(tutti_future *, void *),
			 void *arg)
{
	static const struct future_class class = {.abort_inputs = abort_then, .abort = end_then};

	if (!first || !first->runtime)
		return first ? first : future_constant(FAILURE_NULL_FUTURE);

	tutti_runtime *runtime = first->runtime;
	tutti_future *failure, *future = NULL;
	runtime_lock(runtime);
	if (next)
		future = begin(runtime, &class, sizeof(struct then), "then", &failure);
	else
		failure = future_failed(runtime, "then", TUTTI_INVALID, "then: next is NULL");
	if (future) {
		struct then *then = (struct then *)future;

		then->next = next;
		then->arg = arg;
		future_listen(runtime, first, &then->input, on_first, true);
		runtime_expect(runtime);
	}
	runtime_leave(runtime);
	return future ? future : failure;
}

/* Timers. */

struct delay {
	tutti_future future;
	struct timer timer;
};

static void abort_delay(tutti_future *future)
{
	timer_stop(&future->runtime->loop, &((struct delay *)future)->timer);
	fail_aborted(future);
}

static void on_delay(struct timer *timer)
{
	future_finish(&OWNER(timer, struct delay, timer)->future, TUTTI_OK, NULL);
}

tutti_future *compose_timer(tutti_runtime *runtime, int64_t ms)
{
	static const struct future_class class = {.abort = abort_delay};
	tutti_future *failure;

	if (ms < TUTTI_FOREVER)
		return future_failed(runtime, "timer", TUTTI_INVALID,
				     "timer: ms is %lld; it must be 0 or more, or TUTTI_FOREVER",
				     (long long)ms);

	struct delay *delay =
		(struct delay *)begin(runtime, &class, sizeof(*delay), "timer", &failure);
	if (!delay)
		return failure;
	delay->timer = (struct timer){0};
	timer_start(&runtime->loop, &delay->timer, loop_deadline(&runtime->loop, ms), on_delay);
	return &delay->future;
}

/* Promises. */

static const struct future_class promise_class = {.abort = fail_aborted};

tutti_future *compose_promise(tutti_runtime *runtime)
{
	tutti_future *failure;
	tutti_future *future = begin(runtime, &promise_class, sizeof(*future), "promise", &failure);

	return future ? future : failure;
}

tutti_status tutti_complete(tutti_future *promise, tutti_status status, const char *message)
{
	if (!promise || promise->class != &promise_class)
		return error_set(error_last(), TUTTI_INVALID, "promise is not from tutti_promise");
	if (status == TUTTI_PENDING || (unsigned)status > TUTTI_SYSTEM)
		return error_set(error_last(), TUTTI_INVALID,
				 "status is %d, which cannot end a promise", (int)status);

	tutti_runtime *runtime = promise->runtime;
	runtime_lock(runtime);

	bool pending = future_pending(promise);
	if (pending && status == TUTTI_OK)
		future_finish(promise, status, NULL);
	else if (pending)
		future_fail(promise, status, "%s", message ? message : "the promise was broken");
	if (pending)
		loop_run_tasks(&runtime->loop);
	runtime_leave(runtime);
	return pending ? TUTTI_OK
		       : error_set(error_last(), TUTTI_INVALID, "promise is already done");
}
