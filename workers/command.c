/* The future of a command. The user holds tutti_all of a promise, which carries the workers'
 * verdict, and of a receive from this rank itself, which fills the outputs. A memcpy in its place
 * could not be stopped by an abort, and would write after the future was done. */
#include "workers/master.h"

#include "runtime/base/memory.h"
#include "runtime/future/future.h"

#include <inttypes.h>
#include <stdio.h>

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

	tutti_future *future = tutti_promise(master->line);
	tutti_complete(future, status, error.text);
	return future;
}

void parcels_free(struct list *parcels)
{
	while (!list_empty(parcels))
		memory_free(OWNER(list_pop(parcels), struct parcel, link));
}

static bool has_failed(const tutti_future *future)
{
	return *tutti_future_error(future) != '\0';
}

/* One half of the delivery: the result, and its size if the user asked for that. */
static tutti_future *post_delivery(struct command *command, tutti_kind kind, const void *result,
				   size_t bytes, const void *size)
{
	tutti_group *line = command->master->line;
	const tutti_message both[] = {
		{kind, (void *)result, bytes, TUTTI_U8, tutti_rank(line), command->tag},
		{kind, (void *)size, sizeof(size_t), TUTTI_U8, tutti_rank(line), command->tag},
	};

	return tutti_batch(line, both, command->order.out_bytes ? 2 : 1, PATIENT);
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

static void conclude(struct command *command, tutti_status status, const char *text)
{
	if (has_failed(command->outcome))
		return;
	if (tutti_complete(command->outcome, status, text) == TUTTI_OK && status != TUTTI_OK &&
	    command->delivery)
		tutti_abort(command->delivery);
}

static void free_if_unused(struct command *command)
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

	/* When one member spoils a collective the others see an abort, which is not the cause. */
	if (status != TUTTI_OK &&
	    (known == TUTTI_OK || (known == TUTTI_ABORTED && status != TUTTI_ABORTED)))
		error_set(&command->error, status, "%s on worker %d: %s", command->label, worker,
			  text);
	if (--command->unanswered == 0)
		conclude(command, command->error.status, command->error.text);
	free_if_unused(command);
}

static void time_out(struct command *command)
{
	struct error error;
	const char *separator = ": no answer from worker";

	error_set(&error, TUTTI_TIMEOUT, "%s timed out after %" PRId64 " ms", command->label,
		  command->timeout_ms);
	for (size_t i = 0; i < command->ticket_count; i++) {
		if (list_empty(&command->tickets[i].link))
			continue;
		error_append(&error, "%s %d", separator, command->tickets[i].worker);
		separator = ",";
	}
	conclude(command, error.status, error.text);
}

/* The promise is done, or the timer is. */
static void on_ended(tutti_future *ended, void *arg)
{
	struct command *command = arg;
	tutti_master *master = command->master;

	master_resume(master);
	if (tutti_test(command->outcome) == TUTTI_PENDING) {
		if (has_failed(ended))
			conclude(command, tutti_test(ended), tutti_future_error(ended));
		else
			time_out(command);
	}
	if (command->timer)
		tutti_abort(command->timer);
	if (command->order.verb == VERB_SHUTDOWN)
		tutti_abort(master->life);
	command->watched = false;
	free_if_unused(command);
	master_unlock(master);
}

static bool watch(struct command *command)
{
	tutti_master *master = command->master;
	tutti_future *ended;

	if (command->timeout_ms > 0) {
		command->timer = tutti_timer(master->line, command->timeout_ms);
		ended = tutti_any(master->line,
				  (tutti_future *[]){command->outcome, command->timer}, 2);
	} else {
		ended = tutti_retain(command->outcome);
	}
	command->watched = !has_failed(ended) && master_watch(master, ended, on_ended, command);
	if (!command->watched && command->timer)
		tutti_abort(command->timer);
	tutti_release(ended);
	return command->watched;
}

/* Returns the user's future. If that has failed, nothing is sent. */
static tutti_future *prepare(struct command *command)
{
	tutti_master *master = command->master;
	const struct order *order = &command->order;

	command->outcome = tutti_promise(master->line);
	if (has_failed(command->outcome))
		return tutti_retain(command->outcome);
	if (order->capacity > 0 || order->out_bytes) {
		command->tag = TAG_DELIVERY + master->deliveries++;
		command->delivery = post_delivery(command, TUTTI_KIND_RECV, order->out,
						  order->capacity, order->out_bytes);
		if (has_failed(command->delivery))
			return tutti_retain(command->delivery);
	}
	if (!watch(command))
		return command_refuse(master, TUTTI_NO_MEMORY, "no memory for %s", command->label);
	if (!command->delivery)
		return tutti_retain(command->outcome);
	return tutti_all(master->line, (tutti_future *[]){command->outcome, command->delivery}, 2);
}

/* A collective must reach all of its members or none. */
static const struct channel *closed_member(const struct order *order, struct list *parcels)
{
	if (order->verb == VERB_COLLECTIVE)
		LIST_EACH(at, parcels) {
			const struct channel *channel = OWNER(at, struct parcel, link)->channel;

			if (channel->failure.status != TUTTI_OK)
				return channel;
		}
	return NULL;
}

static void post(struct command *command, struct list *parcels)
{
	bool collective = command->order.verb == VERB_COLLECTIVE;
	uint64_t epoch = collective ? command->master->collectives++ / EPOCH_COLLECTIVES : 0;

	command->unanswered = 1; /* this function's own, so that no early answer is the last */
	for (struct ticket *ticket = command->tickets; !list_empty(parcels); ticket++) {
		struct parcel *parcel = OWNER(list_pop(parcels), struct parcel, link);

		command->unanswered++;
		command->ticket_count++;
		ticket->command = command;
		ticket->worker = parcel->channel->worker;
		if (collective)
			parcel->request.offset = epoch;
		channel_post(parcel->channel, parcel, ticket);
	}
	command_answer(command, TUTTI_NO_RANK, TUTTI_OK, "");
}

static tutti_future *start(struct command *command, struct list *parcels)
{
	const struct channel *closed = closed_member(&command->order, parcels);
	tutti_future *future = closed ? command_refuse(command->master, closed->failure.status,
						       "%s on worker %d: %s", command->label,
						       closed->worker, closed->failure.text)
				      : prepare(command);

	if (!has_failed(future)) {
		post(command, parcels);
		return future;
	}
	if (command->outcome)
		tutti_abort(command->outcome);
	if (command->delivery)
		tutti_abort(command->delivery);
	free_if_unused(command);
	return future;
}

tutti_future *command_submit(tutti_master *master, const struct order *order, struct list *parcels,
			     const tutti_options *options)
{
	size_t bytes = sizeof(struct command);

	LIST_EACH(at, parcels)
		bytes += sizeof(struct ticket);

	struct command *command = memory_zalloc(1, bytes);
	if (!command) {
		parcels_free(parcels);
		return command_refuse(master, TUTTI_NO_MEMORY, "no memory for %s", order->what);
	}
	command->master = master;
	command->order = *order;
	command->timeout_ms = options->timeout_ms;
	(void)snprintf(command->label, sizeof(command->label), options->name ? "%s '%s'" : "%s",
		       order->what, options->name);

	master_lock(master);
	tutti_future *future = start(command, parcels);
	master_unlock(master);
	parcels_free(parcels);
	return future;
}
