/* Takes the port, collects the bodies of requests, and routes them. */
#include "http.h"

#include "example.h"
#include "loop.h"

#include <errno.h>
#include <string.h>

enum {
	BODY_MAX = 128 << 10, /* enough for the longest prompt, with every character escaped */
	CONNECTIONS_MAX = 768,
	IDLE_SECONDS = 30,
	RETRY_MS = 10, /* while another process has the port */
};

static struct {
	const char *address;
	int port;
	const struct route *routes;
	struct sockaddr_storage socket_address;
	bool has_waited;
	struct MHD_Daemon *daemon;
	uv_poll_t poll;
	uv_timer_t timer;
} http;

char *json_line(json_t *json)
{
	const size_t flags = JSON_REAL_PRECISION(9); /* the digits that identify a float */
	size_t length = json_dumpb(json, NULL, 0, flags);
	char *line = allocate(length + 2, 1);

	json_dumpb(json, line, length, flags);
	line[length] = '\n';
	json_decref(json);
	return line;
}

enum MHD_Result http_reply(struct exchange *exchange, unsigned code, const char *type,
			   struct MHD_Response *response)
{
	if (!response || !MHD_add_response_header(response, "Content-Type", type))
		die("out of memory");

	enum MHD_Result result = MHD_queue_response(exchange->connection, code, response);
	MHD_destroy_response(response);
	return result;
}

static struct MHD_Response *json_response(json_t *json)
{
	char *line = json_line(json);

	return MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_FREE);
}

enum MHD_Result http_reply_json(struct exchange *exchange, unsigned code, json_t *json)
{
	return http_reply(exchange, code, "application/json", json_response(json));
}

enum MHD_Result http_refuse(struct exchange *exchange, unsigned code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_t *message =
		json_vsprintf(format, args); /* NULL if it quotes bytes that are no text */
	va_end(args);
	return http_reply_json(
		exchange, code,
		json_pack("{s:o}", "error",
			  message ? message : json_string("the request is not valid UTF-8")));
}

static enum MHD_Result refuse_body(struct exchange *exchange)
{
	return http_refuse(exchange, 413, "the body may have up to %d bytes", BODY_MAX);
}

static enum MHD_Result refuse_method(struct exchange *exchange, const struct route *route)
{
	struct MHD_Response *response =
		json_response(json_pack("{s:s+}", "error", "the method here is ", route->method));

	if (response)
		MHD_add_response_header(response, "Allow", route->method);
	return http_reply(exchange, 405, "application/json", response);
}

static enum MHD_Result route(struct exchange *exchange, const char *method, const char *path)
{
	for (const struct route *route = http.routes; route->path; route++)
		if (strcmp(path, route->path) == 0)
			return strcmp(method, route->method) == 0 ? route->handle(exchange)
								  : refuse_method(exchange, route);
	return http_refuse(exchange, 404, "there is no such path");
}

/* Only counts what is past the limit, since no reply can be sent in the middle of a body. */
static void append(struct exchange *exchange, const char *bytes, size_t count)
{
	if (!exchange->body)
		exchange->body = allocate(BODY_MAX, 1);
	if (exchange->length + count <= BODY_MAX)
		memcpy(exchange->body + exchange->length, bytes, count);
	exchange->length += count;
}

/* It is called for the headers, for each piece of the body, and once more at the end. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *bytes,
				  size_t *count, void **state)
{
	struct exchange *exchange = *state;

	(void)arg, (void)version;
	if (!exchange) {
		const char *length =
			MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");

		*state = exchange = allocate(1, sizeof(*exchange));
		exchange->connection = connection;
		return length && !parse_number(length, 0, BODY_MAX, &(long){0})
			       ? refuse_body(exchange)
			       : MHD_YES;
	}
	if (*count == 0)
		return exchange->length > BODY_MAX ? refuse_body(exchange)
						   : route(exchange, method, path);
	append(exchange, bytes, *count);
	*count = 0;
	return MHD_YES;
}

static void on_completed(void *arg, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode code)
{
	struct exchange *exchange = *state;

	(void)arg, (void)connection, (void)code;
	if (!exchange)
		return;
	if (exchange->on_end)
		exchange->on_end(exchange->arg);
	free(exchange->body);
	free(exchange);
	*state = NULL;
}

static void run(uv_timer_t *timer)
{
	MHD_UNSIGNED_LONG_LONG ms;

	MHD_run(http.daemon);
	/* With a delay of 0, libuv would repeat the timer before it looks at anything else. */
	if (MHD_get_timeout(http.daemon, &ms))
		uv_timer_start(timer, run, ms ? ms : 1, 0);
	uv_stop(timer->loop); /* the caller of the loop may have a new request to see to */
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	(void)poll, (void)status, (void)events;
	run(&http.timer);
}

void http_resume(struct MHD_Connection *connection)
{
	MHD_resume_connection(connection);
	uv_timer_start(&http.timer, run, 0, 0); /* resuming does not signal the descriptor */
}

static void try_to_listen(uv_timer_t *timer)
{
	unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME |
			 (http.socket_address.ss_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0);

	http.daemon = MHD_start_daemon(flags, (uint16_t)http.port, NULL, NULL, on_request, NULL,
				       MHD_OPTION_SOCK_ADDR, &http.socket_address,
				       MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
				       MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
				       MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (http.daemon) {
		int fd = MHD_get_daemon_info(http.daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;

		check_uv(uv_poll_init(timer->loop, &http.poll, fd));
		check_uv(uv_poll_start(&http.poll, UV_READABLE, on_ready));
		say("listening on %s, port %d", http.address, http.port);
	} else if (errno == EADDRINUSE) {
		if (!http.has_waited)
			say("waiting for port %d, which another process has", http.port);
		http.has_waited = true;
		uv_timer_start(timer, try_to_listen, RETRY_MS, 0);
	} else {
		die("cannot listen on %s, port %d: %s", http.address, http.port, strerror(errno));
	}
}

void http_open(const char *address, int port, const struct route *routes)
{
	if (http.routes)
		return;
	http.address = address;
	http.port = port;
	http.routes = routes;
	if (uv_ip4_addr(address, port, (struct sockaddr_in *)&http.socket_address) &&
	    uv_ip6_addr(address, port, (struct sockaddr_in6 *)&http.socket_address))
		die("cannot listen on '%s', which is no IPv4 or IPv6 address", address);
	check_uv(uv_timer_init(uv_default_loop(), &http.timer));
	try_to_listen(&http.timer);
}

void http_close(void)
{
	if (http.routes)
		uv_close((uv_handle_t *)&http.timer, NULL);
	if (http.daemon) {
		uv_close((uv_handle_t *)&http.poll, NULL);
		MHD_stop_daemon(http.daemon);
	}
}
