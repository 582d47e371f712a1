/* The internals of TCP links, which send frames over non-blocking sockets. */
#ifndef NET_TRANSPORT_TCP_TCP_H
#define NET_TRANSPORT_TCP_TCP_H

#include "net/transport/tcp/liveness.h"
#include "net/transport/tcp/rails.h"

enum {
	HEADER = sizeof(struct frame)
};

/* All of a rank's TCP links, which the loop polls as one source. */
struct tcp {
	struct source source;
	struct net *net;
	size_t count;
	struct tcp_link **links;
	struct pollfd *polls; /* one for each link */
};

struct tcp_link {
	struct link link;
	struct tcp *tcp;
	struct rails rails;
	struct liveness liveness;
	struct timer silence;
	bool ended; /* the peer's last byte has been read, and `liveness` has yet to report why */

	char *unsent; /* the rest of one frame, or a batch of frames; from the pool */
	size_t unsent_at, unsent_end, unsent_capacity;
	bool batching;   /* `unsent` is a batch that has not been passed to the kernel yet */
	unsigned streak; /* frames sent since the link was last polled */
	int deaf;        /* the errno of a failed send; the link ends after its input is read */

	bool in_frame; /* `frame` is being read, and its `length` counts the remaining bytes */
	bool paused;   /* the read buffer may still hold whole frames */
	struct frame frame;
};

static inline struct loop *loop_of(const struct tcp_link *self)
{
	return self->tcp->net->loop;
}

/* These functions are in tcp_write.c. */

ssize_t tcp_post(struct link *link, struct frame *frame, struct post *post);
bool tcp_flushed(struct link *link);
void tcp_position(struct link *link, struct link_position *position);
bool tcp_delivered(struct link *link, const struct link_position *position);
/* Sends more of `unsent`. Returns true if the kernel accepted any of it. */
bool tcp_send_unsent(struct tcp_link *self);
void tcp_drop_unsent(struct tcp_link *self);

/* In tcp_read.c. Reads once, and delivers what has arrived. Returns true if anything had. */
bool tcp_receive(struct tcp_link *self);

#endif
