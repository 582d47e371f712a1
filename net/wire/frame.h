/* The wire format. A link carries frames in order, each a header and a bounded payload. The
 * handshake has checked that both ends have the same byte order and protocol version. */
#ifndef NET_WIRE_FRAME_H
#define NET_WIRE_FRAME_H

#include <stdbool.h>
#include <stdint.h>

enum {
	PROTOCOL_VERSION = 2,       /* see version.h */
	CONTROL_PAYLOAD_MAX = 8448, /* one bit for each of 65,536 ranks, and a little more */
	SIGNED_OTHER = 15,          /* in a signature: a type or reduction that is not built in */
	FRAME_CUT = 64,             /* messages are split only at multiples of this many bytes */
	PACE_UNIT = 65536,          /* bytes; the unit of the limit in a FRAME_READY */
};

/* The arguments that must be equal on all ranks of a collective. Every frame of the collective
 * carries them. A tagged (point-to-point) message uses only `count` and `type`. */
struct signature {
	uint64_t count;
	uint32_t digest; /* a hash of other arguments, such as uneven counts; 0 if there are none */
	uint16_t root;
	uint8_t kind : 5;
	uint8_t negotiation : 1; /* may differ between ranks: see gpu/negotiation.h */
	uint8_t precise : 1;
	uint8_t pairwise : 1; /* `count` applies to one pair of ranks, not to the whole call */
	uint8_t type : 4;
	uint8_t op : 4;
};

enum frame_type {
	/* A message is sent either eagerly, on credit (see peer.h), or by rendezvous, in which
	 * OFFER and READY are what MPI calls RTS and CTS. Either is dropped if nothing matches
	 * it. */
	FRAME_EAGER, /* the first bytes of an eager message */
	FRAME_DATA,  /* further bytes of an eager message, or any bytes of a rendezvous */
	FRAME_OFFER, /* the sender has a message waiting */
	FRAME_READY, /* a receive is posted. total: the PACE_UNITs allowed so far, or 0 for all */
	/* A tagged receive is posted, so the sender should repeat its OFFER. signature.count: the
	 * offers seen so far. total: 1 to ask for every tag of every context. */
	FRAME_ASK,
	FRAME_RECALL, /* the sender has cancelled this tagged message */
	FRAME_REFUSE, /* the receiver rejects this tagged message. total: an enum cause */
	FRAME_CREDIT, /* only returns credit */
	/* Failure handling. A `key` that names a process is its identity: see peer_table.h. */
	FRAME_PROBE,      /* this collective has stalled at the sender, which asks if it failed */
	FRAME_ERROR_INFO, /* this collective has failed; the payload is a struct error_info */
	FRAME_LOST,    /* `key` is lost. step: an enum loss. total: see below. payload: a reason */
	FRAME_GOODBYE, /* the last frame, on finalize. total: 0 if the receiver is disowned */
	FRAME_STRAGGLERS, /* the payload is an array of struct query_answer */
	FRAME_AGREE,      /* step: an enum agreement_step. The payload is a struct tally */
	FRAME_DEAD,       /* `key` is known to have died or finalized */
	FRAME_DEPARTED, /* the payload has a bit for each member that is known to have finalized */
	FRAME_PING_REQUEST, /* asks the receiver whether it can reach the host of `key` */
	FRAME_PING_REPLY,   /* total: 1 if it can */
	FRAME_REVOKE,  /* `key` has revoked the context. total: 1 to recover. payload: a reason */
	FRAME_WAITING, /* a process is waiting to join the context */
	FRAME_BYPASS,  /* total: the enum bypass_state that a tagged message has reached */
	FRAME_TYPES,
	FRAME_TRANSPORT = 30, /* for the link's `control`, which alone gives it a meaning */
};

/* The steps of a message whose payload takes another way than the link: see p2p/bypass.h. */
enum bypass_state {
	BYPASS_NONE,
	BYPASS_POSSIBLE, /* this end could take another way */
	BYPASS_MATCHED,  /* so could the other */
	BYPASS_READY,    /* the receiver's buffer may be written */
	BYPASS_STARTED,  /* the sender has begun. signature.count: its number for the transfer */
	BYPASS_DONE      /* the receiver has the payload */
};

/* The bits of `total` in a FRAME_LOST. */
enum {
	LOST_DEAD = 1,  /* the rank is proven dead */
	LOST_ALONE = 2, /* no other host has confirmed that the rank cannot be reached */
};

struct frame {
	uint32_t type : 5;
	uint32_t tagged : 1;  /* `key` is a tag, and `step` is the message's number on the link */
	uint32_t holding : 1; /* the sender has rendezvous sends waiting for this peer */
	uint32_t length : 25; /* of the payload */
	uint32_t step;        /* numbers a collective's messages from one rank to another */
	uint32_t total;       /* the size of an eager message; for other types, see above */
	uint32_t credit;      /* credit that is returned to the receiver of this frame */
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
