/* Validates the entries of the address table, turns them into endpoints, and says who passes the
 * table to whom. */
#include "net/bootstrap/rendezvous/address_table.h"

#include "net/bootstrap/tuning.h"
#include "runtime/base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
	MISSING_NAMED = 32 /* so many fit an error's text */
};

_Static_assert(sizeof(struct address_entry) * WORLD_SIZE_MAX <= STORE_VALUE_MAX,
	       "the address table fits one value");

struct address_entry_text address_entry_text(const struct address_entry *entry)
{
	struct address_entry_text result;

	(void)snprintf(result.text, sizeof(result.text), "rank %hu (%.47s, pid %d)",
		       (uint16_t)entry->rank, entry->endpoint.hostname, entry->endpoint.pid);
	return result;
}

static tutti_status malformed(struct error *error, const char *what)
{
	return error_set(error, TUTTI_INVALID, "the store holds %s, which no rank would put there",
			 what);
}

tutti_status address_entry_read(struct address_entry *entry, struct store_bytes bytes,
				struct error *error)
{
	if (bytes.size != sizeof(*entry))
		return malformed(error, "an address of the wrong size");
	memcpy(entry, bytes.data, sizeof(*entry));

	const struct endpoint *endpoint = &entry->endpoint;
	if (entry->size > WORLD_SIZE_MAX || entry->rank < 0 || entry->rank >= entry->size)
		return malformed(error, "an address for a rank outside the world");
	if (!memchr(endpoint->hostname, '\0', sizeof(endpoint->hostname)))
		return malformed(error, "an address whose host name has no end");
	if (!endpoint_has_known_addresses(endpoint))
		return malformed(error, "an unknown kind of address");
	return TUTTI_OK;
}

union address address_entry_address(const struct address_entry *entry, const union address *master,
				    int port)
{
	union address address =
		address_is_wildcard(&entry->endpoint.tcp) ? *master : entry->endpoint.tcp;

	address_set_port(&address, port);
	return address;
}

/* A bit for each rank. */
struct ranks_seen {
	uint8_t bits[WORLD_SIZE_MAX / CHAR_BIT];
};

static bool was_seen(const struct ranks_seen *seen, int rank)
{
	return seen->bits[rank / CHAR_BIT] >> rank % CHAR_BIT & 1;
}

static tutti_status read_nth(struct address_entry *entry, struct store_bytes table, size_t index,
			     int size, struct ranks_seen *seen, struct error *error)
{
	const char *bytes = (const char *)table.data + index * sizeof(*entry);

	if (address_entry_read(entry, (struct store_bytes){bytes, sizeof(*entry)}, error))
		return error->status;
	if (entry->size != size || was_seen(seen, entry->rank))
		return malformed(error, "an address that does not belong to this world");
	seen->bits[entry->rank / CHAR_BIT] |= 1 << entry->rank % CHAR_BIT;
	return TUTTI_OK;
}

static tutti_status fill_endpoints(struct endpoint *endpoints, struct store_bytes table, int size,
				   const union address *master, struct error *error)
{
	struct address_entry entry, on_loopback = {0}, elsewhere = {0};
	struct ranks_seen seen = {0};

	for (int i = 0; i < size; i++) {
		if (read_nth(&entry, table, (size_t)i, size, &seen, error))
			return error->status;
		if (address_is_loopback(&entry.endpoint.tcp))
			on_loopback = entry;
		if (!entry.on_root_host)
			elsewhere = entry;

		endpoints[entry.rank] = entry.endpoint;
		endpoints[entry.rank].tcp =
			address_entry_address(&entry, master, address_port(&entry.endpoint.tcp));
	}
	if (on_loopback.size && elsewhere.size)
		return error_set(
			error, TUTTI_INVALID,
			"%s listens on loopback, but %s is not on rank 0's host; set "
			"TUTTI_IFNAME and TUTTI_ADDRESS so that all hosts reach it, or unset them",
			address_entry_text(&on_loopback).text, address_entry_text(&elsewhere).text);
	return TUTTI_OK;
}

struct endpoint *address_table_read(struct store_bytes table, int size, const union address *master,
				    struct error *error)
{
	if (table.size != (size_t)size * sizeof(struct address_entry)) {
		malformed(error, "the wrong number of addresses");
		return NULL;
	}

	struct endpoint *endpoints = memory_zalloc((size_t)size, sizeof(*endpoints));
	if (!endpoints)
		error_set(error, TUTTI_NO_MEMORY, "out of memory for the addresses of %d ranks",
			  size);
	else if (fill_endpoints(endpoints, table, size, master, error) == TUTTI_OK)
		return endpoints;
	memory_free(endpoints);
	return NULL;
}

void address_table_name_missing(struct store_bytes table, int size, struct error *error)
{
	struct ranks_seen seen = {0};
	struct address_entry entry;
	struct error ignored;
	int missing = size, named = 0;

	for (size_t i = 0; i < table.size / sizeof(entry); i++)
		missing -= read_nth(&entry, table, i, size, &seen, &ignored) == TUTTI_OK;
	for (int rank = 0; rank < size && named < MISSING_NAMED; rank++) {
		if (was_seen(&seen, rank))
			continue;
		named++;
		error_append(error, "%srank %d",
			     named == 1         ? ""
			     : named == missing ? " and "
						: ", ",
			     rank);
	}
	if (named < missing)
		error_append(error, " and %d more", missing - named);
	error_append(error, missing ? " never arrived" : "the last rank arrived just too late");
}

/* The place value of the rank's last non-zero digit. */
static int last_place(int rank)
{
	int place = 1;

	while (rank / place % TABLE_TREE_RADIX == 0)
		place *= TABLE_TREE_RADIX;
	return place;
}

int table_tree_parent(int rank)
{
	return rank ? rank - rank % (last_place(rank) * TABLE_TREE_RADIX) : 0;
}

int table_tree_next_child(int rank, int child, int size)
{
	int next = child + (child == rank ? 1 : last_place(child));

	return next < size && table_tree_parent(next) == rank ? next : -1;
}
