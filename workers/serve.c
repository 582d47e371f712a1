/* A worker's loop: take a request, run it and reply, until the master says stop or is gone. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <string.h>

/* Waits until `work` is done, and ends it early if the master goes. The watch on the master is
 * pending only in here, so that a function finds no work but its own. */
static void wait_watching_master(struct worker *worker, tutti_future *work)
{
	tutti_future *watch =
		tutti_recv(worker->line, NULL, 0, TUTTI_U8, worker->master, TAG_HANG_UP, NULL);
	tutti_future *either = tutti_any(worker->line, (tutti_future *[]){work, watch}, 2);
	tutti_status status = tutti_wait(either, TUTTI_FOREVER);

	if (status != TUTTI_OK && tutti_test(work) == TUTTI_PENDING)
		error_set(&worker->fatal, status, "%s", tutti_last_error());
	tutti_abort(work);
	tutti_abort(watch);
	tutti_release(either);
	tutti_wait(work, TUTTI_FOREVER);
	if (tutti_await(watch) == TUTTI_OK) {
		worker->hung_up = true;
		error_set(&worker->fatal, TUTTI_ABORTED, "the master gave up on this worker");
	}
}

static bool is_serving(const struct worker *worker)
{
	return worker->fatal.status == TUTTI_OK;
}

bool worker_await(struct worker *worker, tutti_future *work, struct error *error)
{
	wait_watching_master(worker, work);

	tutti_status status = tutti_await(work);
	if (status != TUTTI_OK && is_serving(worker))
		error_set(error, status, "%s", tutti_last_error());
	return status == TUTTI_OK && is_serving(worker);
}

static bool refuse_request(struct worker *worker)
{
	error_set(&worker->fatal, TUTTI_MISMATCH, "a request is malformed");
	return false;
}

static bool receive(struct worker *worker, uint64_t tag, void *memory, size_t bytes)
{
	tutti_future *recv =
		tutti_recv(worker->line, memory, bytes, TUTTI_U8, worker->master, tag, NULL);
	bool arrived = worker_await(worker, tutti_retain(recv), &worker->fatal);
	bool whole = tutti_future_count(recv) == bytes;

	tutti_release(recv);
	return arrived && (whole || refuse_request(worker));
}

static bool request_is_sound(const struct request *request, int ranks)
{
	if (request->verb >= VERBS || request->payload > TUTTI_COMMAND_MAX ||
	    request->name[TUTTI_NAME_MAX] != '\0')
		return false;
	if (request->verb == VERB_COLLECTIVE)
		return wire_shape(request->kind) && request->size <= BUFFER_MAX &&
		       request->payload % sizeof(int) == 0 &&
		       request->payload < ranks * sizeof(int);
	return request->verb == VERB_CREATE || request->size <= TUTTI_COMMAND_MAX;
}

/* A write lands in its buffer. Any other payload, a bad write's too, needs memory of its own. */
static bool receive_payload(struct worker *worker)
{
	const struct request *request = &worker->request;
	void *memory = NULL;

	if (request->verb == VERB_WRITE)
		memory = store_range(&worker->store, request->buffer, "buffer", request->offset,
				     request->payload, &worker->error);
	if (!memory)
		memory = worker->payload = memory_alloc(request->payload);
	if (!memory) {
		error_set(&worker->fatal, TUTTI_NO_MEMORY, "no memory for a request of %zu bytes",
			  (size_t)request->payload);
		return false;
	}
	return request->payload == 0 || receive(worker, TAG_PAYLOAD, memory, request->payload);
}

static bool receive_request(struct worker *worker)
{
	if (!receive(worker, TAG_HEADER, &worker->request, sizeof(worker->request)))
		return false;
	if (!request_is_sound(&worker->request, tutti_size(worker->line)))
		return refuse_request(worker);
	return receive_payload(worker);
}

static void run(struct worker *worker)
{
	const struct request *request = &worker->request;

	switch (request->verb) {
	case VERB_CREATE:
		store_create(&worker->store, request->buffer, request->size, &worker->error);
		break;
	case VERB_FREE:
		store_free(&worker->store, request->buffer, &worker->error);
		break;
	case VERB_READ:
		worker->result = store_range(&worker->store, request->buffer, "buffer",
					     request->offset, request->size, &worker->error);
		worker->result_bytes = request->size;
		break;
	case VERB_CALL:
		call_run(worker);
		break;
	case VERB_COLLECTIVE:
		team_run(worker);
		break;
	default: /* a write has landed already, and a shutdown has nothing to do */
		break;
	}
}

/* Fills in a reply's status and text, and returns the bytes to send. */
static size_t describe(struct reply *reply, const struct error *error)
{
	size_t length = error->status == TUTTI_OK ? 0 : strlen(error->text);

	reply->status = error->status;
	memcpy(reply->text, error->text, length);
	return offsetof(struct reply, text) + length;
}

static void send_reply(struct worker *worker)
{
	struct reply reply = {.payload = worker->error.status ? 0 : worker->result_bytes};
	size_t bytes = describe(&reply, &worker->error);

	worker_await(worker,
		     wire_send(worker->line, worker->master, &reply, bytes, worker->result,
			       reply.payload),
		     &worker->fatal);
}

/* Tells a master that is still there why no more replies will come. */
static void take_leave(struct worker *worker)
{
	struct reply reply = {.leaving = 1};
	size_t bytes = describe(&reply, &worker->fatal);

	if (!worker->hung_up)
		tutti_await(tutti_send(worker->line, &reply, bytes, TUTTI_U8, worker->master,
				       TAG_HEADER, NULL));
}

static void serve_one(struct worker *worker)
{
	if (receive_request(worker))
		run(worker);
	if (is_serving(worker))
		send_reply(worker);
	memory_free(worker->payload);
	memory_free(worker->returned);
	worker->result = worker->payload = worker->returned = NULL;
	worker->result_bytes = 0;
	worker->error.status = TUTTI_OK;
}

static void serve(struct worker *worker)
{
	list_init(&worker->teams);
	do
		serve_one(worker);
	while (is_serving(worker) && worker->request.verb != VERB_SHUTDOWN);
	if (!is_serving(worker))
		take_leave(worker);
	teams_release(worker);
	store_empty(&worker->store);
	tutti_group_release(worker->line);
}

tutti_status tutti_serve(tutti_group *group, int master, const tutti_function *functions, size_t n)
{
	struct worker worker = {.master = master, .functions = functions, .function_count = n};
	struct error *fatal = &worker.fatal;

	if (!group)
		error_set(fatal, TUTTI_INVALID, "group is NULL");
	else if (master < 0 || master >= tutti_size(group) || master == tutti_rank(group))
		error_set(fatal, TUTTI_INVALID, "master must be another of the group's %d ranks",
			  tutti_size(group));
	else if (functions_check(functions, n, fatal) == TUTTI_OK &&
		 wire_join(group, &worker.line, fatal) == TUTTI_OK)
		serve(&worker);

	if (is_serving(&worker))
		return TUTTI_OK;
	return error_set(error_last(), fatal->status, "tutti_serve for rank %d: %s", master,
			 fatal->text);
}
