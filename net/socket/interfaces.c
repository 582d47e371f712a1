/* Reads the kernel's list of interfaces and their addresses. */
#include "net/socket/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <string.h>

#ifndef IFF_LOWER_UP
#define IFF_LOWER_UP 0x10000 /* IFF_RUNNING follows it up to a second later */
#endif

/* NULL unless the entry has an address that another host could use. */
static const union address *address_in(const struct ifaddrs *entry)
{
	const union address *address = (const union address *)(void *)entry->ifa_addr;

	return address && address_can_be_shared(address) ? address : NULL;
}

/* NULL if no interface has the address. */
static const char *name_of(const struct ifaddrs *all, const union address *address)
{
	for (const struct ifaddrs *at = all; at; at = at->ifa_next)
		if (address_in(at) && address_is_same_host(address_in(at), address))
			return at->ifa_name;
	return NULL;
}

/* NULL if the interface has none in that family. */
static const union address *first_address(const struct ifaddrs *all, const char *name, int family)
{
	for (const struct ifaddrs *at = all; at; at = at->ifa_next)
		if (address_in(at) && at->ifa_addr->sa_family == family &&
		    strcmp(at->ifa_name, name) == 0)
			return address_in(at);
	return NULL;
}

static int other_family(int family)
{
	return family == AF_INET ? AF_INET6 : AF_INET;
}

static bool take(union address *address, const union address *found)
{
	memset(address, 0, sizeof(*address));
	if (found)
		memcpy(address, found, address_size(found));
	return found;
}

/* Returns 0 or an errno. */
static int find_address(union address *address, const char *name, int family)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return errno;

	bool found = take(address, first_address(all, name, family)) ||
		     take(address, first_address(all, name, other_family(family)));
	freeifaddrs(all);
	return found ? 0 : EADDRNOTAVAIL;
}

tutti_status interface_address(union address *address, const char *name, int family,
			       struct error *error)
{
	int code = find_address(address, name, family);

	return code ? error_system(error, code,
				   "TUTTI_IFNAME names '%s', which has no usable address", name)
		    : TUTTI_OK;
}

tutti_status interfaces_find_rails(const struct interfaces *interfaces, const union address *first,
				   union address rails[RAILS_MAX], struct error *error)
{
	rails[0] = *first;
	for (unsigned i = 1; i < interfaces->count; i++) {
		const char *name = interfaces->names[i];

		rails[i] = *first;
		if (address_is_loopback(first))
			continue;
		if (interface_address(&rails[i], name, first->any.sa_family, error) != TUTTI_OK)
			return error->status;
		if (address_is_loopback(&rails[i]))
			return error_set(error, TUTTI_INVALID,
					 "TUTTI_IFNAME lists '%s', which other hosts cannot reach, "
					 "after '%s'; leave one of them out",
					 name, interfaces->names[0]);
	}
	return TUTTI_OK;
}

/* Binding alone would not tell: ip_nonlocal_bind lets a host bind any address. */
bool interfaces_have(const union address *address)
{
	struct ifaddrs *all;

	if (address_is_loopback(address))
		return true;
	if (getifaddrs(&all))
		return address_can_be_bound(*address);

	bool found = name_of(all, address);
	freeifaddrs(all);
	return found;
}

bool interface_other_family(const union address *address, union address *other)
{
	struct ifaddrs *all;

	if (address_is_loopback(address) || address_is_wildcard(address) || getifaddrs(&all))
		return false;

	const char *name = name_of(all, address);
	bool found =
		name && take(other, first_address(all, name, other_family(address->any.sa_family)));
	freeifaddrs(all);
	return found && !address_is_loopback(other);
}

unsigned interfaces_connected(const struct interfaces *interfaces)
{
	unsigned connected = 0;
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return 0;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next)
		for (unsigned i = 0; i < interfaces->count; i++)
			if (at->ifa_flags & IFF_LOWER_UP &&
			    strcmp(at->ifa_name, interfaces->names[i]) == 0)
				connected |= 1U << i;
	freeifaddrs(all);
	return connected;
}
