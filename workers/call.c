/* Looks up and runs the user's functions, and implements the tutti_call_* API that they use. */
#include "workers/call.h"

#include "runtime/base/memory.h"

#include <inttypes.h>
#include <string.h>

static const tutti_function *find(const tutti_function *functions, size_t n, const char *name)
{
	for (size_t i = 0; i < n; i++)
		if (strcmp(functions[i].name, name) == 0)
			return &functions[i];
	return NULL;
}

tutti_status functions_check(const tutti_function *functions, size_t n, struct error *error)
{
	if (!functions && n > 0)
		return error_set(error, TUTTI_INVALID, "functions is NULL, but n is %zu", n);
	for (size_t i = 0; i < n; i++) {
		const char *name = functions[i].name;

		if (!name || !*name || strnlen(name, TUTTI_NAME_MAX + 1) > TUTTI_NAME_MAX)
			return error_set(error, TUTTI_INVALID,
					 "functions[%zu].name must have 1 to %d bytes", i,
					 TUTTI_NAME_MAX);
		if (!functions[i].run)
			return error_set(error, TUTTI_INVALID, "functions[%zu].run is NULL", i);
		if (find(functions, i, name))
			return error_set(error, TUTTI_INVALID, "functions[%zu].name repeats '%s'",
					 i, name);
	}
	return TUTTI_OK;
}

static void refuse_unknown(struct worker *worker)
{
	error_set(&worker->error, TUTTI_INVALID, "function is none of the %zu that it has",
		  worker->function_count);
	for (size_t i = 0; i < worker->function_count; i++)
		error_append(&worker->error, "%s %s", i ? "," : ":", worker->functions[i].name);
}

void call_run(struct worker *worker)
{
	const tutti_function *function =
		find(worker->functions, worker->function_count, worker->request.name);
	struct error *error = &worker->error;

	if (!function) {
		refuse_unknown(worker);
		return;
	}

	tutti_status status = function->run(&(tutti_call){worker}, worker->payload,
					    worker->request.payload, function->arg);
	if (!status_is_final(status))
		error_set(error, TUTTI_INVALID, "the function returned %d, which is no outcome",
			  (int)status);
	else if (status != TUTTI_OK && error->status == TUTTI_OK)
		error_set(error, status, "the function returned '%s'", tutti_status_name(status));
	else if (status != TUTTI_OK) /* on TUTTI_OK, an earlier tutti_call_* failure is kept */
		error->status = status;
}

tutti_status tutti_call_return(tutti_call *call, const void *result, size_t bytes)
{
	if (!call)
		return error_set(error_last(), TUTTI_INVALID, "call is NULL");

	struct worker *worker = call->worker;
	if (!result && bytes > 0)
		return error_set(&worker->error, TUTTI_INVALID, "result is NULL, but bytes is %zu",
				 bytes);
	if (bytes > worker->request.size)
		return error_set(&worker->error, TUTTI_INVALID,
				 "the result has %zu bytes, but capacity is %" PRIu64, bytes,
				 worker->request.size);

	void *copy = memory_alloc(bytes);
	if (!copy)
		return error_set(&worker->error, TUTTI_NO_MEMORY,
				 "no memory for a result of %zu bytes", bytes);
	if (bytes > 0)
		memcpy(copy, result, bytes);
	memory_free(worker->returned);
	worker->result = worker->returned = copy;
	worker->result_bytes = bytes;
	worker->error.status = TUTTI_OK;
	return TUTTI_OK;
}

tutti_status tutti_call_fail(tutti_call *call, tutti_status status, const char *message)
{
	if (!call)
		return error_set(error_last(), TUTTI_INVALID, "call is NULL");
	if (status == TUTTI_OK || !status_is_final(status))
		return error_set(&call->worker->error, TUTTI_INVALID,
				 "tutti_call_fail: status is %d, which is no failure", (int)status);
	return error_set(&call->worker->error, status, "%s",
			 message ? message : tutti_status_name(status));
}
