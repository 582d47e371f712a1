/* Reads the kernel's list of interfaces and their addresses. */
#include "net/interfaces.h"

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

/* Returns 0 or an errno. */
static int find_address(union address *address, const char *name, int family)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return errno;
	memset(address, 0, sizeof(*address));
	for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
		const union address *found = address_in(at);

		if (!found || strcmp(at->ifa_name, name) != 0)
			continue;
		if (address->any.sa_family == AF_UNSPEC || found->any.sa_family == family)
			memcpy(address, found, address_size(found));
		if (found->any.sa_family == family)
			break;
	}
	freeifaddrs(all);
	return address->any.sa_family == AF_UNSPEC ? EADDRNOTAVAIL : 0;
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
