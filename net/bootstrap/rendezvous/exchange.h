/* The requests with which every rank, including rank 0, exchanges addresses through the store.
 *
 * A rank claims its number, appends its endpoint to the address table, and waits for the outcome.
 * The outcome is written once, by whoever knows it first: the last rank to arrive, a rank that
 * finds a conflict or times out, or the store on behalf of a rank that has died. So all ranks get
 * the same outcome. Each then reads the table, from its parent in the tree or from the store. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_EXCHANGE_H
#define NET_BOOTSTRAP_RENDEZVOUS_EXCHANGE_H

#include "net/bootstrap/rendezvous/address_table.h"
#include "net/store/store_client.h"
#include "net/store/store_server.h"
#include "runtime/base/coroutine.h"

#define EXCHANGE_KEY(name) ((struct store_bytes){"tutti/" name, sizeof("tutti/" name) - 1})
#define OUTCOME_KEY EXCHANGE_KEY("outcome")

/* An outcome is the start of a struct error, up to the end of its text. */
struct store_bytes outcome_encode(const struct error *error);
void outcome_decode(struct store_bytes outcome, struct error *error);

struct rank_key {
	char text[sizeof("tutti/rank/-2147483648")];
};

/* "tutti/rank/N" holds the entry of the process that has claimed rank N, and "tutti/gone/N" exists
 * once that process has disconnected. `what` is "rank" or "gone". */
struct store_bytes exchange_rank_key(struct rank_key *key, const char *what, int rank);

struct address_exchange {
	/* Set by the owner. */
	struct store_client *store; /* admitted; its `changed` also reports events of the tree */
	union address listener;     /* where to listen for children in the tree, without a port */
	struct port_range ports;
	struct address_entry self; /* NO_RANK is replaced by the next free rank */
	union address master;      /* the far end of the store's connection */
	int64_t timeout_ms;        /* for messages */
	bool overdue;              /* the deadline has passed */

	/* The outcome. An error that the owner sets beforehand is reported to the others. */
	struct error error;
	struct endpoint *endpoints; /* once they are set, no later error counts */
	bool current;               /* the store was still waiting for ranks when this one came */

	int line;
	struct {
		int line;
	} step, fetch; /* of the coroutine that is being called, and of one that it calls */
	bool in_table; /* this rank's entry has been appended */

	/* A rank with children runs a small store whose only key is the nonce of its endpoint. That
	 * keeps out the children of an earlier holder of the port. */
	struct store_server children;
	struct store_client parent;
	struct credentials tree_credentials; /* the job's secret, as a token */
	struct timer tree_timer; /* limits the wait for the parent, and then for the children */
	bool tree_overdue;
	uint64_t parents_nonce;
	int child; /* the child that this rank is waiting for */
};

/* Call it whenever the store or `overdue` has changed. If it ends without `current`, the
 * error belongs to an earlier round, which was already over. */
co_result exchange_run(struct address_exchange *x);
/* Closes the connections of the tree. Harmless on an exchange that is all zero. */
void exchange_close(struct address_exchange *x, struct loop *loop);

#endif
