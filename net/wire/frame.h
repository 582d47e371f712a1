/* The wire format. A link carries frames in order: a header, then a bounded payload. Both ends have
 * the same byte order and protocol version, which the handshake has checked. */
#ifndef NET_WIRE_FRAME_H
#define NET_WIRE_FRAME_H

#include <stdbool.h>
#include <stdint.h>

enum {
	PROTOCOL_VERSION = 2,       /* see version.h */
	CONTROL_PAYLOAD_MAX = 8448, /* one bit for each of 65,536 ranks, and a little more */
	SIGNED_OTHER = 15,          /* in a signature: a type or reduction that is not built in */
	FRAME_CUT = 64,             /* a message is cut only at multiples of this many bytes */
	FRAME_RAIL_BITS = 3,
	PACE_UNIT = 65536, /* bytes */
};

/* What the ranks of one collective must agree on. Every frame of the collective carries it. For a
 * tagged message only the count and the type are used. */
struct signature {
	uint64_t count;
	uint32_t digest; /* of whatever else has to agree, such as uneven counts; 0 if nothing */
	uint16_t root;
	uint8_t kind : 5;
	uint8_t negotiation : 1; /* the one field in which ranks may differ: see negotiation.h */
	uint8_t precise : 1;
	uint8_t pairwise : 1; /* the count belongs to one pair of ranks, not to the whole call */
	uint8_t type : 4;
	uint8_t op : 4;
};

enum frame_type {
	/* A message is either sent at once on credit, or offered and sent when it is asked for. */
	FRAME_EAGER,  /* the first bytes of a message on credit */
	FRAME_DATA,   /* its further bytes, or those of a message that was asked for */
	FRAME_OFFER,  /* a message waits at its sender; forgotten if no receive matches */
	FRAME_READY,  /* a receive waits for this message; forgotten if no send matches.
			 total: the PACE_UNITs that may come so far, or 0 for all */
	FRAME_ASK,    /* a tagged receive is posted: offer again. count: offers seen so far.
			 total: 1 if it is for every tag of every context */
	FRAME_RECALL, /* the sender has ended this tagged message */
	FRAME_REFUSE, /* the receiver has ended this tagged message; total: the cause */
	FRAME_CREDIT, /* nothing but the header's credit */
	/* News. */
	FRAME_PROBE,      /* this collective has stalled at the sender */
	FRAME_ERROR_INFO, /* this collective has failed: a struct error info */
	FRAME_LOST, /* the rank in `key` is lost; step: why. total: 1 if it is known to be dead */
	FRAME_GOODBYE, /* the sender finalizes, and this is its last frame. total: 1 unless it has
			  disowned the receiver */
	FRAME_STRAGGLERS, /* entries of a straggler query */
	FRAME_AGREE,      /* a step of an agreement */
	FRAME_DEAD,       /* the rank in `key` is known to have died or finalized */
	FRAME_TYPES,
};

struct frame {
	uint32_t type : 5;
	uint32_t tagged : 1;  /* `key` is a tag, and `step` is the message's number on the link */
	uint32_t holding : 1; /* the sender has offered messages that still wait */
	uint32_t next_rail : FRAME_RAIL_BITS; /* over TCP, the connection of the next frame */
	uint32_t length : 22;                 /* of the payload */
	uint32_t step;   /* which of the collective's messages between the two ranks */
	uint32_t total;  /* bytes in an eager message */
	uint32_t credit; /* given back to the receiver of this frame */
	uint64_t context;
	uint64_t key; /* the collective's sequence number, or the tag */
	struct signature signature;
};

_Static_assert(sizeof(struct frame) == 48, "a header and 8 bytes fit a shared-memory cache line");

static inline bool frame_is_data(const struct frame *frame)
{
	return frame->type <= FRAME_DATA;
}

#endif
