/* What a master and a worker say to each other, on a group of their own. Each request gets one
 * reply, in order. Either is a header, with a payload beside it if the header says so.
 * The world's PROTOCOL_VERSION covers it. */
#ifndef WORKERS_PROTOCOL_H
#define WORKERS_PROTOCOL_H

#include "runtime/base/error.h"

#include <tutti/tutti.h>

#define BUFFER_MAX ((size_t)1 << 47) /* bytes */
#define HANDLE_SERIAL_BITS 40        /* the bits above them hold the worker's rank */

/* Collectives in an epoch. Workers release their teams when a new one begins, so that a master who
 * keeps choosing new members does not fill them with groups. */
#define EPOCH_COLLECTIVES 256

/* A message may queue behind a function that runs for any time. */
#define NO_TIMEOUT TUTTI_OPTIONS(.timeout_ms = TUTTI_FOREVER)

enum {
	TAG_HEADER,
	TAG_PAYLOAD,
	TAG_HANG_UP,  /* empty: the master gives up on this worker */
	TAG_DELIVERY, /* and all above it: from the master to itself */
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
	uint32_t leaving;           /* nonzero: it answers no request; the worker cannot go on */
	char text[ERROR_TEXT_SIZE]; /* sent only as far as it is used */
};

/* How much of a collective's buffer a member uses. */
enum blocks_used {
	ONE_BLOCK,
	ALL_BLOCKS
};

struct collective_shape {
	enum blocks_used in, out;
	bool in_at_root, out_at_root; /* the other members do not use that buffer */
	bool reduces;
};

/* NULL for a kind that workers do not run. */
const struct collective_shape *collective_shape(uint32_t kind);

/* Sets *line to the private group, whose ranks are those of `group`. */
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
