/* Writes and reads notices. */
#include "net/rendezvous/notice.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "tutti1"

/* One that does not fit is left out. */
static void add_address(char text[NOTICE_SIZE], const union address *address)
{
	int family = address->any.sa_family;
	const void *bytes = family == AF_INET ? (const void *)&address->v4.sin_addr
					      : (const void *)&address->v6.sin6_addr;
	size_t size = strlen(text);

	if (size + 2 < NOTICE_SIZE &&
	    inet_ntop(family, bytes, text + size + 1, (socklen_t)(NOTICE_SIZE - size - 1)))
		text[size] = ',';
}

static bool is_offered(const struct ifaddrs *at, const char *ifname)
{
	const union address *address = (const union address *)(void *)at->ifa_addr;

	if (!address || !(at->ifa_flags & IFF_UP) || !address_can_be_shared(address))
		return false;
	return ifname[0] ? strcmp(at->ifa_name, ifname) == 0 : !address_is_loopback(address);
}

/* Which of them the others can reach is for them to find out. Returns 0 or an errno. */
static int add_interfaces(char text[NOTICE_SIZE], const char *ifname)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return errno;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next)
		if (is_offered(at, ifname))
			add_address(text, (const union address *)(void *)at->ifa_addr);
	freeifaddrs(all);
	return 0;
}

tutti_status notice_write(char text[NOTICE_SIZE], const union address *listener,
			  const struct settings *settings, struct error *error)
{
	const char *ifname = settings->interfaces.names[0];
	uint64_t secret[2] = {0};
	int code = auth_random(secret, sizeof(secret));
	int size = snprintf(text, NOTICE_SIZE, FORMAT ",%016" PRIx64 "%016" PRIx64 ",%d", secret[0],
			    secret[1], address_port(listener));

	if (!address_is_wildcard(listener))
		add_address(text, listener);
	else if (!code)
		code = add_interfaces(text, ifname);
	if (!code && !text[size] && ifname[0])
		code = EADDRNOTAVAIL;
	if (code) {
		text[0] = '\0';
		return error_system(error, code, "rank 0 has no address to give the others%s%s",
				    ifname[0] ? " on " : "", ifname);
	}
	if (!text[size])
		(void)snprintf(text + size, NOTICE_SIZE - (size_t)size, ",127.0.0.1");
	return TUTTI_OK;
}

bool notice_read(struct notice *notice, const char text[NOTICE_SIZE],
		 const struct settings *settings)
{
	struct address_list *list = &notice->addresses;
	char copy[NOTICE_SIZE], *rest = copy, *end;

	memcpy(copy, text, sizeof(copy));

	const char *format = strsep(&rest, ",");
	const char *secret = strsep(&rest, ",");
	const char *digits = strsep(&rest, ",");
	if (!rest || strcmp(format, FORMAT) != 0)
		return false;

	long port = strtol(digits, &end, 10);
	if (*end || port < 1 || port > UINT16_MAX)
		return false;
	for (list->count = 0; rest && list->count < ADDRESSES_MAX; list->count++)
		if (!address_parse(&list->at[list->count], strsep(&rest, ","), (int)port))
			return false;
	notice->key = settings->key;
	auth_key_mix(&notice->key, secret);
	return true;
}
