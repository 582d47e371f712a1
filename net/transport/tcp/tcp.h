/* The internals of TCP links. A link keeps what it sends until the peer acknowledges it. When one
 * of its connections fails, it closes all of its rails, and either end dials to start a new
 * session. */
#ifndef NET_TRANSPORT_TCP_TCP_H
#define NET_TRANSPORT_TCP_TCP_H

#include "net/transport/tcp/liveness.h"
#include "net/transport/tcp/path.h"
#include "net/transport/tcp/rails.h"
#include "net/transport/tcp/resend.h"
#include "net/transport/tcp/tcp_wire.h"

enum {
	HEADER = sizeof(struct tcp_header)
};

/* All of a rank's TCP links, which the loop polls as one source. */
struct tcp {
	struct source source;
	struct net *net;
	size_t count;
	size_t window; /* of each link: see tuning.h */
	struct tcp_link **links;
	struct pollfd *polls; /* one for each link */
};

struct tcp_link {
	struct link link;
	struct tcp *tcp;
	struct rails rails;
	struct liveness liveness;
	uint64_t fin_at; /* the end of the queue when the liveness connection ended */
	union address addresses[RAILS_MAX]; /* the peer's, on each rail */

	enum {
		TCP_DOWN, /* between sessions, with no rails */
		TCP_UP,
		TCP_DRAINING /* a connection has failed, and what had arrived is still being read */
	} state;
	uint32_t session; /* the number of the present session, or of the last */
	bool dialled;     /* this end dialled that session, and adds its further connections */
	bool confirmed;   /* the peer is known to have that session too */
	bool encrypted;
	uint64_t resumed_at, peer_resumed_at; /* `accepted` in the two ends' struct resumption */
	unsigned reconnections;
	struct {
		int code; /* an errno */
		unsigned rail;
		int64_t silence; /* for how long the peer's host had not answered */
	} failure;               /* that ended the last session */

	struct path path;
	size_t long_window;          /* replaces a smaller `window` */
	unsigned connections_wanted; /* by the path; it never falls */

	struct resend_queue queue;
	uint64_t sent;      /* the position up to which this session has taken the queue's bytes */
	uint64_t frame_end; /* of the last frame that is more than an acknowledgement */
	uint64_t ticket, reported; /* the end of the last borrowed payload, and of what is free */
	unsigned idle_polls;       /* since that payload was posted */
	bool batching;   /* the bytes after `sent` wait to share a send with later frames */
	bool refused;    /* a post has found the link full, so the peer needs a peer_flush */
	unsigned streak; /* frames sent since the link was last polled */

	uint64_t received;     /* the position up to which the peer's bytes have been delivered */
	uint64_t acknowledged; /* `received` in the last header that was sent */
	bool owes_ack;         /* a frame has arrived since then */
	bool ack_due;          /* the acknowledgement should not wait for a frame to carry it */
	struct timer ack_timer;
	bool in_frame; /* `header` is being read, and its frame's `length` counts the rest */
	bool paused;   /* the read buffer may still hold whole frames */
	struct tcp_header header;

	struct timer watchdog; /* runs while bytes are on their way, in either direction */
	int64_t watched_since, input_stalled_since;
	uint64_t input_seen;
};

static inline struct loop *loop_of(const struct tcp_link *self)
{
	return self->tcp->net->loop;
}

/* These functions are in tcp_path.c. */

struct link_path tcp_path(const struct link *link);
/* Measures the path, and fits the link to it. The link must have its rails. */
void tcp_follow_path(struct tcp_link *self);
/* How many networks the two ends share. Rail r is on network r % that. */
unsigned tcp_networks(const struct tcp_link *self);

/* These functions are in tcp_failure.c. */

/* A connection has failed with an errno. The session ends once its input has been read. */
void tcp_fail(struct tcp_link *self, unsigned rail, int fd, int code);
/* Closes the rails at once. If there is no proof of the peer's death, the link is dialled again. */
void tcp_end_session(struct tcp_link *self);
void tcp_start_watchdog(struct tcp_link *self);
bool tcp_stalled(struct link *link);

/* These are in tcp_write.c. */

ssize_t tcp_post(struct link *link, struct frame *frame, struct post *post);
bool tcp_flushed(struct link *link);
void tcp_position(struct link *link, struct link_position *position);
bool tcp_delivered(struct link *link, const struct link_position *position);
void tcp_cancel(struct link *link, const struct frame *frame);
void tcp_settle(struct link *link);
/* Completes the sends whose payloads are no longer borrowed. An `idle` link first copies a little
 * of what is. Returns true if it did anything. */
bool tcp_return_payloads(struct tcp_link *self, bool idle);
/* Sends more of the queue. Returns true if the stream accepted any of it. */
bool tcp_send_queued(struct tcp_link *self);
/* Sends a header that only acknowledges. The link must be up, and have no bytes to send. */
void tcp_send_ack(struct tcp_link *self);

/* Whether some of the accepted bytes have yet to be passed to the kernel. The link must be up. */
static inline bool tcp_has_unsent(const struct tcp_link *self)
{
	return self->sent < self->queue.end || stream_output(&self->rails.out->stream);
}

/* Whether the link takes a frame. The end that has accepted a new link first waits to hear from the
 * other, so no send succeeds on a link that the other end does not know of. */
static inline bool tcp_has_room(const struct tcp_link *self)
{
	return self->state == TCP_UP && (self->batching || !tcp_has_unsent(self)) &&
	       resend_size(&self->queue) < MAX(self->tcp->window, self->long_window) &&
	       self->link.peer->heard;
}

/* In tcp_read.c. Reads once, and delivers what has arrived. Returns true if anything had. */
bool tcp_receive(struct tcp_link *self);

/* Whether there are bytes to deliver that no longer make the socket readable. */
static inline bool tcp_has_input(const struct tcp_link *self)
{
	return self->paused || stream_has_input(&self->rails.in->stream);
}

#endif
