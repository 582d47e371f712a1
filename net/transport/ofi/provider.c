/* libfabric lists its providers from the fastest to the slowest, and FI_PROVIDER narrows the list.
 * The library is never unloaded. */
#include "net/transport/ofi/provider.h"

#include "net/transport/ofi/ofi_wire.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"
#define API_VERSION FI_VERSION(1, 9)

struct libfabric libfabric;
static char load_failure[256];

static bool find_functions(void *library)
{
	return (libfabric.getinfo = (__typeof__(fi_getinfo) *)dlsym(library, "fi_getinfo")) &&
	       (libfabric.freeinfo = (__typeof__(fi_freeinfo) *)dlsym(library, "fi_freeinfo")) &&
	       (libfabric.dupinfo = (__typeof__(fi_dupinfo) *)dlsym(library, "fi_dupinfo")) &&
	       (libfabric.fabric = (__typeof__(fi_fabric) *)dlsym(library, "fi_fabric")) &&
	       (libfabric.strerror = (__typeof__(fi_strerror) *)dlsym(library, "fi_strerror"));
}

/* The PSM libraries, which libfabric may link, take over these signals when they are loaded. */
static void load(void)
{
	static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
	struct sigaction actions[LENGTH(signals)];

	/* When rxm closes a connection that has unread messages, it posts their buffers again to
	 * the endpoint that it has just freed. A receive queue that all connections share outlives
	 * them. No hint asks for one, and it is the default only over tcp. */
	setenv("FI_OFI_RXM_USE_SRX", "1", 0);
	for (size_t i = 0; i < LENGTH(signals); i++)
		sigaction(signals[i], NULL, &actions[i]);

	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
	if (!library || !find_functions(library))
		(void)snprintf(load_failure, sizeof(load_failure), "%s", dlerror());
	for (size_t i = 0; i < LENGTH(signals); i++)
		sigaction(signals[i], &actions[i], NULL);
}

/* Returns the list of matching endpoints, or NULL. `provider` and `host` may be NULL. */
static struct fi_info *list_endpoints(const char *provider, const char *host)
{
	struct fi_info *hints = libfabric.dupinfo(NULL), *list = NULL;

	if (!hints)
		return NULL;
	hints->caps =
		FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_WRITE | FI_REMOTE_WRITE | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->inject_size = sizeof(struct ofi_ack);
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	hints->fabric_attr->prov_name = (char *)provider;
	if (libfabric.getinfo(API_VERSION, host, NULL, host ? FI_SOURCE : 0, hints, &list))
		list = NULL;
	hints->fabric_attr->prov_name = NULL;
	libfabric.freeinfo(hints);
	return list;
}

bool provider_is_software(const struct fi_info *info)
{
	static const char *const names[] = {"tcp", "net", "udp", "sockets"};
	const char *name = info->fabric_attr->prov_name;
	size_t length = strcspn(name, ";");

	for (size_t i = 0; i < LENGTH(names); i++)
		if (strlen(names[i]) == length && strncmp(name, names[i], length) == 0)
			return true;
	return false;
}

/* A fabric usually has other addresses than the network of TCP. But a software provider must not
 * listen anywhere else than the rank does. */
static struct fi_info *prefer_address(struct fi_info *first, const union address *own,
				      struct error *error)
{
	const char *name = first->fabric_attr->prov_name;
	bool has_ip = first->addr_format == FI_SOCKADDR || first->addr_format == FI_SOCKADDR_IN ||
		      first->addr_format == FI_SOCKADDR_IN6;
	struct fi_info *near = has_ip ? list_endpoints(name, address_host_text(own).text) : NULL;

	if (!near && !provider_is_software(first))
		return first;
	if (!near)
		error_set(error, TUTTI_UNSUPPORTED, "the provider %s has no interface at %s", name,
			  address_host_text(own).text);
	libfabric.freeinfo(first);
	return near;
}

struct fi_info *provider_choose(const union address *own, struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);

	const char *wanted = getenv("FI_PROVIDER");
	if (load_failure[0]) {
		error_set(error, TUTTI_UNSUPPORTED,
			  "libfabric cannot be loaded (%s); install it, or add its "
			  "folder to LD_LIBRARY_PATH",
			  load_failure);
		return NULL;
	}

	struct fi_info *first = list_endpoints(NULL, NULL);
	if (!first)
		error_set(
			error, TUTTI_UNSUPPORTED,
			"libfabric has no provider with reliable messages and RDMA writes%s%.64s; "
			"see what fi_info lists",
			wanted ? " that matches FI_PROVIDER=" : "", wanted ? wanted : "");
	return first && own ? prefer_address(first, own, error) : first;
}
