/* Sends requests to one worker as soon as they are made, and takes its replies one at a time. Each
 * reply has three steps: receive the header, receive the payload, and deliver it to the user. */
#include "workers/proxy.h"

#include "runtime/base/coroutine.h"
#include "runtime/base/memory.h"

static const char no_memory[] = "the master has no memory left to talk to it";

static bool is_open(const struct worker_proxy *proxy)
{
	return proxy->failure.status == TUTTI_OK;
}

static struct command *oldest(const struct worker_proxy *proxy)
{
	return OWNER(proxy->replies.next, struct expected_reply, link)->command;
}

static void answer_oldest(struct worker_proxy *proxy, tutti_status status, const char *text)
{
	struct expected_reply *expected =
		OWNER(list_pop(&proxy->replies), struct expected_reply, link);

	command_answer(expected->command, proxy->worker, status, text);
}

static void drop_payload(struct worker_proxy *proxy)
{
	memory_free(proxy->payload);
	proxy->payload = NULL;
}

static void proxy_close(struct worker_proxy *proxy, tutti_status status, const char *why)
{
	error_set(&proxy->failure, status, "%s", why);
	LIST_EACH(at, &proxy->requests)
		tutti_abort(OWNER(at, struct outgoing_request, link)->send);
	if (proxy->step)
		tutti_abort(proxy->step);
	else
		drop_payload(proxy);
	while (!list_empty(&proxy->replies))
		answer_oldest(proxy, status, proxy->failure.text);
}

void proxy_hang_up(struct worker_proxy *proxy, tutti_status status, const char *why)
{
	if (!is_open(proxy))
		return;
	proxy_close(proxy, status, why);
	tutti_release(tutti_send(proxy->master->control, NULL, 0, TUTTI_U8, proxy->worker,
				 TAG_HANG_UP, NULL));
}

/* Returns whether the proxy is still open. */
static bool hang_up_if_failed(struct worker_proxy *proxy, tutti_future *future)
{
	tutti_status status = tutti_test(future);

	if (status != TUTTI_OK)
		proxy_hang_up(proxy, status, tutti_future_error(future));
	return is_open(proxy);
}

/* Replies. */

static co_result take_replies(struct worker_proxy *proxy, tutti_future *done);

static void on_step(tutti_future *step, void *arg)
{
	struct worker_proxy *proxy = arg;
	tutti_master *master = proxy->master;

	pthread_mutex_lock(&master->lock);
	proxy->step = NULL;
	if (is_open(proxy))
		take_replies(proxy, step);
	else
		drop_payload(proxy);
	tutti_release(step);
	master_unlock(master);
}

/* Resumes take_replies when `step` is done, unless the proxy has been closed by then. */
static void await_step(struct worker_proxy *proxy, tutti_future *step)
{
	if (master_watch(proxy->master, step, on_step, proxy)) {
		proxy->step = step;
		return;
	}
	tutti_release(step);
	proxy_hang_up(proxy, TUTTI_NO_MEMORY, no_memory);
}

static void receive(struct worker_proxy *proxy, uint64_t tag, void *memory, size_t bytes)
{
	if (memory)
		await_step(proxy, tutti_recv(proxy->master->control, memory, bytes, TUTTI_U8,
					     proxy->worker, tag, NULL));
	else
		proxy_hang_up(proxy, TUTTI_NO_MEMORY, no_memory);
}

static bool reply_fits(const struct worker_reply *reply, size_t bytes,
		       const struct command_spec *spec)
{
	if (bytes < offsetof(struct worker_reply, text) || !status_is_final(reply->status))
		return false;
	if (reply->status != TUTTI_OK)
		return reply->payload == 0;
	if (reply->leaving)
		return false;
	return spec->verb == VERB_READ ? reply->payload == spec->capacity
				       : reply->payload <= spec->capacity;
}

