/* What the two ends of an ofi link say to each other, over the fabric and over TCP. Each direction
 * numbers the frames that it gives to the fabric, from 0. */
#ifndef NET_TRANSPORT_OFI_OFI_WIRE_H
#define NET_TRANSPORT_OFI_OFI_WIRE_H

#include "net/wire/frame.h"
#include "runtime/base/units.h"

#define OFI_MESSAGE_BYTES \
	(16 * KIB)                  /* with its header; rxm sends this much without a rendezvous \
				     */
#define OFI_FRAME_BYTES (256 * KIB) /* the largest payload, which is one chunk of a collective */
#define OFI_RING_LEAST_BYTES (256 * KIB)
#define OFI_WINDOW_FRAMES 1024 /* may be unacknowledged */

/* The flags of a message. */
enum {
	OFI_HEARD = 1,   /* the sender has received a message over the fabric */
	OFI_ASKS = 2,    /* the sender wants this frame acknowledged at once */
	OFI_WRITTEN = 4, /* the payload is in the receiver's ring, and not in this message */
};

/* Every message on the fabric starts with this, and an acknowledgement is nothing more. */
struct ofi_ack {
	uint64_t token;    /* from the receiver's hello; it names the link */
	uint64_t received; /* how many frames of the other direction have been delivered */
	uint64_t flags;
};

struct ofi_header {
	struct ofi_ack ack;
	uint64_t number;
	uint64_t offset; /* of a written payload in the ring */
	/* A provider that reconnects can lose a write and yet deliver the next message. So a write
	 * that is not confirmed before its header is sent ends with this number. Otherwise it is 0.
	 */
	uint64_t stamp;
	struct frame frame;
};

/* The `step` of a FRAME_TRANSPORT, which travels over TCP. */
enum ofi_step {
	OFI_HELLO, /* the payload is a struct ofi_hello */
	OFI_START, /* the frames that follow this one come over the fabric */
	OFI_PROBE, /* asks for an acknowledgement over the fabric, and for an OFI_REPLY */
	OFI_REPLY,
	OFI_STOP,  /* the fabric has failed */
	OFI_COPY,  /* frame number `key` comes over TCP too; the payload is its struct frame */
	OFI_BYTES, /* the next bytes of that frame's payload */
};

struct ofi_hello {
	uint64_t token; /* random, so that only the peer can send messages to this link */
	uint64_t ring_address, ring_key, ring_bytes;
	uint64_t address_format;
	char provider[32];    /* terminated */
	uint8_t address[256]; /* ends with a zero, since some addresses are text */
};

#endif
