/* A rail is one of a TCP link's connections: there is one for each network that both ranks list.
 * Each carries whole frames. A header names the rail of the next frame, which keeps them in
 * order. */
#ifndef NET_TRANSPORT_TCP_RAILS_H
#define NET_TRANSPORT_TCP_RAILS_H

#include "net/peer/peer.h"
#include "net/secret/tls.h"
#include "net/transport/tcp/tuning.h"

struct rail {
	struct rails *rails;
	unsigned number;
	struct byte_stream stream;
	struct watch watch; /* stopped if the connection ends while another rail is read */
	/* Counts the bytes of the frames that are assigned to this rail. It starts at the link's
	 * position when the session began, so it never falls below that of an earlier session. */
	uint64_t accepted;
	size_t start, end; /* the bytes in `buffer` that are not delivered yet */
	char buffer[TCP_BUFFER_BYTES];
};

/* The rails of one session. */
struct rails {
	struct net *net;
	/* Runs when `in` may be readable, or `out` writable. */
	void (*ready)(struct rails *, unsigned events);
	/* Runs when a usable rail other than `in` has failed with an errno. */
	void (*failed)(struct rail *, int code);
	int64_t encryption_ns; /* spent on all sessions */

	unsigned first;        /* the rail with which the session began */
	struct rail *in, *out; /* the rails that are being read and written */
	unsigned next_out;     /* the rail that the last header sent has named */
	bool wants_room;       /* `out` is watched for POLLOUT */
	bool long_path;        /* most of a rail's backlog is on its way, and delays nothing */
	size_t stripe;         /* bytes sent since a rail was last chosen */
	/* Bit masks. A rail is `usable` once the peer is known to have it. The acceptor learns that
	 * when a header names the rail, so the dialler names its `unnamed` rails at once. */
	unsigned usable, unnamed;
	struct rail *all[RAILS_MAX];
};

/* Takes over a connected stream and returns 0, or returns an errno and leaves it open. A session's
 * first rail is usable from the start. If this end has `dialled` a further rail, it must send a
 * frame afterwards. `position` is where the session began. */
int rails_add(struct rails *rails, unsigned number, struct byte_stream stream, bool dialled,
	      uint64_t position);
/* Closes all rails, which ends the session. */
void rails_close(struct rails *rails);

static inline struct rail *rails_usable(const struct rails *rails, unsigned number)
{
	return rails->usable >> number & 1 ? rails->all[number] : NULL;
}

static inline bool rails_are_several(const struct rails *rails)
{
	return rails->usable & (rails->usable - 1);
}

/* Starts a frame of this size: sets `out`, and returns the `next_rail` for its header. */
unsigned rails_begin_frame(struct rails *rails, size_t bytes);

/* Switches reading to the rail that a header has named. Returns false if there is no such rail. */
bool rails_follow(struct rails *rails, unsigned number);

void rails_want_room(struct rails *rails, bool wanted);

/* Whether `ready` will report all wanted events. If not, the rail has ended and never blocks. */
static inline bool rails_are_watched(const struct rails *rails)
{
	return rails->in->watch.slot && (!rails->wants_room || rails->out->watch.slot);
}

/* Shuts every rail down for reading, so that each returns EOF after the data that has arrived. */
void rails_stop_reading(struct rails *rails);

/* Whether the peer's host has acknowledged the rail's bytes up to `position`. The last `unsent` of
 * the accepted bytes have not been passed to the stream yet. */
bool rail_has_delivered(const struct rail *rail, size_t unsent, uint64_t position);

/* Whether the peer's host has acknowledged all bytes. */
bool rails_are_drained(const struct rails *rails);

#endif
