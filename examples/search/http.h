/* The HTTP server in front of the searches. */
#ifndef HTTP_H
#define HTTP_H

#include "front.h"

struct http_settings {
	const char *address;
	long port;                  /* 0 for any free one */
	long total;                 /* images in all shards together */
	const struct images *named; /* those that a request may name by number */
};

/* Serves until SIGINT or SIGTERM, and then closes the front. */
void http_serve(struct front *front, const struct http_settings *settings);

#endif
