/* What travels between the store's clients and its server.
 *
 * Each side opens with a hello. The client then sends a struct secret_request, and the server a
 * struct secret_reply. Between hosts they then start TLS. What follows is a subset of the format of
 * PyTorch's TCPStore: a type byte, then fields in native byte order, each string behind its 64-bit
 * length. */
#ifndef NET_STORE_STORE_WIRE_H
#define NET_STORE_STORE_WIRE_H

#include "net/secret/secret.h"
#include "net/secret/tls.h"

#include <sys/types.h>

#define STORE_MAGIC "TUTTIkvs"
#define STORE_VALIDATE_MAGIC 0x3C85F7CE

enum {
	STORE_KEY_MAX = 8 << 10,
	STORE_FIELD_MAX = 32 << 10, /* a value in a request */
	STORE_REQUEST_MAX = 1 + 3 * 8 + STORE_KEY_MAX + 2 * STORE_FIELD_MAX,
	STORE_VALUE_MAX = 14 << 20 /* what appending can make of a value */
};

struct store_hello {
	char magic[sizeof(STORE_MAGIC) - 1];
	uint64_t version; /* PROTOCOL_VERSION, which decides what follows */
	uint8_t nonce[SECRET_NONCE_SIZE];
};

struct store_handshake {
	struct store_hello client, server;
	struct secret_exchange exchange;
};

/* Once both hellos are known, this gives their nonces to the exchange, and returns that. */
struct secret_exchange *store_handshake_bind(struct store_handshake *handshake);

/* Returns 0 or an errno. */
int store_hello_init(struct store_hello *hello);

enum hello_state {
	HELLO_INCOMPLETE,
	HELLO_FOREIGN, /* not from a store or its client */
	HELLO_OTHER_VERSION,
	HELLO_VALID
};

/* Checks even a partial hello, because another program may send only a few bytes. */
enum hello_state store_hello_read(struct store_hello *hello, const void *bytes, size_t size);

enum store_verb {
	STORE_VALIDATE = 0,    /* the magic number; comes first, and has no reply */
	STORE_SET = 1,         /* key, value; no reply */
	STORE_COMPARE_SET = 2, /* key, expected, value; replies with what the key then holds */
	STORE_GET = 3,         /* key; a missing one reads as empty */
	STORE_ADD = 4,         /* key, number; replies with the total */
	STORE_WAIT = 6,        /* a list of one key; replies STORE_WAIT_OVER once it exists */
	STORE_APPEND = 9,      /* key, value; no reply */
	STORE_CANCEL_WAIT = 12,
	/* Not in PyTorch: key, value; no reply. If the key is missing when the connection ends, it
	 * is set. That is how a client's death becomes known. */
	STORE_SET_ON_CLOSE = 128,
	/* Not in PyTorch: like STORE_COMPARE_SET, but the reply is a byte, 1 if the key was set. */
	STORE_SWAP = 129,
	/* Not in PyTorch: value. The server's owner replies with one value or more. A server that
	 * admits nobody replies with an empty one. See net/bootstrap/rendezvous/welcome.h. */
	STORE_JOIN = 130
};

/* Replies of one byte. */
enum {
	STORE_WAIT_OVER = 0,
	STORE_WAIT_CANCELLED = 1
};

/* Bytes that somebody else owns. */
struct store_bytes {
	const void *data;
	size_t size;
};

struct store_request {
	enum store_verb verb;
	struct store_bytes key, expected, value;
	int64_t number;
};

/* Reads one request, which then points into `data`. Returns its size, 0 if it is incomplete, or -1
 * if no further bytes could make it valid. */
ssize_t store_parse(const void *data, size_t size, struct store_request *request);

/* A queue of bytes. All zero is an empty one. */
struct store_buffer {
	uint8_t *data;
	size_t size, capacity;
};

/* These return false when memory has run out. */
bool store_buffer_add(struct store_buffer *buffer, const void *bytes, size_t size);
bool store_encode(struct store_buffer *buffer, const struct store_request *request);

/* Adds what the socket has, up to a total of `limit`. Returns 0 or an errno: ECONNRESET at the end
 * of the stream, and EMSGSIZE if the buffer was full already. */
int store_buffer_receive(struct store_buffer *buffer, const struct byte_stream *stream,
			 size_t limit);

/* Removes bytes from the front. */
void store_buffer_drop(struct store_buffer *buffer, size_t size);
void store_buffer_free(struct store_buffer *buffer);

#endif
