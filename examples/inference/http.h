/* An HTTP server: libmicrohttpd, driven by libuv's default loop. It knows nothing of the model. */
#ifndef HTTP_H
#define HTTP_H

#include <jansson.h>
#include <microhttpd.h>
#include <stdbool.h>
#include <uv.h>

/* One request, and its reply. */
struct exchange {
	struct MHD_Connection *connection;
	char *body;
	size_t length;
	/* A handler may set these. The call comes when the reply is sent, or can no longer be. */
	void (*on_end)(void *arg);
	void *arg;
};

/* A handler is called once the body has arrived, and returns the result of one of the replies. */
struct route {
	const char *method, *path;
	enum MHD_Result (*handle)(struct exchange *exchange);
};

/* Listens as soon as the port is free, unless it does so already. The routes end with a zero
 * entry. */
void http_open(const char *address, int port, const struct route *routes);
void http_close(void);

/* These take over the response and the JSON value. */
enum MHD_Result http_reply(struct exchange *exchange, unsigned code, const char *type,
			   struct MHD_Response *response);
enum MHD_Result http_reply_json(struct exchange *exchange, unsigned code, json_t *json);

/* Replies with {"error": MESSAGE}. */
enum MHD_Result http_refuse(struct exchange *exchange, unsigned code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Undoes MHD_suspend_connection. */
void http_resume(struct MHD_Connection *connection);

/* Returns the value as one line of text, which the caller frees, and releases the value. */
char *json_line(json_t *json);

#endif
