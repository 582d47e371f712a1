/* The address table, to which each rank appends its entry in rank 0's store. Everything that is
 * read back from the store is validated here. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_ADDRESS_TABLE_H
#define NET_BOOTSTRAP_RENDEZVOUS_ADDRESS_TABLE_H

#include "net/bootstrap/endpoint.h"
#include "net/store/store_wire.h"

/* What a rank puts in the store. It has no padding. */
struct address_entry {
	struct endpoint endpoint;
	int32_t rank, size;
	uint16_t on_root_host; /* 1 if it runs on rank 0's host, else 0 */
	uint16_t elastic;      /* 1 if TUTTI_ELASTIC is on, else 0 */
	uint32_t tree_port;    /* at the endpoint's address, or 0 */
};

struct address_entry_text {
	char text[sizeof("rank 65535 (, pid -2147483648)") +
		  sizeof(((struct endpoint *)0)->hostname)];
};

/* As "rank 3 (node7, pid 4410)". */
struct address_entry_text address_entry_text(const struct address_entry *entry);

tutti_status address_entry_read(struct address_entry *entry, struct store_bytes bytes,
				struct error *error);

/* The entry's address with that port, as seen by a rank that has reached rank 0 at `master`. */
union address address_entry_address(const struct address_entry *entry, const union address *master,
				    int port);

/* The endpoints in rank order, which the caller frees, or NULL. `master` is the address at which
 * this rank has reached rank 0's host; it replaces the wildcard address of the ranks there. */
struct endpoint *address_table_read(struct store_bytes table, int size, const union address *master,
				    struct error *error);

/* Appends to the error the ranks that are not in the table. */
void address_table_name_missing(struct store_bytes table, int size, struct error *error);

/* The table is passed down a tree, so that what rank 0 sends does not grow with the square of the
 * size. A rank's parent is the rank with its last non-zero digit cleared, in base TABLE_TREE_RADIX,
 * so most ranks read from their own host or from one nearby. Rank 0 is its own parent. */
int table_tree_parent(int rank);
/* The first child of `rank` after `child`, which starts as the rank itself. -1 after the last. */
int table_tree_next_child(int rank, int child, int size);

#endif
