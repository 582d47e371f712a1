/* The master's end of its conversation with one worker. Requests leave as soon as they are made.
 * Replies are taken one at a time, in three steps: header, payload and delivery to the user. */
#include "workers/master.h"

#include "runtime/base/memory.h"

static const char no_memory[] = "the master has no memory left to talk to it";

void channel_init(struct channel *channel, tutti_master *master, int worker)
{
	channel->master = master;
	channel->worker = worker;
	list_init(&channel->parcels);
	list_init(&channel->tickets);
}

static bool is_open(const struct channel *channel)
{
	return channel->failure.status == TUTTI_OK;
}

static struct command *oldest(const struct channel *channel)
{
	return OWNER(channel->tickets.next, struct ticket, link)->command;
}

static void answer_oldest(struct channel *channel, tutti_status status, const char *text)
{
	struct ticket *ticket = OWNER(list_pop(&channel->tickets), struct ticket, link);

	command_answer(ticket->command, channel->worker, status, text);
}

static void drop_payload(struct channel *channel)
{
	memory_free(channel->payload);
	channel->payload = NULL;
}

static void channel_close(struct channel *channel, tutti_status status, const char *why)
{
	error_set(&channel->failure, status, "%s", why);
	LIST_EACH(at, &channel->parcels)
		tutti_abort(OWNER(at, struct parcel, link)->send);
	if (channel->step)
		tutti_abort(channel->step);
	else
		drop_payload(channel);
	while (!list_empty(&channel->tickets))
		answer_oldest(channel, status, channel->failure.text);
}

void channel_hang_up(struct channel *channel, tutti_status status, const char *why)
{
	if (!is_open(channel))
		return;
	channel_close(channel, status, why);
	tutti_release(tutti_send(channel->master->line, NULL, 0, TUTTI_U8, channel->worker,
				 TAG_HANG_UP, NULL));
}

static void hang_up_if_failed(struct channel *channel, tutti_future *future)
{
	tutti_status status = tutti_test(future);

	if (status != TUTTI_OK)
		channel_hang_up(channel, status, tutti_future_error(future));
}

/* Replies. */

static void on_step(tutti_future *step, void *arg)
{
	struct channel *channel = arg;
	tutti_master *master = channel->master;

	master_resume(master);
	if (is_open(channel))
		channel->after_step(channel);
	if (channel->step == step)
		channel->step = NULL;
	if (!is_open(channel) && !channel->step)
		drop_payload(channel);
	tutti_release(step);
	master_unlock(master);
}

static void take_step(struct channel *channel, tutti_future *step,
		      void (*after_step)(struct channel *channel))
{
	if (master_watch(channel->master, step, on_step, channel)) {
		channel->step = step;
		channel->after_step = after_step;
		return;
	}
	tutti_release(step);
	channel_hang_up(channel, TUTTI_NO_MEMORY, no_memory);
}

static void after_header(struct channel *channel);

/* Only while a reply is due, so that an idle master has no pending work. */
static void await_header(struct channel *channel)
{
	take_step(channel,
		  tutti_recv(channel->master->line, &channel->reply, sizeof(channel->reply) - 1,
			     TUTTI_U8, channel->worker, TAG_HEADER, NULL),
		  after_header);
}

static void finish(struct channel *channel, tutti_status status, const char *text)
{
	bool last = oldest(channel)->order.verb == VERB_SHUTDOWN;

	drop_payload(channel);
	answer_oldest(channel, status, text);
	if (last)
		channel_close(channel, TUTTI_ABORTED, "it was shut down");
	else if (!list_empty(&channel->tickets))
		await_header(channel);
}

static void after_delivery(struct channel *channel)
{
	finish(channel, tutti_test(channel->step), tutti_future_error(channel->step));
}

static void deliver(struct channel *channel)
{
	tutti_future *copy =
		command_deliver(oldest(channel), channel->payload, &channel->reply.payload);

	if (copy)
		take_step(channel, copy, after_delivery);
	else
		finish(channel, TUTTI_OK, "");
}

static void after_payload(struct channel *channel)
{
	hang_up_if_failed(channel, channel->step);
	if (!is_open(channel))
		return;
	if (tutti_future_count(channel->step) == channel->reply.payload)
		deliver(channel);
	else
		channel_hang_up(channel, TUTTI_MISMATCH, "its result is shorter than it said");
}

static void await_payload(struct channel *channel)
{
	channel->payload = memory_alloc(channel->reply.payload);
	if (!channel->payload) {
		channel_hang_up(channel, TUTTI_NO_MEMORY, no_memory);
		return;
	}
	take_step(channel,
		  tutti_recv(channel->master->line, channel->payload, channel->reply.payload,
			     TUTTI_U8, channel->worker, TAG_PAYLOAD, NULL),
		  after_payload);
}

static bool reply_fits(const struct reply *reply, size_t bytes, const struct order *order)
{
	if (bytes < offsetof(struct reply, text) || !status_is_final(reply->status))
		return false;
	if (reply->status != TUTTI_OK)
		return reply->payload == 0;
	if (reply->leaving)
		return false;
	return order->verb == VERB_READ ? reply->payload == order->capacity
					: reply->payload <= order->capacity;
}

static void after_header(struct channel *channel)
{
	struct reply *reply = &channel->reply;
	size_t bytes = tutti_future_count(channel->step);

	hang_up_if_failed(channel, channel->step);
	if (!is_open(channel))
		return;
	((char *)reply)[bytes] = '\0';
	if (!reply_fits(reply, bytes, &oldest(channel)->order))
		channel_hang_up(channel, TUTTI_MISMATCH, "its reply does not fit the command");
	else if (reply->leaving)
		channel_close(channel, reply->status, reply->text);
	else if (reply->status != TUTTI_OK)
		finish(channel, reply->status, reply->text);
	else if (reply->payload > 0)
		await_payload(channel);
	else
		deliver(channel);
}

/* Requests. */

static void parcel_free(struct parcel *parcel)
{
	list_remove(&parcel->link);
	tutti_release(parcel->send);
	memory_free(parcel);
}

/* A loss is left to the replies: those that the worker sent before it went still count. */
static void on_sent(tutti_future *send, void *arg)
{
	struct parcel *parcel = arg;
	tutti_master *master = parcel->channel->master;

	master_resume(master);
	if (tutti_test(send) != TUTTI_PEER_LOST)
		hang_up_if_failed(parcel->channel, send);
	parcel_free(parcel);
	master_unlock(master);
}

void channel_post(struct channel *channel, struct parcel *parcel, struct ticket *ticket)
{
	bool idle = list_empty(&channel->tickets);

	list_append(&channel->tickets, &ticket->link);
	if (!is_open(channel)) {
		parcel_free(parcel);
		answer_oldest(channel, channel->failure.status, channel->failure.text);
		return;
	}
	list_append(&channel->parcels, &parcel->link);
	parcel->send = wire_send(channel->master->line, channel->worker, &parcel->request,
				 sizeof(parcel->request), parcel->payload, parcel->request.payload);
	if (!master_watch(channel->master, parcel->send, on_sent, parcel)) {
		parcel_free(parcel);
		channel_hang_up(channel, TUTTI_NO_MEMORY, no_memory);
		return;
	}
	/* At once, or the next request would be taken for this one. */
	if (*tutti_future_error(parcel->send) && tutti_test(parcel->send) != TUTTI_PEER_LOST)
		hang_up_if_failed(channel, parcel->send);
	else if (idle)
		await_header(channel);
}
