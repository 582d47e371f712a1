/* The store's server: it accepts connections, and keeps their number and their lives bounded until
 * they have proved that they belong to the job. */
#ifndef NET_STORE_STORE_SERVER_H
#define NET_STORE_STORE_SERVER_H

#include "net/socket/acceptor.h"
#include "net/store/store_wire.h"

enum {
	STORE_TABLE_MAX = 64 << 20, /* bytes of keys and values, entries included */
	STORE_SPARE_SESSIONS = 64   /* of each kind, beyond the expected clients */
};

struct store_session;

struct store_server {
	/* For the owner to read. */
	bool serving;
	size_t client_count; /* admitted, and still connected */
	int failure;         /* an errno, once it has failed to serve a client */
	/* The owner may set these after opening, to be told of refused connections. */
	void (*other_version)(struct store_server *, uint64_t version);
	void (*refused)(struct store_server *, const struct secret_exchange *, enum refusal);
	/* And these, to serve STORE_JOIN. If `join` returns false, the session is closed. `left` is
	 * told of the end of a session that has an owner. Neither may close a session. */
	bool (*join)(struct store_session *, struct store_bytes request);
	void (*left)(struct store_session *);

	struct loop *loop;
	struct credentials *credentials;
	uint8_t secret[SECRET_SIZE]; /* drawn when it opens, and given to every client it admits */
	void (*changed)(struct store_server *);
	void *table; /* the entries, for tsearch */
	size_t table_bytes;
	struct acceptor acceptor; /* closing it frees the port, and the clients are still served */
	int64_t accept_failing_since;   /* when accept began to fail, or NEVER */
	int64_t identify_failing_since; /* likewise for the look-up of a client's user */
	struct list clients;            /* the admitted sessions */
};

struct store_session {
	struct list link; /* in the server's clients, once admitted */
	struct accepted accepted;
	struct store_server *server;
	struct watch watch;
	struct byte_stream stream;
	struct task wake;
	bool admitted, validated;
	bool starts_tls; /* once the reply that admits it has been sent */
	struct store_handshake handshake;
	struct store_buffer input;

	/* The reply being sent: a header, and perhaps a value. Further requests wait for it. */
	uint8_t head[sizeof(struct secret_reply)];
	size_t head_size, sent;
	struct store_value *value;
	struct store_value *pushed; /* the next reply */
	void *owner;                /* for the use of `join` and `left` */

	struct store_entry *awaited;        /* by a WAIT that has no reply yet */
	struct list waiter;                 /* in its waiters */
	struct store_entry *on_close_entry; /* the key of a STORE_SET_ON_CLOSE */
	struct store_buffer on_close_value;
};

/* Takes over the socket, and closes it on any failure: a rank connects again. */
void store_session_open(struct store_server *server, int fd);

/* Frees the session without notifying the owner or applying STORE_SET_ON_CLOSE. */
void store_session_close(struct store_session *session);

/* Replies to a STORE_JOIN, in place of any such reply that has not started yet. Returns the room
 * for the value, which the caller fills in at once, or NULL if memory has run out. */
void *store_session_push(struct store_session *session, size_t size);

/* Listens on a port of the range, which it writes to `address`. Returns 0 or an errno.
 * `credentials` must outlive the server.
 *
 * `changed` runs when a key has come to exist, before any client hears of that; when a client has
 * left; and on a failure. It may call anything here except store_server_close. */
int store_server_open(struct store_server *server, struct loop *loop, union address *address,
		      struct port_range ports, struct credentials *credentials,
		      size_t expected_clients, void (*changed)(struct store_server *));

/* The two steps of store_server_open, for an owner that sets `secret` and has sockets of its own.
 * The second takes over a listening socket or minus an errno, and returns 0 or an errno. */
void store_server_init(struct store_server *server, struct loop *loop,
		       struct credentials *credentials, size_t expected_clients,
		       void (*changed)(struct store_server *));
int store_server_listen(struct store_server *server, int fd);

/* Harmless on a server that is closed or all zero. */
void store_server_close(struct store_server *server);

/* Direct access for the server's owner. The bytes are valid until the loop next runs. */
struct store_bytes store_server_get(struct store_server *server, struct store_bytes key);
void store_server_set_if_missing(struct store_server *server, struct store_bytes key,
				 struct store_bytes value);

#endif
