/* A link carries frames to and from one peer, in order. It takes a frame's bytes when it accepts
 * the frame, unless they are lent, so no buffer of the user's is ever in the kernel's hands. */
#ifndef NET_TRANSPORT_LINK_H
#define NET_TRANSPORT_LINK_H

#include "net/wire/frame.h"
#include "runtime/base/list.h"
#include "runtime/base/span.h"

#include <stdatomic.h>
#include <sys/types.h>

enum {
	LINK_FULL = -1
};

/* A frame that is still in its link. */
struct peeked {
	struct frame frame;
	const void *payload;
	uint16_t where; /* for the link's own use */
};

/* A place in what a link has accepted, counted for each of its connections. */
struct link_position {
	uint64_t at[1 << FRAME_RAIL_BITS];
};

struct link {
	const struct link_class *class;
	struct peer *peer; /* NULL once the peer has ended: deliver no more, and await close */
	bool opening;      /* it carries frames, but init has to wait for the rest of its set-up */
	bool corked;       /* in the net's list of links to uncork */
	struct link *next_corked;
	struct list ended; /* in the net's list of links to close */
};

struct link_class {
	const char *name;
	/* Sends the header with the beginning of the payload. It sets the length, and returns that,
	 * or LINK_FULL. Data is cut at a multiple of FRAME_CUT, and any other payload goes whole.
	 * After LINK_FULL the link calls peer_flush once there is room. */
	ssize_t (*send)(struct link *, struct frame *, struct span payload);
	/* Whether what it has accepted would arrive even if it were closed now. */
	bool (*flushed)(struct link *);
	void (*close)(struct link *);

	/* Optional, both: for a link that is not always flushed. The first gives the end of what it
	 * has accepted. The second tells whether all before a position would arrive. */
	void (*position)(struct link *, struct link_position *);
	bool (*delivered)(struct link *, const struct link_position *);

	/* Optional: tells the peer, ahead of any sign of this process's end, that it is disowned.
	 */
	void (*disown)(struct link *);

	/* Optional, both. A link that has them sends up to SHORTCUT_BYTES in one frame. */
	/* Shows the next frame, unless that is lent. While there is none, it may poll up to
	 * `*spins` more times, and counts those down. `bytes` is the likely size of the payload. */
	bool (*peek)(struct link *, size_t bytes, struct peeked *, unsigned *spins);
	/* Drops the frame that it has just shown. */
	void (*pass)(struct link *, const struct peeked *);

	/* Optional: false if a frame is there, or if the peer seems to run on another core. */
	bool (*needs_core)(struct link *);

	/* Optional: finishes what the link put off with net_defer. */
	void (*uncork)(struct link *);

	/* Optional, all three: payloads that the peer reads in place. */
	bool (*can_lend)(struct link *, struct span payload);
	/* Like send. The link calls peer_returned with `*ticket` or a later one after the read. */
	ssize_t (*lend)(struct link *, struct frame *, struct span payload, uint64_t *ticket);
	/* Makes the peer discard whatever it reads of this message from now on. */
	void (*withdraw)(struct link *, const struct frame *);
};

/* What a link reports to its peer. */

/* A frame has come. A link may hand a data frame over in pieces, each as a frame of its own. If
 * the payload is lent, it is good only if `*withdrawn` is still 0 after it has been read. */
void peer_receive(struct peer *peer, const struct frame *frame, const void *payload,
		  const _Atomic uint16_t *withdrawn);

/* Where the next bytes of a data frame would merely be copied to, or an empty span. A link that
 * reads them straight there passes that address as their payload. */
struct span peer_landing(struct peer *peer, const struct frame *frame);

/* Sends what is queued. True if anything went. */
bool peer_flush(struct peer *peer);
bool peer_returned(struct peer *peer, uint64_t ticket);

/* The link has ended without a goodbye; `why` is an enum loss. If the link has proof that the peer
 * is dead, it sets the peer's `dead` first. */
void peer_broken(struct peer *peer, int why);

#endif
