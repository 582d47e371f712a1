/* Passes the address table down a tree, so that what rank 0 sends does not grow with the square of
 * the size. The tree is only an optimization: a rank whose parent fails reads from rank 0. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_TABLE_TREE_H
#define NET_BOOTSTRAP_RENDEZVOUS_TABLE_TREE_H

#include "net/store/store_client.h"
#include "net/store/store_server.h"

struct table_tree {
	/* Set by the owner. `changed` runs from the loop, and may close the tree. */
	struct loop *loop;
	struct credentials credentials; /* the job's secret, as a token */
	union address listener;         /* without a port */
	struct port_range ports;
	int64_t timeout; /* with a parent, and again with the children */
	void (*changed)(struct table_tree *);

	bool overdue; /* the last fetch or serve has timed out */
	struct timer timer;
	struct store_client parent;
	uint64_t parents_nonce;
	int line;
	struct store_server server;
};

/* The rank that passes the table to this one. For rank 0 and its children that is 0. */
int table_tree_parent(int rank);
/* The first child of `rank` after `child`, which starts as the rank itself. -1 after the last. */
int table_tree_next_child(int rank, int child, int size);

/* Starts to listen for children. Returns the port, or 0 if it cannot. */
int table_tree_listen(struct table_tree *tree);
/* `nonce` is from this rank's endpoint. It keeps out the children of an earlier holder of the port.
 */
void table_tree_serve(struct table_tree *tree, uint64_t nonce, struct store_bytes table);

void table_tree_fetch(struct table_tree *tree, const union address *parent, uint64_t nonce);
/* Returns true once the fetch is over. The table is empty after a failure, and otherwise is valid
 * until the loop next runs. */
bool table_tree_fetched(struct table_tree *tree, struct store_bytes *table);

/* The tree can be used again afterwards. Harmless on a tree that is all zero. */
void table_tree_close(struct table_tree *tree);

#endif
