/* A connection to the store. Its owner posts requests, any number at once, and takes the replies in
 * the same order. Only STORE_CANCEL_WAIT may follow a STORE_WAIT that has no reply yet. */
#ifndef NET_STORE_STORE_CLIENT_H
#define NET_STORE_STORE_CLIENT_H

#include "net/store/store_wire.h"
#include "runtime/loop/loop.h"

enum store_fault {
	STORE_NO_FAULT,
	STORE_BROKEN,        /* the connection has ended, for the reason in `code` */
	STORE_FOREIGN,       /* the other side is not a store */
	STORE_OTHER_VERSION, /* which is handshake.server.version */
	STORE_REFUSED        /* by either side, for the reason in `refusal` */
};

struct store_client {
	/* For the owner to read. */
	bool admitted; /* requests may be posted */
	enum store_fault fault;
	int code;
	enum refusal refusal;
	struct auth_key secret; /* the server's, once it is admitted */

	/* The owner sets this for the store of PyTorch 2.1, whose other verbs are one less. */
	bool lacks_validate;

	struct loop *loop;
	struct credentials *credentials;
	void (*changed)(struct store_client *);
	struct watch watch;
	struct byte_stream stream;
	struct task flush;
	bool has_hello;
	struct store_handshake handshake;
	struct store_buffer input, output;
	size_t taken; /* bytes of `input` that have been consumed */
};

/* Takes over a socket, or minus an errno. `changed` runs from the loop after the admission, a reply
 * or a fault, and may close the client. Nothing happens after a fault. Without credentials, the
 * server is PyTorch's store, which has no handshake, and the owner posts STORE_VALIDATE. */
void store_client_open(struct store_client *client, struct loop *loop, int fd,
		       struct credentials *credentials, void (*changed)(struct store_client *));

/* Harmless on a client that is closed or all zero. */
void store_client_close(struct store_client *client);

/* Copies the request. A failure shows as a fault. */
void store_post(struct store_client *client, struct store_request request);

/* These return false until the reply has come. A value lasts until the loop next runs. */
bool store_take_value(struct store_client *client, struct store_bytes *value);
bool store_take_number(struct store_client *client, int64_t *number);
bool store_take_byte(struct store_client *client, uint8_t *byte);

#endif
