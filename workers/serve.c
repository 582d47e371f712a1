/* A worker's loop. It receives a request, runs it and replies, until the master shuts it down or is
 * lost. */
#include "workers/worker.h"

#include "runtime/base/memory.h"

#include <string.h>

static bool refuse_request(struct worker *worker)
{
	error_set(&worker->fatal, TUTTI_MISMATCH, "a request is malformed");
	return false;
}

static bool receive(struct worker *worker, uint64_t tag, void *memory, size_t bytes)
{
	tutti_future *recv =
		tutti_recv(worker->control, memory, bytes, TUTTI_U8, worker->master, tag, NULL);
	bool arrived = worker_await(worker, tutti_retain(recv), &worker->fatal);
	bool whole = tutti_future_count(recv) == bytes;

	tutti_release(recv);
	return arrived && (whole || refuse_request(worker));
}

static bool request_is_valid(const struct worker_request *request, int ranks)
{
	if (request->verb >= VERBS || request->payload > TUTTI_COMMAND_MAX ||
	    request->name[TUTTI_NAME_MAX] != '\0')
		return false;
	if (request->verb == VERB_COLLECTIVE)
		return collective_shape(request->kind) && request->size <= BUFFER_MAX &&
		       request->payload % sizeof(int) == 0 &&
		       request->payload < ranks * sizeof(int);
	return request->verb == VERB_CREATE || request->size <= TUTTI_COMMAND_MAX;
}

/* A valid write is received straight into its buffer. Any other payload gets temporary memory. */
static bool receive_payload(struct worker *worker)
{
	const struct worker_request *request = &worker->request;
	void *memory = NULL;

	if (request->verb == VERB_WRITE)
		memory = buffer_range(worker, request->buffer, "buffer", request->offset,
				      request->payload);
	if (!memory)
		memory = worker->payload = memory_alloc(request->payload);
	if (!memory) {
		error_set(&worker->fatal, TUTTI_NO_MEMORY, "no memory for a request of %zu bytes",
			  (size_t)request->payload);
		return false;
	}
	return request->payload == 0 || receive(worker, TAG_PAYLOAD, memory, request->payload);
}

static void take_request(struct worker *worker)
{
	if (!receive(worker, TAG_HEADER, &worker->request, sizeof(worker->request)))
		return;
	if (!request_is_valid(&worker->request, tutti_size(worker->control)))
		refuse_request(worker);
	else if (receive_payload(worker))
		(worker->request.verb == VERB_COLLECTIVE ? team_run : worker_run)(worker);
}

/* Sends the reply to the current request or, after a fatal error, the reason why none will come. */
static void send_reply(struct worker *worker)
{
	const struct error *error = is_serving(worker) ? &worker->error : &worker->fatal;
	struct worker_reply reply = {.payload = error->status ? 0 : worker->result_bytes,
				     .status = error->status,
				     .leaving = !is_serving(worker)};
	size_t length = error->status ? strlen(error->text) : 0;

	memcpy(reply.text, error->text, length);

	tutti_future *send = protocol_send(worker->control, worker->master, &reply,
					   offsetof(struct worker_reply, text) + length,
					   worker->result, reply.payload);
	if (reply.leaving)
		tutti_await(send);
	else
		worker_await(worker, send, &worker->fatal);
}

static void serve_one(struct worker *worker)
{
	take_request(worker);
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
	table_init(&worker->buffers);
	do
		serve_one(worker);
	while (is_serving(worker) && worker->request.verb != VERB_SHUTDOWN);
	if (!is_serving(worker) && !worker->hung_up)
		send_reply(worker);
	teams_release(worker);
	buffer_free_all(worker);
	tutti_group_release(worker->control);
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
		 protocol_join(group, &worker.control, fatal) == TUTTI_OK)
		serve(&worker);

	if (is_serving(&worker))
		return TUTTI_OK;
	return error_set(error_last(), fatal->status, "tutti_serve for rank %d: %s", master,
			 fatal->text);
}
