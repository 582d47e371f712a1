/* Creates, finishes, aborts and frees futures, and implements their public accessors. */
#include "runtime/future/future.h"

#include <string.h>
#include <tutti/recovery.h>

#define CONSTANT(code, text) \
	{ \
		.status = (code), .error = (text), .name = "future", .source = -1, \
		.started_ns = -1, .elapsed_ns = -1 \
	}

tutti_future *future_constant(enum constant_failure failure)
{
	static tutti_future constants[] = {
		[FAILURE_NO_MEMORY] = CONSTANT(TUTTI_NO_MEMORY, "there is no memory for a future"),
		[FAILURE_NULL_GROUP] = CONSTANT(TUTTI_INVALID, "group is NULL"),
		[FAILURE_NULL_FUTURE] = CONSTANT(TUTTI_INVALID, "future is NULL"),
		[FAILURE_NOT_JOINED] =
			CONSTANT(TUTTI_INVALID, "the world's init has not succeeded"),
		[FAILURE_CLOSED] = CONSTANT(TUTTI_INVALID, "the world has been finalized"),
	};

	return &constants[failure];
}

static inline tutti_future *make(tutti_runtime *runtime, const struct future_class *class,
				 size_t bytes, const char *name, tutti_status status)
{
	tutti_future *future = pool_take(&runtime->pool, bytes);

	if (!future)
		return NULL;
	atomic_init(&future->status, status);
	atomic_init(&future->observed, false);
	atomic_init(&future->seen, false);
	future->references = status == TUTTI_PENDING ? 2 : 1;
	future->waiters = future->callbacks = 0;
	future->bytes = (unsigned)bytes;
	future->runtime = runtime;
	future->class = class;
	list_append(status == TUTTI_PENDING ? &runtime->pending : &runtime->finished,
		    &future->link);
	list_init(&future->listeners);
	future->aborting = false;
	future->error = NULL;
	future->name = name;
	future->kind = TUTTI_KIND_OTHER;
	future->source = -1;
	future->count = future->sequence = 0;
	future->started_ns = future->elapsed_ns = -1;
	runtime->embedding.posted = true;
	return future;
}

tutti_future *future_new(tutti_runtime *runtime, const struct future_class *class, size_t bytes,
			 const char *name)
{
	return make(runtime, class, bytes, name, TUTTI_PENDING);
}

tutti_future *future_succeeded(tutti_runtime *runtime, size_t bytes, const char *name)
{
	runtime->embedding.progressed = true;
	return make(runtime, NULL, bytes, name, TUTTI_OK);
}

static struct future_failure *failure_of(const tutti_future *future)
{
	return future->error ? OWNER(future->error, struct future_failure, text) : NULL;
}

/* Keeps the culprits. Without memory, the future has no message or an empty one. */
COLD static void set_message(tutti_future *future, const char *message)
{
	size_t size = strlen(message) + 1;
	struct future_failure *failure = memory_resize(failure_of(future), sizeof(*failure) + size);

	if (!failure)
		return;
	if (!future->error)
		failure->culprits.count = 0;
	future->error = memcpy(failure->text, message, size);
}

void future_drop(tutti_future *future)
{
	tutti_runtime *runtime = future->runtime;

	if (!runtime || --future->references)
		return;
	if (future->class && future->class->destroy)
		future->class->destroy(future);
	if (future->error)
		memory_free(failure_of(future));
	list_remove(&future->link);
	pool_return(&runtime->pool, future, future->bytes);
}

static void schedule(tutti_runtime *runtime, struct future_listener *listener)
{
	list_append(listener->callback ? &runtime->due : &runtime->loop.tasks,
		    &listener->task.link);
	if (listener->callback && runtime->sleepers) /* no other thread may be able to run it */
		condition_wake(&runtime->changed);
}

void future_finish(tutti_future *future, tutti_status status, const char *message)
{
	tutti_runtime *runtime = future->runtime;

	if (message)
		set_message(future, message);
	/* Pairs with the acquire in future_status, for callers that do not take the lock. */
	atomic_store_explicit(&future->status, status, memory_order_release);
	list_remove(&future->link);
	list_append(&runtime->finished, &future->link);
	while (!list_empty(&future->listeners))
		schedule(runtime,
			 OWNER(list_pop(&future->listeners), struct future_listener, task.link));
	if (!future->waiters)
		runtime->embedding.progressed = true;
	if (runtime->sleepers && future->waiters)
		condition_wake(&runtime->changed);
	future_drop(future);
}

const struct culprits *future_culprits(const tutti_future *future)
{
	return future->runtime && future->error ? &failure_of(future)->culprits : NULL;
}

void future_blame(tutti_future *future, const struct culprits *culprits)
{
	if (!culprits || future->error)
		return;
	set_message(future, "");
	if (future->error)
		failure_of(future)->culprits = *culprits;
}

void future_fail(tutti_future *future, tutti_status status, const char *format, ...)
{
	struct error error;
	va_list args;

	va_start(args, format);
	error_vset(&error, status, format, args);
	va_end(args);
	future_finish(future, status, error.text);
}

tutti_future *future_failed(tutti_runtime *runtime, const char *name, tutti_status status,
			    const char *format, ...)
{
	tutti_future *future = future_new(runtime, NULL, sizeof(*future), name);
	struct error error;
	va_list args;

	if (!future)
		return future_constant(FAILURE_NO_MEMORY);
	va_start(args, format);
	error_vset(&error, status, format, args);
	va_end(args);
	future_finish(future, status, error.text);
	return future;
}

