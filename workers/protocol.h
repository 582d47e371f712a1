/* The protocol between a master and its workers, which runs on a private group. Each request gets
 * one reply, in order. Requests and replies are a header, plus a payload message if the header
 * announces one. PROTOCOL_VERSION covers this format too. */
#ifndef WORKERS_PROTOCOL_H
#define WORKERS_PROTOCOL_H

#include "runtime/base/error.h"

#include <tutti/tutti.h>

#define BUFFER_MAX ((size_t)1 << 47) /* bytes */
#define HANDLE_SERIAL_BITS 40        /* the bits above them hold the worker's rank */

/* The number of collectives in an epoch. Workers release their teams at each new epoch, so a master
 * that keeps choosing new member lists does not leak groups on them. */
#define EPOCH_COLLECTIVES 256

/* Messages have no timeout, because they may queue behind a user's function that runs for long. */
#define NO_TIMEOUT TUTTI_OPTIONS(.timeout_ms = TUTTI_FOREVER)

enum {
	TAG_HEADER,
	TAG_PAYLOAD,
	TAG_HANG_UP,  /* empty: the master gives up on this worker */
	TAG_DELIVERY, /* this and higher tags: the master's messages to itself */
};

enum verb {
	VERB_CREATE,
	VERB_FREE,
	VERB_WRITE,
	VERB_READ,
	VERB_CALL,
	VERB_COLLECTIVE,
	VERB_SHUTDOWN,
	VERBS
};

struct worker_request {
	uint64_t payload; /* bytes of data to write, of a function's input or of members' ranks */
	uint64_t size;    /* bytes to create, read or return at most; elements of a collective */
	uint64_t offset;  /* for a collective, its epoch */
	tutti_handle buffer; /* for a collective, its output */
	tutti_handle in;
	uint32_t verb, kind, type, op;
	int32_t root, precise;
	char name[TUTTI_NAME_MAX + 1]; /* of a function or an algorithm */
};

struct worker_reply {
	uint64_t payload; /* bytes */
	uint32_t status;
	/* If this is set, the worker has stopped, and `status` and `text` say why. */
	uint32_t leaving;
	char text[ERROR_TEXT_SIZE]; /* only the used part is sent */
};

struct collective_shape {
	bool in_cut, out_cut; /* the buffer has a block of `count` elements for each member */
	bool in_at_root, out_at_root; /* the other members do not use that buffer */
	bool reduces;
};

/* NULL for a kind that workers do not run. */
const struct collective_shape *collective_shape(uint32_t kind);

/* Creates the private group *control, which has the same ranks as `group`. */
tutti_status protocol_join(tutti_group *group, tutti_group **control, struct error *error);

tutti_future *protocol_send(tutti_group *control, int peer, const void *header, size_t header_bytes,
			    const void *payload, size_t payload_bytes);

static inline bool status_is_final(uint32_t status)
{
	return status <= TUTTI_SYSTEM && status != TUTTI_PENDING;
}

static inline int handle_worker(tutti_handle handle)
{
	return (int)(handle >> HANDLE_SERIAL_BITS);
}

#endif
