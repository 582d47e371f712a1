/* The future of a command. The user gets tutti_all of two futures: a promise that carries the
 * workers' status, and a receive from this same rank that fills the outputs. A receive is used
 * because an abort can stop it. A plain memcpy could write to the outputs after the future was
 * done. */
#include "workers/command.h"

#include "runtime/base/memory.h"
#include "runtime/future/future.h"

#include <inttypes.h>

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "out_bytes is filled from a reply");

tutti_future *command_refuse(tutti_master *master, tutti_status status, const char *format, ...)
{
	struct error error;
	va_list args;

	va_start(args, format);
	error_vset(&error, status, format, args);
	va_end(args);
	if (!master)
		return future_orphan("command", &error);

	tutti_future *future = tutti_promise(master->control);
	tutti_complete(future, status, error.text);
	return future;
}

/* Posts the send or the receive that delivers a result, and its size if the user asked for that. */
static tutti_future *post_delivery(struct command *command, tutti_kind kind, const void *result,
				   size_t bytes, const void *size)
{
	tutti_group *control = command->master->control;
	const tutti_message both[] = {
		{kind, (void *)result, bytes, TUTTI_U8, tutti_rank(control), command->tag},
		{kind, (void *)size, sizeof(size_t), TUTTI_U8, tutti_rank(control), command->tag},
	};

	return tutti_batch(control, both, command->spec.out_bytes ? 2 : 1, NO_TIMEOUT);
}

tutti_future *command_deliver(struct command *command, const void *result, const uint64_t *bytes)
{
	if (!command->delivery || has_failed(command->delivery))
		return NULL;

	tutti_future *copy = post_delivery(command, TUTTI_KIND_SEND, result, *bytes, bytes);
	if (has_failed(command->delivery)) /* aborted just now: nothing will match the send */
		tutti_abort(copy);
	return copy;
}

static void complete(struct command *command, tutti_status status, const char *text)
{
	if (has_failed(command->outcome))
		return;
	if (tutti_complete(command->outcome, status, text) == TUTTI_OK && status != TUTTI_OK)
		tutti_abort(command->delivery);
}

void command_free_if_unused(struct command *command)
{
	if (command->watched || command->unanswered > 0)
		return;
	tutti_release(command->outcome);
	tutti_release(command->delivery);
	tutti_release(command->timer);
	memory_free(command);
}

void command_answer(struct command *command, int worker, tutti_status status, const char *text)
{
	tutti_status known = command->error.status;

	/* If one member fails a collective, the others report TUTTI_ABORTED. Prefer the original
	 * error. */
	if (status != TUTTI_OK &&
	    (known == TUTTI_OK || (known == TUTTI_ABORTED && status != TUTTI_ABORTED)))
		error_set(&command->error, status, "%s on worker %d: %s", command->label, worker,
			  text);
	if (--command->unanswered == 0)
		complete(command, command->error.status, command->error.text);
	command_free_if_unused(command);
}

static void time_out(struct command *command)
{
	struct error error;
	const char *separator = ": no answer from worker";

	error_set(&error, TUTTI_TIMEOUT, "%s timed out after %" PRId64 " ms", command->label,
		  command->timeout_ms);
	for (size_t i = 0; i < command->reply_count; i++) {
		if (list_empty(&command->replies[i].link))
			continue;
		error_append(&error, "%s %d", separator, command->replies[i].worker);
		separator = ",";
	}
	complete(command, error.status, error.text);
}

/* Runs when the `outcome` promise is done or the timeout has passed. */
static void on_ended(tutti_future *ended, void *arg)
{
	struct command *command = arg;
	tutti_master *master = command->master;

	pthread_mutex_lock(&master->lock);
	if (tutti_test(command->outcome) == TUTTI_PENDING) {
		if (has_failed(ended))
			complete(command, tutti_test(ended), tutti_future_error(ended));
		else
			time_out(command);
	}
	tutti_abort(command->timer);
	if (command->spec.verb == VERB_SHUTDOWN)
		tutti_abort(master->lifetime);
	command->watched = false;
	command_free_if_unused(command);
	master_unlock(master);
}

static bool watch(struct command *command)
{
	tutti_master *master = command->master;
	tutti_future *ended;

	if (command->timeout_ms > 0) {
		command->timer = tutti_timer(master->control, command->timeout_ms);
		ended = tutti_any(master->control,
				  (tutti_future *[]){command->outcome, command->timer}, 2);
	} else {
		ended = tutti_retain(command->outcome);
	}
	command->watched = !has_failed(ended) && master_watch(master, ended, on_ended, command);
	if (!command->watched)
		tutti_abort(command->timer);
	tutti_release(ended);
	return command->watched;
}

tutti_future *command_prepare(struct command *command)
{
	tutti_master *master = command->master;
	const struct command_spec *spec = &command->spec;

	command->outcome = tutti_promise(master->control);
	if (has_failed(command->outcome))
		return tutti_retain(command->outcome);
	if (spec->capacity > 0 || spec->out_bytes) {
		command->tag = TAG_DELIVERY + master->deliveries++;
		command->delivery = post_delivery(command, TUTTI_KIND_RECV, spec->out,
						  spec->capacity, spec->out_bytes);
		if (has_failed(command->delivery))
			return tutti_retain(command->delivery);
	}
	if (!watch(command))
		return command_refuse(master, TUTTI_NO_MEMORY, "no memory for %s", command->label);
	if (!command->delivery)
		return tutti_retain(command->outcome);
	return tutti_all(master->control, (tutti_future *[]){command->outcome, command->delivery},
			 2);
}
