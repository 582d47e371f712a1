/* The network interfaces that a user has listed, and what the kernel says of them. */
#ifndef NET_SOCKET_INTERFACES_H
#define NET_SOCKET_INTERFACES_H

#include "net/socket/address.h"

/* An address of the interface, of `family` if it has one, with port 0. */
tutti_status interface_address(union address *address, const char *name, int family,
			       struct error *error);

/* The address of each rail, given the first. If that is on loopback, so are all. */
tutti_status interfaces_find_rails(const struct interfaces *interfaces, const union address *first,
				   union address rails[RAILS_MAX], struct error *error);

/* Whether the address belongs to this host. */
bool interfaces_have(const union address *address);

/* An address in the other family, on the interface that has this one. False if there is none. */
bool interface_other_family(const union address *address, union address *other);

#endif
