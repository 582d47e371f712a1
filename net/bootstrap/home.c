/* Chooses the address. */
#include "net/bootstrap/home.h"

#include "net/socket/interfaces.h"

static void on_looked_up(struct connector *name)
{
	struct home *home = OWNER(name, struct home, name);

	home->waiting = false;
	home->found(home);
}

void home_start(struct home *home, struct loop *loop, const struct settings *settings,
		void (*found)(struct home *))
{
	*home = (struct home){
		.settings = settings, .waiting = settings->address[0], .found = found};
	if (home->waiting)
		connector_look_up(&home->name, loop, &settings->log, settings->address,
				  on_looked_up);
}

void home_stop(struct home *home)
{
	connector_stop(&home->name);
}

/* Of a name's addresses, one that this host has, and then one in the family that leads to rank 0.
 * NULL if another host could use none. */
static const union address *best_of(const struct address_list *list, int family)
{
	const union address *best = NULL;
	int highest = -1;

	for (const union address *at = list->at; at < list->at + list->count; at++) {
		if (address_is_loopback(at) || !address_can_be_shared(at))
			continue;

		int merit = 2 * interfaces_have(at) + (at->any.sa_family == family);
		if (merit > highest) {
			highest = merit;
			best = at;
		}
	}
	return best;
}

static bool choose_by_setting(struct home *home, int family)
{
	const struct settings *settings = home->settings;
	const union address *best = best_of(&home->name.addresses, family);

	if (best)
		home->advertised = *best;
	if (best || address_parse(&home->advertised, settings->address, 0))
		return true;
	if (settings->address[0])
		log_write(&settings->log, TUTTI_LOG_WARNING,
			  "TUTTI_ADDRESS is '%s', which resolves only to loopback or link-local "
			  "addresses here; this rank goes on as if it were unset",
			  settings->address);
	return false;
}

/* A rank on rank 0's host cannot tell by which address the others know that host, unless it was
 * given in numbers: its own name may lead to loopback, and a notice to a container bridge. */
static bool must_listen_everywhere(const struct settings *settings, const union address *local,
				   const union address *master)
{
	union address literal;

	return address_is_loopback(local) ||
	       ((settings->board || !address_parse(&literal, settings->master_addr, 0)) &&
		interfaces_have(master));
}

tutti_status home_choose(struct home *home, const union address *local, const union address *master,
			 struct error *error)
{
	const struct settings *settings = home->settings;
	int family = local->any.sa_family;

	if (choose_by_setting(home, family)) {
		home->listener =
			interfaces_have(&home->advertised) ? home->advertised : address_wildcard(0);
		return TUTTI_OK;
	}
	if (!settings->interfaces.count)
		home->listener = must_listen_everywhere(settings, local, master)
					 ? address_wildcard(0)
					 : *local;
	else if (interface_address(&home->listener, settings->interfaces.names[0], family, error))
		return error->status;
	address_set_port(&home->listener, 0);
	home->advertised = home->listener;
	return TUTTI_OK;
}
