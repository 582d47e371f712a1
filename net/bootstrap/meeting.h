/* What every rank, rank 0 too, says to the store in order to meet the others.
 *
 * A rank claims its number, adds its endpoint to the roster, and waits for the error info. The
 * error info is written once, by whoever first knows it: the last rank to arrive, one that finds a
 * conflict or runs out of time, or the store on behalf of one that has died. So all ranks get the
 * same one. Each then reads the roster, from its relay or from the store. */
#ifndef NET_BOOTSTRAP_MEETING_H
#define NET_BOOTSTRAP_MEETING_H

#include "net/bootstrap/relay.h"
#include "net/bootstrap/roster.h"
#include "runtime/base/coroutine.h"

#define MEETING_KEY(name) ((struct store_bytes){"tutti/" name, sizeof("tutti/" name) - 1})
#define ERROR_INFO_KEY MEETING_KEY("verdict")

/* A status byte, then the sentence. */
struct error_info_bytes {
	char bytes[1 + ERROR_TEXT_SIZE];
};

struct store_bytes error_info_encode(struct error_info_bytes *error_info,
				     const struct error *error);

struct rank_key {
	char text[sizeof("tutti/rank/-2147483648")];
};

/* "tutti/rank/N" holds the arrival that has claimed rank N, and "tutti/gone/N" says that it has
 * hung up. `what` is "rank" or "gone". */
struct store_bytes meeting_rank_key(struct rank_key *key, const char *what, int rank);

struct meeting {
	/* Set by the owner. */
	struct store_client *store; /* admitted */
	struct relay *relay;        /* closed; the owner closes it again afterwards */
	struct arrival self;  /* with NO_RANK, the meeting fills in the next free one after 0 */
	union address master; /* the far end of the store's connection */
	int64_t timeout_ms;   /* for messages */
	bool overdue;         /* the deadline has passed */

	/* The outcome. An error that the owner sets beforehand is reported to the others. */
	struct error error;
	struct endpoint *endpoints; /* once it has them, nothing that follows is a failure */
	bool current;               /* the store was still waiting for ranks when this one came */

	int line;
	struct {
		int line;
	} step;        /* of the coroutine that is being called */
	bool enrolled; /* it is on the roster */
	int child;     /* that it waits for as a relay */
};

/* To be called whenever the store, the relay or `overdue` has changed. If it ends and is not
 * `current`, the error is that of a meeting which was over already. */
co_result meeting_run(struct meeting *meeting);

#endif
