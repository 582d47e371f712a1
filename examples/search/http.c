/* Turns requests into searches, and their ends into replies. */
#include "http.h"

#include "example.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <netdb.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
	SEARCHES_MAX = 1024, /* in flight */
	HEADER_BYTES_MAX = 8192,
	IDLE_SECONDS = 30,
	DEFAULT_K = 5,
	DEFAULT_TIMEOUT_MS = 2000,
	TIMEOUT_MS_MAX = 600000,
	HTTP_GATEWAY_TIMEOUT = 504,
};

struct server {
	struct front *front;
	const struct http_settings *settings;
	long in_flight, answered, timed_out, abandoned;
};

struct exchange {
	struct search search; /* first, so that one pointer serves for both */
	struct server *server;
	struct evhttp_request *request;
	struct event *hang_up;
	bool abandoned;
};

static void reply(struct evhttp_request *request, int code, const char *type)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
	evhttp_send_reply(request, code, NULL, NULL);
}

/* Returns false, for a caller that has found the request wanting. */
__attribute__((format(printf, 3, 4))) static bool refuse(struct evhttp_request *request, int code,
							 const char *format, ...)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	va_list args;

	va_start(args, format);
	evbuffer_add_vprintf(body, format, args);
	va_end(args);
	evbuffer_add(body, "\n", 1);
	reply(request, code, "text/plain");
	return false;
}

static void send_answer(struct evhttp_request *request, const struct answer *answer, long total)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);

	evbuffer_add_printf(body, "{\"partial\": %s, \"searched\": %d, \"neighbours\": [",
			    answer->searched < total ? "true" : "false", answer->searched);
	for (const struct neighbour *n = answer->nearest; n < answer->nearest + answer->count; n++)
		evbuffer_add_printf(body,
				    "%s\n {\"index\": %d, \"distance\": %d, \"label\": \"%s\"}",
				    n > answer->nearest ? "," : "", n->index, n->distance,
				    label_name(n->label));
	evbuffer_add_printf(body, "]}\n");
	reply(request, HTTP_OK, "application/json");
}

static void on_searched(struct search *search, tutti_status status, const char *message)
{
	struct exchange *exchange = (struct exchange *)search;
	struct server *server = exchange->server;

	event_free(exchange->hang_up);
	server->in_flight--;
	if (exchange->abandoned) {
		server->abandoned++;
		evhttp_connection_free(evhttp_request_get_connection(exchange->request));
	} else if (status == TUTTI_OK) {
		server->answered++;
		send_answer(exchange->request, &search->answer, server->settings->total);
	} else if (status == TUTTI_TIMEOUT) {
		server->timed_out++;
		refuse(exchange->request, HTTP_GATEWAY_TIMEOUT, "%s", message);
	} else {
		refuse(exchange->request, HTTP_SERVUNAVAIL, "%s", message);
	}
	free(exchange);
}

/* libevent ignores a connection while its request is being served, so this watches it instead. */
static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct exchange *exchange = arg;
	ssize_t got = recv(fd, &(char){0}, 1, MSG_PEEK);

	(void)what;
	if (got > 0 || (got < 0 && errno == EAGAIN))
		return; /* the client is there, with its next request */
	exchange->abandoned = true;
	search_cancel(&exchange->search);
}

static void start_search(struct server *server, struct evhttp_request *request,
			 const struct query *query, long timeout_ms)
{
	struct exchange *exchange = allocate(1, sizeof(*exchange));
	evutil_socket_t fd = bufferevent_getfd(
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));

	*exchange = (struct exchange){
		.search = {.query = *query,
			   .deadline = seconds_now() + (double)timeout_ms / 1000,
			   .done = on_searched},
		.server = server,
		.request = request,
		.hang_up = event_new(server->front->base, fd, EV_READ, on_readable, exchange),
	};
	if (!exchange->hang_up || event_add(exchange->hang_up, NULL))
		die("cannot watch a connection");
	server->in_flight++;
	search_start(server->front, &exchange->search);
}

struct parameter {
	const char *name;
	long *value, least, most;
};

static bool read_parameter(struct evhttp_request *request, const struct evkeyval *given,
			   const struct parameter *known)
{
	while (known->name && evutil_ascii_strcasecmp(known->name, given->key) != 0)
		known++;
	if (!known->name)
		return refuse(request, HTTP_BADREQUEST,
			      "the parameters are image, k and timeout_ms");
	if (!parse_number(given->value, known->least, known->most, known->value))
		return refuse(request, HTTP_BADREQUEST, "%s must be a whole number from %ld to %ld",
			      known->name, known->least, known->most);
	return true;
}

