/* The rails of a TCP link: its connections, one for each network that both ranks list. Each carries
 * whole frames. A frame's header names the rail of the next, so they are read in the order sent. */
#ifndef NET_TRANSPORT_TCP_RAILS_H
#define NET_TRANSPORT_TCP_RAILS_H

#include "net/peer/peer.h"
#include "net/transport/tcp/tuning.h"

struct rail {
	struct rails *rails;
	unsigned number;
	struct watch watch; /* stopped once the connection has ended out of turn */
	uint64_t accepted;  /* bytes of all the frames that have been put on it */
	size_t start, end;  /* of what has been read and not yet handed over */
	char buffer[TCP_BUFFER_BYTES];
};

struct rails {
	struct net *net;
	struct link *link;
	/* Runs when `in` may be readable, or `out` writable. */
	void (*ready)(struct rails *, unsigned events);

	struct rail *in, *out; /* of the frames that are being read and written */
	unsigned next_out;     /* as the last frame sent has named it */
	bool wants_room;       /* on `out` */
	size_t stripe;         /* bytes sent since the last choice of a rail */
	/* A bit for each rail that the peer is known to have. The end that accepted one learns that
	 * when a header names it, so the end that dialled it names it at once. */
	unsigned usable, unnamed;
	struct rail *all[RAILS_MAX];
};

/* Both take over a connected socket. They return 0, or an errno with the socket still the caller's.
 * If this end has `dialled` the rail, it must send a frame afterwards. */
int rails_open(struct rails *rails, struct net *net, struct link *link, int fd,
	       void (*ready)(struct rails *, unsigned events));
int rails_add(struct rails *rails, unsigned number, int fd, bool dialled);
void rails_close(struct rails *rails);

static inline bool rails_are_several(const struct rails *rails)
{
	return rails->usable != 1;
}

/* Begins a frame of this size: sets `out`, and returns the rail for its header to name. */
unsigned rails_begin_frame(struct rails *rails, size_t bytes);

/* Reads on from the rail that a header has named. False if there is none. */
bool rails_follow(struct rails *rails, unsigned number);

void rails_want_room(struct rails *rails, bool wanted);

/* Whether `ready` will be called for all that is wanted. If not, no call on the rail would block.
 */
static inline bool rails_are_watched(const struct rails *rails)
{
	return rails->in->watch.slot && (!rails->wants_room || rails->out->watch.slot);
}

/* Has every rail end after what has come on it. */
void rails_stop_reading(struct rails *rails);

/* Stops the reports of connections that have ended. */
void rails_stop_watching(struct rails *rails);

/* Whether the peer's host has acknowledged the rail's bytes up to `position`. The last `unsent` of
 * those that it has accepted are not in the kernel yet. */
bool rail_has_delivered(const struct rail *rail, size_t unsent, uint64_t position);

/* Whether the peer's host has acknowledged all bytes. */
bool rails_are_drained(const struct rails *rails);
/* Whether it has left those of any rail unanswered for the host timeout. */
bool rails_are_silent(const struct rails *rails);

#endif
