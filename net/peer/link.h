/* A link is one transport's connection to one peer, and carries frames in order. A frame that is
 * posted to a link completes, which frees its payload, either at once or later. */
#ifndef NET_PEER_LINK_H
#define NET_PEER_LINK_H

#include "net/wire/frame.h"
#include "runtime/base/list.h"
#include "runtime/base/span.h"

#include <stdatomic.h>
#include <sys/types.h>
#include <tutti/observe.h>

enum {
	LINK_FULL = -1
};

/* What the sender allows a link to do with one frame. A link may ignore any of these. */
enum {
	POST_MORE = 1,  /* the caller will call net_push, so waking the peer can wait until then */
	POST_BATCH = 2, /* the frame may wait for the transport's next poll or `flush` */
	POST_KEEP = 4,  /* zero-copy send: the link may use the payload after `post` has returned */
};

struct post {
	struct span payload;
	unsigned flags;
	uint64_t content; /* posts with equal numbers have equal payloads; 0 if unknown */
	/* If this is set, the link may leave its copy to a batch, which keeps the waiter pending
	 * until the copy is made. */
	struct waiter *waiter;
	/* The link sets this if it keeps the payload. Once the payload is free, the link calls
	 * peer_completed with this ticket or a higher one. */
	uint64_t ticket;
};

/* A received frame that is read in place, before it is consumed from its link. */
struct peeked {
	struct frame frame;
	const void *payload;
	uint16_t where; /* for the link's own use */
};

/* How much a link has accepted for sending, in counts that only grow. Their meaning is the link's.
 */
struct link_position {
	uint64_t at[10];
};

/* What a link has measured of the way to its peer. A field is 0 if it is not known. */
struct link_path {
	int64_t round_trip;       /* the shortest, in nanoseconds */
	uint64_t bandwidth_delay; /* that times the recent throughput, in bytes */
};

struct link {
	const struct link_class *class;
	struct peer *peer; /* NULL once the peer has ended; the link must then deliver nothing */
	bool opening;      /* the link works, but init must wait for the rest of its set-up */
	bool switching;    /* likewise, for the transport that has taken the link over */
	bool deferred;     /* the link is in net->deferred */
	struct link *next_deferred;
	struct list ended; /* in net->ended */
};

struct link_class {
	const char *name;
	const struct link_class *base; /* if a transport has taken the link over: its first class */
	/* A payload of up to this size is never split, and is always copied inside `post`. */
	size_t immediate_bytes;
	/* From this size on, a zero-copy send is faster than a copy. 0 if it never is. */
	size_t zero_copy_bytes;
	/* From this size on, the link may keep any payload, because it can copy it later. 0 if it
	 * cannot. */
	size_t borrow_bytes;
	/* A received payload stays valid until the loop's batch of copies has run. */
	bool batches;

	/* Sends the header and as much of the payload as fits, sets frame->length to that size and
	 * returns it. Only data frames are split, at a multiple of FRAME_CUT. A full link returns
	 * LINK_FULL, and calls peer_flush once it has room. */
	ssize_t (*post)(struct link *, struct frame *, struct post *);
	void (*close)(struct link *);
	/* Optional. Handles a FRAME_TRANSPORT, and returns false if that is malformed. */
	bool (*control)(struct link *, const struct frame *, const void *payload);
	/* Wakes the peer. Only a link that calls link_defer needs this. */
	void (*push)(struct link *);

	/* For zero-copy sends. `can_keep` tells whether the link can send from this memory.
	 * `cancel` at once releases every kept payload of the frame's message, and sees to it
	 * that the peer uses no bytes that are written there later. A link that cannot cancel must
	 * not keep a payload. */
	bool (*can_keep)(struct link *, struct span payload);
	void (*cancel)(struct link *, const struct frame *);
	/* For a link that borrows: copies all kept payloads, and calls peer_completed. */
	void (*settle)(struct link *);

	/* For a link that loses accepted frames if it is closed too early. `position` reports how
	 * much it has accepted, `delivered` tells whether everything before a position would
	 * survive a close, and `flushed` whether everything would. */
	void (*position)(struct link *, struct link_position *);
	bool (*delivered)(struct link *, const struct link_position *);
	bool (*flushed)(struct link *);
	/* Optional. Whether the way to the peer's host is out, and may yet come back. */
	bool (*stalled)(struct link *);

	/* Optional: tells the peer that the link's end will not prove this process dead. */
	void (*disown)(struct link *);

	/* Optional: fills in the counters that only the link knows. */
	void (*count)(const struct link *, tutti_link_counters *);

	/* Optional, for a link between hosts. */
	struct link_path (*path)(const struct link *);

	/* For a link whose frames can be read in place. `peek` returns the next frame, unless that
	 * is a zero-copy send, and spins for one while it counts `*spins` down to 0. `bytes` is the
	 * expected payload size. `consume` removes the frame that `peek` returned. */
	bool (*peek)(struct link *, size_t bytes, struct peeked *, unsigned *spins);
	void (*consume)(struct link *, const struct peeked *);
	/* Optional: true if the peer may be waiting for this core, so that yielding helps. */
	bool (*needs_core)(struct link *);
};

#endif
