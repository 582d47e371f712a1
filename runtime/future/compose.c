/* Implements tutti_all, tutti_any, tutti_then, tutti_timer and tutti_promise. */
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

/* Counts an input's failure as reported, provided that someone still holds the composition. */
static void mark_seen(const tutti_future *future, const struct future_listener *input)
{
	if (input->future && future->references > 1)
		input->future->seen = true;
}

/* Finishes `future` with the outcome of `input`, and releases the input. */
static void finish_as(tutti_future *future, struct future_listener *input)
{
	const tutti_future *from = input->future;
	tutti_status status = from->status;

	mark_seen(future, input);
	future_hold(future);
	future_blame(future, future_culprits(from));
	future_finish(future, status, status == TUTTI_OK ? NULL : tutti_future_error(from));
	future_unlisten(input);
	future_drop(future);
}

static void abort_input(struct future_listener *input)
{
	if (input->future)
		future_abort(input->future);
}

/* Releases an aborted input. Returns false, and keeps the input, if it is still pending. */
static bool drop_if_done(const tutti_future *future, struct future_listener *input)
{
	if (input->future && future_pending(input->future))
		return false;
	mark_seen(future, input);
	future_unlisten(input);
	return true;
}

/* Returns a new pending future, or a constant one that has failed. */
static tutti_future *begin(tutti_runtime *runtime, const struct future_class *class, size_t bytes,
			   const char *name)
{
	if (runtime->phase >= RUNTIME_CLOSING)
		return future_constant(FAILURE_CLOSED);

	tutti_future *future = future_new(runtime, class, bytes, name);
	return future ? future : future_constant(FAILURE_NO_MEMORY);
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
		join->left += !drop_if_done(future, &join->inputs[i].listener);
	if (!join->left)
		fail_aborted(future);
}

/* Ends the join. An `any` takes the outcome of input `index`, and an `all` that of the first input
 * that has failed. */
static void finish_join(struct join *join, size_t index)
{
	if (join->any)
		join->future.source = (int)index;
	else
		for (index = 0; index < join->count; index++)
			if (join->inputs[index].listener.future->status != TUTTI_OK)
				break;
	for (size_t i = 0; i < join->count; i++) {
		if (!join->any)
			mark_seen(&join->future, &join->inputs[i].listener);
		if (i != index)
			future_unlisten(&join->inputs[i].listener);
	}
	if (index < join->count)
		finish_as(&join->future, &join->inputs[index].listener);
	else
		future_finish(&join->future, TUTTI_OK, NULL);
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
		finish_join(join, (size_t)(input - join->inputs));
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

tutti_future *compose_join(tutti_runtime *runtime, tutti_future *const *inputs, size_t n, bool any)
{
	static const struct future_class class = {.abort_inputs = abort_join, .abort = end_join};
	const char *name = any ? "any" : "all";
	tutti_future *future = check_inputs(runtime, name, inputs, n, any);
	size_t done = 0, first = 0;

	if (!future)
		future = begin(runtime, &class, sizeof(struct join) + n * sizeof(struct input),
			       name);
	if (!future_pending(future))
		return future;

	struct join *join = (struct join *)future;
	join->count = n;
	join->left = any ? 1 : n;
	join->any = any;
	for (size_t i = 0; i < n; i++) {
		join->inputs[i].join = join;
		future_listen(runtime, future_observe(inputs[i]), &join->inputs[i].listener,
			      on_input, false);
		if (!future_pending(inputs[i]) && done++ == 0)
			first = i;
	}
	if (done >= join->left)
		finish_join(join, first);
	return future;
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

static void on_second(struct task *task);

static void end_then(tutti_future *future)
{
	struct future_listener *input = &((struct then *)future)->input;

	if (future == future->runtime->step) /* await_second ends it once `next` has returned */
		return;
	if (drop_if_done(future, input)) {
		fail_aborted(future);
	} else {
		input->task.run = on_second;
		input->callback = false;
	}
}

/* Also runs when an input ends that could not be aborted at once. */
static void on_second(struct task *task)
{
	struct then *then = OWNER(task, struct then, input.task);

	if (then->future.aborting) {
		end_then(&then->future);
		return;
	}
	then->future.source = then->input.future->source;
	then->future.count = then->input.future->count;
	finish_as(&then->future, &then->input);
}

/* Waits for the future that `next` returned. If the composition was aborted while `next` ran, it is
 * still pending, because `next` may have started work that must be aborted first. */
static void await_second(struct then *then, tutti_future *second, bool is_foreign)
{
	tutti_future *future = &then->future;

	if (second)
		future_listen(future->runtime, future_observe(second), &then->input, on_second,
			      false);
	if (future->aborting) {
		abort_then(future);
		end_then(future);
	} else if (is_foreign) {
		future_fail(future, TUTTI_INVALID, "then: next returned a future of another world");
	} else if (!second) {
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
	then->input.future = NULL; /* `first` takes over the listener's reference */
	runtime->step = &then->future;

	callback_enter(runtime);
	tutti_future *second = then->next(first, then->arg);
	bool is_foreign = second && foreign(runtime, second);
	if (is_foreign) {
		tutti_abort(second);
		tutti_release(second);
		second = NULL;
	}
	callback_leave(runtime);

	runtime->step = NULL;
	await_second(then, second, is_foreign);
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
	runtime_lock(runtime);

	tutti_future *future =
		next ? begin(runtime, &class, sizeof(struct then), "then")
		     : future_failed(runtime, "then", TUTTI_INVALID, "then: next is NULL");
	if (future_pending(future)) {
		struct then *then = (struct then *)future;

		then->next = next;
		then->arg = arg;
		future_listen(runtime, future_observe(first), &then->input, on_first, true);
		runtime_expect(runtime);
	}
	runtime_leave(runtime);
	return future;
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

	if (ms < TUTTI_FOREVER)
		return future_failed(runtime, "timer", TUTTI_INVALID,
				     "timer: ms is %lld; it must be 0 or more, or TUTTI_FOREVER",
				     (long long)ms);

	tutti_future *future = begin(runtime, &class, sizeof(struct delay), "timer");
	if (future_pending(future)) {
		struct timer *timer = &((struct delay *)future)->timer;

		*timer = (struct timer){0};
		timer_start(&runtime->loop, timer, loop_deadline(&runtime->loop, ms), on_delay);
	}
	return future;
}

/* Promises. */

static const struct future_class promise_class = {.abort = fail_aborted};

tutti_future *compose_promise(tutti_runtime *runtime)
{
	return begin(runtime, &promise_class, sizeof(tutti_future), "promise");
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
