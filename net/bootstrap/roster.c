/* Checks arrivals, and turns them into endpoints. */
#include "net/bootstrap/roster.h"

#include "runtime/base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
	MISSING_NAMED = 32 /* so many fit an error's text */
};

_Static_assert(sizeof(struct arrival) * WORLD_SIZE_MAX <= STORE_VALUE_MAX, "a roster is one value");

struct arrival_text arrival_text(const struct arrival *arrival)
{
	struct arrival_text result;

	(void)snprintf(result.text, sizeof(result.text), "rank %hu (%.47s, pid %d)",
		       (uint16_t)arrival->rank, arrival->endpoint.hostname, arrival->endpoint.pid);
	return result;
}

static tutti_status malformed(struct error *error, const char *what)
{
	return error_set(error, TUTTI_INVALID, "the store holds %s, which no rank would put there",
			 what);
}

static bool is_of_known_kind(const union address *address)
{
	int family = address->any.sa_family;

	return family == AF_UNSPEC || family == AF_INET || family == AF_INET6;
}

tutti_status arrival_read(struct arrival *arrival, struct store_bytes bytes, struct error *error)
{
	if (bytes.size != sizeof(*arrival))
		return malformed(error, "a card of the wrong size");
	memcpy(arrival, bytes.data, sizeof(*arrival));

	const struct endpoint *endpoint = &arrival->endpoint;
	if (arrival->size > WORLD_SIZE_MAX || arrival->rank < 0 || arrival->rank >= arrival->size)
		return malformed(error, "a card for a rank outside the world");
	if (!memchr(endpoint->hostname, '\0', sizeof(endpoint->hostname)))
		return malformed(error, "a card whose host name has no end");
	if (!is_of_known_kind(&endpoint->tcp) || !is_of_known_kind(&endpoint->tcp_other))
		return malformed(error, "a card with an unknown kind of address");
	return TUTTI_OK;
}

union address arrival_address(const struct arrival *arrival, const union address *master, int port)
{
	union address address =
		address_is_wildcard(&arrival->endpoint.tcp) ? *master : arrival->endpoint.tcp;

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

static tutti_status read_nth(struct arrival *arrival, struct store_bytes roster, size_t index,
			     int size, struct ranks_seen *seen, struct error *error)
{
	const char *bytes = (const char *)roster.data + index * sizeof(*arrival);

	if (arrival_read(arrival, (struct store_bytes){bytes, sizeof(*arrival)}, error))
		return error->status;
	if (arrival->size != size || was_seen(seen, arrival->rank))
		return malformed(error, "a card that does not belong to this world");
	seen->bits[arrival->rank / CHAR_BIT] |= 1 << arrival->rank % CHAR_BIT;
	return TUTTI_OK;
}

static tutti_status fill_endpoints(struct endpoint *endpoints, struct store_bytes roster, int size,
				   const union address *master, struct error *error)
{
	struct arrival arrival, on_loopback = {0}, elsewhere = {0};
	struct ranks_seen seen = {0};

	for (int i = 0; i < size; i++) {
		if (read_nth(&arrival, roster, (size_t)i, size, &seen, error))
			return error->status;
		if (address_is_loopback(&arrival.endpoint.tcp))
			on_loopback = arrival;
		if (!arrival.beside_master)
			elsewhere = arrival;

		endpoints[arrival.rank] = arrival.endpoint;
		endpoints[arrival.rank].tcp =
			arrival_address(&arrival, master, address_port(&arrival.endpoint.tcp));
	}
	if (on_loopback.size && elsewhere.size)
		return error_set(
			error, TUTTI_INVALID,
			"%s listens on loopback, but %s is not on rank 0's host; set "
			"TUTTI_IFNAME and TUTTI_ADDRESS so that all hosts reach it, or unset them",
			arrival_text(&on_loopback).text, arrival_text(&elsewhere).text);
	return TUTTI_OK;
}

struct endpoint *roster_endpoints(struct store_bytes roster, int size, const union address *master,
				  struct error *error)
{
	if (roster.size != (size_t)size * sizeof(struct arrival)) {
		malformed(error, "the wrong number of cards");
		return NULL;
	}

	struct endpoint *endpoints = memory_zalloc((size_t)size, sizeof(*endpoints));
	if (!endpoints)
		error_set(error, TUTTI_NO_MEMORY, "out of memory for the cards of %d ranks", size);
	else if (fill_endpoints(endpoints, roster, size, master, error) == TUTTI_OK)
		return endpoints;
	memory_free(endpoints);
	return NULL;
}

void roster_name_missing(struct store_bytes roster, int size, struct error *error)
{
	struct ranks_seen seen = {0};
	struct arrival arrival;
	struct error ignored;
	int missing = size, named = 0;

	for (size_t i = 0; i < roster.size / sizeof(arrival); i++)
		missing -= read_nth(&arrival, roster, i, size, &seen, &ignored) == TUTTI_OK;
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
