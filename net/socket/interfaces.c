/* Reads the kernel's list of interfaces and their addresses. */
#include "net/socket/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <string.h>

struct interface_entry {
	char name[IF_NAMESIZE];
	union address address;
};

/* Finds the first address that another host could use: of `family` on the interface `name`, or,
 * if `name` is NULL, the one equal to `found->address`. Returns 0 or an errno. */
static int search(struct interface_entry *found, const char *name, int family)
{
	int code = EADDRNOTAVAIL;
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return errno;
	for (const struct ifaddrs *at = all; at && code; at = at->ifa_next) {
		const union address *address = (const union address *)(void *)at->ifa_addr;

		if (!address || !address_can_be_shared(address) ||
		    (name ? address->any.sa_family != family || strcmp(at->ifa_name, name) != 0
			  : !address_is_same_host(address, &found->address)))
			continue;
		*found = (struct interface_entry){0};
		memcpy(found->name, at->ifa_name, strnlen(at->ifa_name, IF_NAMESIZE - 1));
		memcpy(&found->address, address, address_size(address));
		code = 0;
	}
	freeifaddrs(all);
	return code;
}

static int other_family(int family)
{
	return family == AF_INET ? AF_INET6 : AF_INET;
}

tutti_status interface_address(union address *address, const char *name, int family,
			       struct error *error)
{
	struct interface_entry found = {0};
	int code = search(&found, name, family) ? search(&found, name, other_family(family)) : 0;

	*address = found.address;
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
	struct interface_entry found = {.address = *address};
	int code = address_is_loopback(address) ? 0 : search(&found, NULL, 0);

	return !code || (code != EADDRNOTAVAIL && address_can_be_bound(*address));
}

bool interface_other_family(const union address *address, union address *other)
{
	struct interface_entry own = {.address = *address}, found = {0};

	if (address_is_loopback(address) || address_is_wildcard(address) || search(&own, NULL, 0) ||
	    search(&found, own.name, other_family(address->any.sa_family)))
		return false;
	*other = found.address;
	return !address_is_loopback(other);
}
