/* Links over TCP, as the code that dials and accepts their connections sees them. */
#ifndef NET_TRANSPORT_TCP_TCP_LINK_H
#define NET_TRANSPORT_TCP_TCP_LINK_H

#include "net/transport/tcp/tcp.h"

/* Returns a link that has no session yet, or NULL if memory has run out. */
struct tcp_link *tcp_link_new(struct net *net);

/* Returns NULL if `link` is NULL or not a TCP link. */
struct tcp_link *tcp_link_of(struct link *link);

/* Where the link stands. That does not change while it has no session. `self` may be NULL. */
struct resumption tcp_resumption(const struct tcp_link *self);

/* Whether the link could resume from where the peer stands. If not, the peer's message is stale. */
bool tcp_can_resume(const struct tcp_link *self, const struct resumption *theirs);

/* Starts a session on a connection, on which the two ends have exchanged `ours` and `theirs`. The
 * link must have none. Takes over the stream and returns 0, or returns an errno. */
int tcp_resume(struct tcp_link *self, struct byte_stream stream, unsigned rail,
	       const struct resumption *ours, const struct resumption *theirs, bool dialled);

/* Whether the link lacks a liveness connection, and should have one. All overlay links should, so
 * that some rank gets proof of each death. */
bool tcp_wants_liveness(const struct tcp_link *self);

/* Sends the frames that POST_BATCH has delayed. Polling the links does so too. */
void tcp_send_batches(struct net *net);

/* Call this after the last link has closed. NULL is ignored. */
void tcp_free(struct tcp *tcp);

#endif
