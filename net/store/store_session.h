/* One connection to the store's server: its handshake, then its requests. Only the server uses
 * this header. */
#ifndef NET_STORE_SESSION_H
#define NET_STORE_SESSION_H

#include "net/store/store_server.h"
#include "runtime/base/units.h"

#define STORE_STARVED_LIMIT SECOND /* without descriptors or memory, before the owner is told */

struct store_session {
	struct list link; /* in the server's strangers or clients */
	struct store_server *server;
	struct watch watch;
	struct timer expiry; /* of the handshake */
	struct task wake;
	bool greeted, admitted, validated;
	struct store_handshake handshake;
	struct store_buffer input;

	/* The one reply in hand: a head, then perhaps a value. Requests wait until it has gone. */
	uint8_t head[sizeof(struct secret_reply)];
	size_t head_size, sent;
	struct store_value *value;

	struct store_entry *awaited; /* by a WAIT that has no reply yet */
	struct list waiter;          /* in its waiters */
	struct store_entry *heir;    /* the key that gets `will` */
	struct store_buffer will;
};

/* Takes over the socket, and closes it on any failure: a rank connects again. */
void store_session_open(struct store_server *server, int fd);

/* Frees it without telling anybody. */
void store_session_close(struct store_session *session);

/* store_table_write, after which those who wait for the key are told. */
bool store_write(struct store_server *server, struct store_entry *entry, size_t keep,
		 struct store_bytes bytes);

#endif