/* Returns whether the proxy is still open. */
static bool check_header(struct worker_proxy *proxy, size_t bytes)
{
	struct worker_reply *reply = &proxy->reply;

	((char *)reply)[bytes] = '\0';
	if (!reply_fits(reply, bytes, &oldest(proxy)->spec))
		proxy_hang_up(proxy, TUTTI_MISMATCH, "its reply does not fit the command");
	else if (reply->leaving)
		proxy_close(proxy, reply->status, reply->text);
	return is_open(proxy);
}

static void finish(struct worker_proxy *proxy, tutti_status status, const char *text)
{
	bool last = oldest(proxy)->spec.verb == VERB_SHUTDOWN;

	drop_payload(proxy);
	answer_oldest(proxy, status, text);
	if (last)
		proxy_close(proxy, TUTTI_ABORTED, "it was shut down");
}

/* A coroutine, which runs only while a reply is due, so an idle master has no pending operation.
 * `done` is the step that has resumed it. */
static co_result take_replies(struct worker_proxy *proxy, tutti_future *done)
{
	struct worker_reply *reply = &proxy->reply;
	tutti_future *copy;

	CO_BEGIN(proxy);
	while (!list_empty(&proxy->replies)) {
		receive(proxy, TAG_HEADER, reply, sizeof(*reply) - 1);
		CO_PAUSE(proxy);
		if (!hang_up_if_failed(proxy, done) ||
		    !check_header(proxy, tutti_future_count(done)))
			break;
		if (reply->payload > 0) {
			proxy->payload = memory_alloc(reply->payload);
			receive(proxy, TAG_PAYLOAD, proxy->payload, reply->payload);
			CO_PAUSE(proxy);
			if (hang_up_if_failed(proxy, done) &&
			    tutti_future_count(done) != reply->payload)
				proxy_hang_up(proxy, TUTTI_MISMATCH,
					      "its result is shorter than it said");
			if (!is_open(proxy))
				break;
		}
		if (reply->status != TUTTI_OK ||
		    !(copy = command_deliver(oldest(proxy), proxy->payload, &reply->payload))) {
			finish(proxy, reply->status, reply->text);
			continue;
		}
		await_step(proxy, copy);
		CO_PAUSE(proxy);
		finish(proxy, tutti_test(done), tutti_future_error(done));
	}
	CO_END(proxy);
}

/* Requests. */

static void request_free(struct outgoing_request *outgoing)
{
	list_remove(&outgoing->link);
	tutti_release(outgoing->send);
	memory_free(outgoing);
}

/* If the worker is lost, the receive of a reply reports that. Replies that it sent before it died
 * are still delivered. */
static void on_sent(tutti_future *send, void *arg)
{
	struct outgoing_request *outgoing = arg;
	tutti_master *master = outgoing->proxy->master;

	pthread_mutex_lock(&master->lock);
	if (tutti_test(send) != TUTTI_PEER_LOST)
		hang_up_if_failed(outgoing->proxy, send);
	request_free(outgoing);
	master_unlock(master);
}

void proxy_post(struct worker_proxy *proxy, struct outgoing_request *outgoing,
		struct expected_reply *expected)
{
	bool idle = list_empty(&proxy->replies);

	list_append(&proxy->replies, &expected->link);
	if (!is_open(proxy)) {
		request_free(outgoing);
		answer_oldest(proxy, proxy->failure.status, proxy->failure.text);
		return;
	}
	list_append(&proxy->requests, &outgoing->link);
	outgoing->send = protocol_send(proxy->master->control, proxy->worker, &outgoing->request,
				       sizeof(outgoing->request), outgoing->payload,
				       outgoing->request.payload);
	if (!master_watch(proxy->master, outgoing->send, on_sent, outgoing)) {
		request_free(outgoing);
		proxy_hang_up(proxy, TUTTI_NO_MEMORY, no_memory);
		return;
	}
	/* If the send has failed already, hang up now. Otherwise the reply to the next request
	 * would be matched with this one. */
	if (has_failed(outgoing->send) && tutti_test(outgoing->send) != TUTTI_PEER_LOST)
		hang_up_if_failed(proxy, outgoing->send);
	else if (idle)
		take_replies(proxy, NULL);
}
