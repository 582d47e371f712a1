/* Chooses the address on which a rank listens, and the one that it advertises. */
#include "net/bootstrap/local_address.h"

#include "net/socket/interfaces.h"

/* Picks one of a name's addresses. It prefers one that this host has, and then one in the family
 * that leads to rank 0. Returns NULL if another host could use none of them. */
static const union address *best_of(const struct address_list *list, int family)
{
	const union address *best = NULL;
	int highest = -1;

	for (const union address *at = list->at; at < list->at + list->count; at++) {
		if (address_is_loopback(at) || !address_can_be_shared(at))
			continue;

		int score = 2 * interfaces_have(at) + (at->any.sa_family == family);
		if (score > highest) {
			highest = score;
			best = at;
		}
	}
	return best;
}

static bool choose_by_setting(struct local_address *own, const struct settings *settings,
			      int family)
{
	const union address *best = best_of(&own->name.addresses, family);

	if (best)
		own->advertised = *best;
	if (best || address_parse(&own->advertised, settings->address, 0))
		return true;
	if (settings->address[0])
		log_write(&settings->log, TUTTI_LOG_WARNING,
			  "TUTTI_ADDRESS is '%s', which resolves only to loopback or link-local "
			  "addresses here; this rank goes on as if it were unset",
			  settings->address);
	return false;
}

/* A rank on rank 0's host cannot tell by which address the others know that host, unless
 * MASTER_ADDR is numeric: the host's own name may resolve to loopback, and an address from the
 * unique id may belong to a container bridge. */
static bool must_listen_everywhere(const struct settings *settings, const union address *local,
				   const union address *master)
{
	union address literal;

	return address_is_loopback(local) ||
	       ((settings->kvs || !address_parse(&literal, settings->master_addr, 0)) &&
		interfaces_have(master));
}

tutti_status local_address_choose(struct local_address *own, const struct settings *settings,
				  const union address *local, const union address *master,
				  struct error *error)
{
	int family = local->any.sa_family;

	if (choose_by_setting(own, settings, family)) {
		own->listener =
			interfaces_have(&own->advertised) ? own->advertised : address_wildcard(0);
		return TUTTI_OK;
	}
	if (!settings->interfaces.count)
		own->listener = must_listen_everywhere(settings, local, master)
					? address_wildcard(0)
					: *local;
	else if (interface_address(&own->listener, settings->interfaces.names[0], family, error))
		return error->status;
	address_set_port(&own->listener, 0);
	own->advertised = own->listener;
	return TUTTI_OK;
}
