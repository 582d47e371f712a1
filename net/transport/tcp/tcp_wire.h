/* What travels over a TCP link. Each direction is one stream of bytes that outlives the connections
 * which carry it. A frame's number is its position in that stream. */
#ifndef NET_TRANSPORT_TCP_TCP_WIRE_H
#define NET_TRANSPORT_TCP_TCP_WIRE_H

#include "net/wire/frame.h"

/* The frame's payload follows it. */
struct tcp_header {
	uint64_t received; /* acknowledges the other direction up to this position */
	uint32_t position; /* the low bits of this header's own position */
	uint8_t next_rail; /* the connection on which the next header comes */
	uint8_t ack_only;  /* `frame` is empty, and asks for no acknowledgement */
	uint8_t ack_soon;  /* the sender has borrowed the payload, and saves a copy if told at once
			    */
	uint8_t unused;
	struct frame frame;
};

/* A session is the set of connections that a link uses between two failures. To start one, each end
 * tells the other where it stands, and then sends again whatever the other lacks. */
struct resumption {
	uint64_t received; /* the position from which this end needs the peer's bytes */
	/* The end of this end's own bytes. Those before it all come on the session's first
	 * connection, whatever their headers name. */
	uint64_t accepted;
	uint32_t session;  /* the number of the last session; in an answer, that of the new one */
	uint32_t liveness; /* 1 + the rail of this end's liveness connection, or 0 if it has none */
};

#endif
