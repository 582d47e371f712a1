/* Loads libfabric, and chooses its provider and the provider's network interface. */
#ifndef NET_TRANSPORT_OFI_PROVIDER_H
#define NET_TRANSPORT_OFI_PROVIDER_H

#include "net/socket/address.h"

#include <rdma/fabric.h>

/* The functions that libfabric exports. All its others are inline. */
struct libfabric {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
};

/* Valid once provider_choose has succeeded. */
extern struct libfabric libfabric;

/* Returns the description of an endpoint, for libfabric.freeinfo, or NULL with the error set. If
 * `own` is given, it prefers the interface with that IP address. The first call takes a while. */
struct fi_info *provider_choose(const union address *own, struct error *error);

/* Whether the provider only uses the kernel's sockets, and so no RDMA hardware. */
bool provider_is_software(const struct fi_info *info);

#endif
