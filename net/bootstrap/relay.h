/* Passes the roster down a tree, so that what rank 0 sends does not grow with the square of the
 * size. Relays are only a saving: a rank whose relay fails it reads the roster from rank 0. */
#ifndef NET_BOOTSTRAP_RELAY_H
#define NET_BOOTSTRAP_RELAY_H

#include "net/store/store_client.h"
#include "net/store/store_server.h"

struct relay {
	/* Set by the owner. `changed` runs from the loop, and may close the relay. */
	struct loop *loop;
	struct credentials credentials; /* the job's secret, as a token */
	union address listener;         /* without a port */
	struct port_range ports;
	int64_t patience; /* with a parent, and again with the children */
	void (*changed)(struct relay *);

	bool overdue; /* since the last relay_fetch or relay_serve */
	struct timer timer;
	struct store_client parent;
	uint64_t parents_nonce;
	bool asked, waited;
	struct store_server server;
	bool serving;
};

/* The rank that passes the roster to this one. For 0 and its children that is 0. */
int relay_parent(int rank);
/* The first child of `rank` after `child`, which starts as the rank itself. -1 after the last. */
int relay_next_child(int rank, int child, int size);

/* Starts to listen for children. Returns the port, or 0 if it cannot. */
int relay_listen(struct relay *relay);
/* `nonce` is from this rank's endpoint. It keeps out the children of an earlier holder of the port.
 */
void relay_serve(struct relay *relay, uint64_t nonce, struct store_bytes roster);

void relay_fetch(struct relay *relay, const union address *parent, uint64_t nonce);
/* True once the fetch is over. The roster is empty after a failure, and else lasts until the loop
 * next runs. */
bool relay_fetched(struct relay *relay, struct store_bytes *roster);

/* It can then be used again. Harmless on a relay that is all zero. */
void relay_close(struct relay *relay);

#endif