tutti_future *future_orphan(const char *name, const struct error *error)
{
	tutti_runtime *runtime = runtime_new();

	if (!runtime)
		return future_constant(FAILURE_NO_MEMORY);
	runtime_lock(runtime);

	tutti_future *future = future_failed(runtime, name, error->status, "%s", error->text);
	runtime->phase = RUNTIME_CLOSED;
	runtime_abandon(runtime);
	return future;
}

/* Tries to end each aborting composition, innermost first. Returns true if any has ended. */
static bool end_aborted(tutti_runtime *runtime)
{
	bool any = false;

	for (struct list *after = &runtime->aborting; after->prev != &runtime->aborting;) {
		struct list *at = after->prev;
		tutti_future *future = OWNER(at, tutti_future, link);

		future->class->abort(future);
		if (after->prev == at)
			after = at;
		else
			any = true;
	}
	return any;
}

/* Aborts nested compositions breadth first, without recursion. A composition ends only after all
 * its inputs have, because the application may reuse their buffers as soon as it is done. */
void future_abort(tutti_future *future)
{
	tutti_runtime *runtime = future->runtime;

	if (!future_pending(future) || future->aborting)
		return;
	if (!future->class->abort_inputs) {
		future->class->abort(future);
		return;
	}

	bool outermost = list_empty(&runtime->aborting);
	future->aborting = true;
	list_remove(&future->link);
	list_append(&runtime->aborting, &future->link);
	if (!outermost)
		return;
	for (struct list *at = runtime->aborting.next; at != &runtime->aborting; at = at->next) {
		future = OWNER(at, tutti_future, link);
		future->class->abort_inputs(future);
	}
	while (end_aborted(runtime))
		continue;
	while (!list_empty(&runtime->aborting))
		list_append(&runtime->pending, list_pop(&runtime->aborting));
}

void future_listen(tutti_runtime *runtime, tutti_future *future, struct future_listener *listener,
		   void (*run)(struct task *), bool callback)
{
	task_init(&listener->task, run);
	listener->future = future_hold(future ? future : future_constant(FAILURE_NULL_FUTURE));
	listener->callback = callback;
	if (future_pending(listener->future))
		list_append(&listener->future->listeners, &listener->task.link);
	else
		schedule(runtime, listener);
}

void future_unlisten(struct future_listener *listener)
{
	tutti_future *future = listener->future;

	if (!future)
		return;
	listener->future = NULL;
	task_cancel(&listener->task);
	future_drop(future);
}

static const tutti_future *or_failure(const tutti_future *future)
{
	return future ? future : future_constant(FAILURE_NULL_FUTURE);
}

COLD static void note_failure(tutti_future *future, tutti_status status)
{
	future->seen = true;
	error_set(error_last(), status, "%s", tutti_future_error(future));
}

tutti_status future_report(tutti_future *future)
{
	if (!future)
		future = future_constant(FAILURE_NULL_FUTURE);

	tutti_status status = future_status(future);
	if (status != TUTTI_OK && status != TUTTI_PENDING)
		note_failure(future, status);
	return status;
}

void tutti_abort(tutti_future *future)
{
	if (!future || future_status(future) != TUTTI_PENDING)
		return;

	tutti_runtime *runtime = future->runtime;
	runtime_lock(runtime);
	future_abort(future);
	if (runtime->phase != RUNTIME_CLOSED)
		loop_run_tasks(&runtime->loop);
	runtime_leave(runtime);
}

void tutti_release(tutti_future *future)
{
	if (!future || !future->runtime)
		return;

	tutti_runtime *runtime = future->runtime;
	future_observe(future);
	runtime_lock(runtime);
	future_drop(future);
	if (runtime->phase == RUNTIME_CLOSED)
		runtime_abandon(runtime);
	else
		runtime_unlock(runtime);
}

tutti_future *tutti_retain(tutti_future *future)
{
	if (future && future->runtime) {
		runtime_lock(future->runtime);
		future_hold(future);
		runtime_unlock(future->runtime);
	}
	return future;
}

const char *tutti_future_error(const tutti_future *future)
{
	tutti_status status = future_status(future = or_failure(future));

	if (status == TUTTI_OK || status == TUTTI_PENDING)
		return "";
	return future->error && future->error[0] ? future->error : tutti_status_name(status);
}

/* Guards the fields that are written as a future finishes. A pending one reads as the defaults. */
static const tutti_future *if_done(const tutti_future *future)
{
	return or_failure(future && future_status(future) != TUTTI_PENDING ? future : NULL);
}

int tutti_future_source(const tutti_future *future)
{
	return if_done(future)->source;
}

size_t tutti_future_count(const tutti_future *future)
{
	return if_done(future)->count;
}

int64_t tutti_future_started_ns(const tutti_future *future)
{
	return if_done(future)->started_ns;
}

int64_t tutti_future_elapsed_ns(const tutti_future *future)
{
	return if_done(future)->elapsed_ns;
}

tutti_kind tutti_future_kind(const tutti_future *future)
{
	return or_failure(future)->kind;
}

const char *tutti_future_name(const tutti_future *future)
{
	return or_failure(future)->name;
}

uint64_t tutti_future_sequence(const tutti_future *future)
{
	return or_failure(future)->sequence;
}

size_t tutti_future_culprits(const tutti_future *future, int *ranks, size_t capacity)
{
	const struct culprits *culprits = future_culprits(if_done(future));

	for (size_t i = 0; culprits && ranks && i < culprits->count && i < capacity; i++)
		ranks[i] = culprits->ranks[i];
	return culprits ? culprits->count : 0;
}