static bool read_parameters(struct evhttp_request *request, const struct parameter *known)
{
	const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	struct evkeyvalq all;
	bool ok = true;

	if (evhttp_parse_query_str(text ? text : "", &all))
		return refuse(request, HTTP_BADREQUEST, "parameters have the form name=value");
	for (struct evkeyval *given = all.tqh_first; ok && given; given = given->next.tqe_next)
		ok = read_parameter(request, given, known);
	evhttp_clear_headers(&all);
	return ok;
}

static bool allows(struct evhttp_request *request, unsigned methods, const char *names)
{
	if (evhttp_request_get_command(request) & methods)
		return true;
	evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", names);
	return refuse(request, HTTP_BADMETHOD, "the methods here are: %s", names);
}

static void on_search(struct evhttp_request *request, void *arg)
{
	struct server *server = arg;
	const struct images *named = server->settings->named;
	struct evbuffer *body = evhttp_request_get_input_buffer(request);
	long image = -1, k = DEFAULT_K, timeout_ms = DEFAULT_TIMEOUT_MS;
	const struct parameter parameters[] = {{"image", &image, 0, named->count - 1},
					       {"k", &k, 1, K_MAX},
					       {"timeout_ms", &timeout_ms, 1, TIMEOUT_MS_MAX},
					       {0}};

	if (!allows(request, EVHTTP_REQ_GET | EVHTTP_REQ_POST, "GET, POST") ||
	    !read_parameters(request, parameters))
		return;

	struct query query = {.k = (int32_t)k};
	if (evbuffer_get_length(body) != (image < 0 ? PIXELS : 0)) {
		refuse(request, HTTP_BADREQUEST, "give either image=N or a body of %d pixels",
		       PIXELS);
	} else if (server->in_flight == SEARCHES_MAX || server->front->closing) {
		refuse(request, HTTP_SERVUNAVAIL, "the server can take no more searches");
	} else {
		memcpy(query.pixels, image < 0 ? evbuffer_pullup(body, -1) : named->pixels[image],
		       PIXELS);
		start_search(server, request, &query, timeout_ms);
	}
}

static void on_status(struct evhttp_request *request, void *arg)
{
	const struct server *server = arg;

	if (!allows(request, EVHTTP_REQ_GET, "GET"))
		return;
	evbuffer_add_printf(evhttp_request_get_output_buffer(request),
			    "{\"shards\": %d, \"in_flight\": %ld, \"answered\": %ld, "
			    "\"timed_out\": %ld, \"abandoned\": %ld}\n",
			    tutti_size(server->front->shard->group), server->in_flight,
			    server->answered, server->timed_out, server->abandoned);
	reply(request, HTTP_OK, "application/json");
}

static void listen_on(struct evhttp *http, const struct http_settings *settings)
{
	struct evhttp_bound_socket *bound =
		evhttp_bind_socket_with_handle(http, settings->address, (uint16_t)settings->port);
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	char port[8];

	if (!bound ||
	    getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr *)&address, &size) ||
	    getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof(port),
			NI_NUMERICSERV))
		die("cannot listen on %s, port %ld: %s", settings->address, settings->port,
		    strerror(errno));
	/* libevent's own backlog of 128 would drop a burst of new connections. */
	listen(evhttp_bound_socket_get_fd(bound), SEARCHES_MAX);
	say("listening on %s, port %s", settings->address, port);
}

static void on_signal(evutil_socket_t number, short what, void *base)
{
	(void)number, (void)what;
	event_base_loopbreak(base);
}

static struct event *stop_on(int number, struct event_base *base)
{
	struct event *event = evsignal_new(base, number, on_signal, base);

	if (!event || event_add(event, NULL))
		die("cannot watch for signals");
	return event;
}

void http_serve(struct front *front, const struct http_settings *settings)
{
	struct server server = {.front = front, .settings = settings};
	struct event *signals[] = {stop_on(SIGINT, front->base), stop_on(SIGTERM, front->base)};
	struct evhttp *http = evhttp_new(front->base);

	if (!http || evhttp_set_cb(http, "/search", on_search, &server) ||
	    evhttp_set_cb(http, "/status", on_status, &server))
		die("out of memory");
	evhttp_set_allowed_methods(http, UINT16_MAX); /* so that a wrong one gets 405, not 501 */
	evhttp_set_max_headers_size(http, HEADER_BYTES_MAX);
	evhttp_set_max_body_size(http, PIXELS);
	evhttp_set_timeout(http, IDLE_SECONDS);
	signal(SIGPIPE, SIG_IGN);
	listen_on(http, settings);

	event_base_dispatch(front->base);

	front_close(front);
	event_base_loop(front->base, EVLOOP_NONBLOCK); /* the last replies go out */
	evhttp_free(http);
	event_free(signals[0]);
	event_free(signals[1]);
}
