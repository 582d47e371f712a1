/* A link is one transport's connection to one peer, and it carries frames in order. A frame is
 * posted to a link, and completes either at once or later. */
#ifndef NET_PEER_LINK_H
#define NET_PEER_LINK_H

#include "net/wire/frame.h"
#include "runtime/base/list.h"
#include "runtime/base/span.h"

#include <stdatomic.h>
#include <sys/types.h>

enum {
	LINK_FULL = -1
};

/* What the sender allows a link to do with one frame. A link may ignore any of these. */
enum {
	POST_MORE = 1,  /* net_push follows, so the peer need not be woken until then */
	POST_BATCH = 2, /* the frame may wait for the transport's next poll or `flush` */
	POST_KEEP = 4,  /* the payload may stay in use after the post has returned */
};

struct post {
	struct span payload;
	unsigned flags;
	uint64_t content; /* the same number means the same bytes; 0 if unknown */
	/* The link sets this if it keeps the payload. It calls peer_completed with this ticket or a
	 * later one once the payload is free. */
	uint64_t ticket;
};

/* A frame that is still in its link. */
struct peeked {
	struct frame frame;
	const void *payload;
	uint16_t where; /* for the link's own use */
};

/* How much a link has accepted, counted for each of its connections. */
struct link_position {
	uint64_t at[1 << FRAME_RAIL_BITS];
};

struct link {
	const struct link_class *class;
	struct peer *peer; /* NULL once the peer has ended: deliver no more, and await close */
	bool opening;      /* it carries frames, but init has to wait for the rest of its set-up */
	bool deferred;     /* it is in the net's list for net_push */
	struct link *next_deferred;
	struct list ended; /* in the net's list of links to close */
};

struct link_class {
	const char *name;
	/* A payload of up to this size is never cut, and completes at once on this host. */
	size_t immediate_bytes;
	/* From this size on, keeping a payload is quicker than copying it. 0 if it never is. */
	size_t zero_copy_bytes;

	/* Posts the header with the beginning of the payload. It sets the frame's length and
	 * returns it, or returns LINK_FULL and calls peer_flush once there is room. Only data
	 * frames are cut, and only at a multiple of FRAME_CUT. */
	ssize_t (*post)(struct link *, struct frame *, struct post *);
	void (*close)(struct link *);
	/* For a link that has called link_defer: wakes the peer. */
	void (*push)(struct link *);

	/* For a link with `zero_copy_bytes`. The first tells whether it can keep this memory. The
	 * second frees every kept payload of the frame's message at once, and makes the peer
	 * discard what it reads of them. A link that cannot cancel must not keep a payload. */
	bool (*can_keep)(struct link *, struct span payload);
	void (*cancel)(struct link *, const struct frame *);

	/* For a link that could lose accepted frames if it were closed. The first gives the end of
	 * what it has accepted, the second tells whether everything before a position is safe, and
	 * the third whether everything is. */
	void (*position)(struct link *, struct link_position *);
	bool (*delivered)(struct link *, const struct link_position *);
	bool (*flushed)(struct link *);

	/* Optional: makes sure that the peer never takes this process's end as proof of its death.
	 */
	void (*disown)(struct link *);

	/* For a link whose frames can be read in place. The first shows the next frame, unless its
	 * sender has kept the payload. While there is no frame it spins, and counts `*spins` down
	 * to 0. `bytes` is the likely size of the payload. The second consumes the frame just
	 * shown. */
	bool (*peek)(struct link *, size_t bytes, struct peeked *, unsigned *spins);
	void (*consume)(struct link *, const struct peeked *);
	/* Optional: false if a frame is waiting, or if the peer seems to run on another core. */
	bool (*needs_core)(struct link *);
};

#endif
