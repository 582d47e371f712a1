/* What every rank, rank 0 too, says to the store in order to meet the others.
 *
 * A rank claims its number, adds its endpoint to the roster, and waits for the error info. The
 * error info is written once, by whoever first knows it: the last rank to arrive, one that finds a
 * conflict or runs out of time, or the store on behalf of one that has died. So all ranks get the
 * same one. Each then reads the roster, from its relay or from the store. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_EXCHANGE_H
#define NET_BOOTSTRAP_RENDEZVOUS_EXCHANGE_H

#include "net/bootstrap/rendezvous/address_table.h"
#include "net/bootstrap/rendezvous/table_tree.h"
#include "runtime/base/coroutine.h"

#define EXCHANGE_KEY(name) ((struct store_bytes){"tutti/" name, sizeof("tutti/" name) - 1})
#define OUTCOME_KEY EXCHANGE_KEY("outcome")

/* A status byte, then the sentence. */
struct outcome_bytes {
	char bytes[1 + ERROR_TEXT_SIZE];
};

struct store_bytes outcome_encode(struct outcome_bytes *outcome, const struct error *error);

struct rank_key {
	char text[sizeof("tutti/rank/-2147483648")];
};

/* "tutti/rank/N" holds the arrival that has claimed rank N, and "tutti/gone/N" says that it has
 * hung up. `what` is "rank" or "gone". */
struct store_bytes exchange_rank_key(struct rank_key *key, const char *what, int rank);

struct address_exchange {
	/* Set by the owner. */
	struct store_client *store; /* admitted */
	struct table_tree *tree;    /* closed; the owner closes it again afterwards */
	struct address_entry
		self;         /* with NO_RANK, the meeting fills in the next free one after 0 */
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
	bool in_table; /* it is on the roster */
	int child;     /* that it waits for as a relay */
};

/* To be called whenever the store, the relay or `overdue` has changed. If it ends and is not
 * `current`, the error is that of a meeting which was over already. */
co_result exchange_run(struct address_exchange *exchange);

#endif
