/* POST /generate: checks a request, queues it, and streams a line of JSON for each token. */
#include "server.h"

#include "example.h"
#include "loop.h"
#include "scheduler.h"
#include "utf8.h"

#include <string.h>

enum {
	REQUESTS_MAX = 512,
	DEFAULT_TOKENS = 32,
	TEMPERATURE_MAX = 100,
	CHUNK_BYTES = 4096,
};

struct generation {
	struct request request; /* first, so that one pointer serves for both */
	struct MHD_Connection *connection;
	int prompt_count, most; /* tokens, with those of the prompt */
	struct utf8_stream utf8;
	char *unsent;
	size_t unsent_length;
	uv_poll_t hang_up;
	bool queued, suspended;
};

static void resume(struct generation *generation)
{
	if (generation->suspended)
		http_resume(generation->connection);
	generation->suspended = false;
}

static void dequeue(struct generation *generation, long *counter)
{
	if (!generation->queued)
		return;
	generation->queued = false;
	scheduler_remove(&generation->request);
	++*counter;
}

static void send_line(struct generation *generation, json_t *json)
{
	char *line = json_line(json);
	size_t length = strlen(line);
	char *longer = realloc(generation->unsent, generation->unsent_length + length + 1);

	if (!longer)
		die("out of memory");
	memcpy(longer + generation->unsent_length, line, length + 1);
	generation->unsent = longer;
	generation->unsent_length += length;
	free(line);
	resume(generation);
}

static void on_token(struct request *request, struct choice choice)
{
	struct generation *generation = (struct generation *)request;
	bool stops = choice.token == server.model.end_token;
	bool is_end = stops || request->count == generation->most;
	char bytes[TOKEN_BYTES_MAX] = "", text[UTF8_ROOM(TOKEN_BYTES_MAX)];
	size_t count = stops ? 0 : tokenizer_decode(server.tokenizer, choice.token, bytes);
	size_t length = utf8_feed(&generation->utf8, bytes, count, is_end, text);

	server.tokens++;
	send_line(generation, json_pack("{s:i, s:s%, s:o?}", "token", choice.token, "text", text,
					length, "score", json_real(choice.score)));
	if (is_end) {
		send_line(generation, json_pack("{s:s, s:i}", "finish", stops ? "stop" : "length",
						"prompt_tokens", generation->prompt_count));
		dequeue(generation, &server.finished_requests);
	}
}

/* libmicrohttpd asks for more of the reply. The connection is suspended until there is some. */
static ssize_t on_writable(void *arg, uint64_t position, char *bytes, size_t room)
{
	struct generation *generation = arg;
	size_t count = generation->unsent_length < room ? generation->unsent_length : room;

	(void)position;
	if (count > 0) {
		memcpy(bytes, generation->unsent, count);
		generation->unsent_length -= count;
		memmove(generation->unsent, generation->unsent + count, generation->unsent_length);
	} else if (generation->queued) {
		generation->suspended = true;
		MHD_suspend_connection(generation->connection);
	} else {
		return MHD_CONTENT_READER_END_OF_STREAM;
	}
	return (ssize_t)count;
}

/* libmicrohttpd ignores a suspended connection, so the loop watches it for the client's close. */
static void on_hang_up(uv_poll_t *poll, int status, int events)
{
	(void)status, (void)events;
	uv_poll_stop(poll);
	dequeue(poll->data, &server.cancelled_requests);
	resume(poll->data);
}

static void on_closed(uv_handle_t *handle)
{
	struct generation *generation = handle->data;

	free(generation->request.tokens);
	free(generation->unsent);
	free(generation);
}

static void on_end(void *arg)
{
	struct generation *generation = arg;

	dequeue(generation, &server.cancelled_requests);
	server.open_requests--;
	uv_close((uv_handle_t *)&generation->hang_up, on_closed);
}

static enum MHD_Result start(struct exchange *exchange, struct request request, int max_tokens)
{
	struct generation *generation = allocate(1, sizeof(*generation));
	int fd = MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			 ->connect_fd;

	*generation = (struct generation){.request = request,
					  .connection = exchange->connection,
					  .prompt_count = request.count,
					  .most = request.count + max_tokens,
					  .hang_up.data = generation,
					  .queued = true};
	check_uv(uv_poll_init(uv_default_loop(), &generation->hang_up, fd));
	check_uv(uv_poll_start(&generation->hang_up, UV_DISCONNECT, on_hang_up));
	exchange->on_end = on_end;
	exchange->arg = generation;
	scheduler_add(&generation->request);
	server.open_requests++;
	return http_reply(exchange, 200, "application/x-ndjson",
			  MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_BYTES,
							    on_writable, generation, NULL));
}

static enum MHD_Result check_and_start(struct exchange *exchange, json_t *body)
{
	json_int_t max_tokens = DEFAULT_TOKENS, seed = 0;
	int positions = server.model.positions;
	double temperature = 0;
	const char *prompt;
	json_error_t error;

	if (json_unpack_ex(body, &error, JSON_STRICT, "{s:s, s?I, s?F, s?I}", "prompt", &prompt,
			   "max_tokens", &max_tokens, "temperature", &temperature, "seed", &seed))
		return http_refuse(exchange, 400,
				   "the body has the string prompt, and may have the numbers "
				   "max_tokens, temperature and seed: %s",
				   error.text);
	if (!*prompt || strlen(prompt) > TEXT_MAX)
		return http_refuse(exchange, 400, "prompt must have 1 to %d bytes", TEXT_MAX);
	if (max_tokens < 1 || max_tokens >= positions)
		return http_refuse(exchange, 400, "max_tokens must be from 1 to %d", positions - 1);
	if (temperature < 0 || temperature > TEMPERATURE_MAX)
		return http_refuse(exchange, 400, "temperature must be from 0 to %d",
				   TEMPERATURE_MAX);
	if (seed < 0 || seed > UINT32_MAX)
		return http_refuse(exchange, 400, "seed must be from 0 to %u", UINT32_MAX);

	struct request request = {.tokens = allocate(strlen(prompt) + max_tokens, sizeof(int32_t)),
				  .temperature = (float)temperature,
				  .seed = (uint32_t)seed,
				  .on_token = on_token};
	request.count = tokenizer_encode(server.tokenizer, prompt, request.tokens);
	if (request.count + max_tokens <= positions)
		return start(exchange, request, (int)max_tokens);
	free(request.tokens);
	return http_refuse(exchange, 400,
			   "the prompt's %d tokens and max_tokens may add up to %d at most",
			   request.count, positions);
}

enum MHD_Result handle_generate(struct exchange *exchange)
{
	json_error_t error;

	if (loop_is_stopping())
		return http_refuse(exchange, 503, "this process is stopping");
	if (server.open_requests == REQUESTS_MAX)
		return http_refuse(exchange, 503, "%d requests are open already", REQUESTS_MAX);

	json_t *body =
		json_loadb(exchange->body ? exchange->body : "", exchange->length, 0, &error);
	if (!body)
		return http_refuse(exchange, 400, "the body is not JSON: %s", error.text);

	enum MHD_Result result = check_and_start(exchange, body);
	json_decref(body);
	return result;
}
