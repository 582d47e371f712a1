/* Formats and parses unique ids. */
#include "net/bootstrap/kvs/unique_id.h"

#include "net/wire/version.h"
#include "runtime/config/parse.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TITLE "tutti"

/* An address that does not fit is left out. */
static void add_address(char text[UNIQUE_ID_SIZE], const union address *address)
{
	struct address_text host = address_host_text(address);
	size_t size = strlen(text);

	if (size + 1 + strlen(host.text) < UNIQUE_ID_SIZE)
		(void)snprintf(text + size, UNIQUE_ID_SIZE - size, ",%s", host.text);
}

static bool is_published(const struct ifaddrs *at, const char *ifname)
{
	const union address *address = (const union address *)(void *)at->ifa_addr;

	if (!address || !(at->ifa_flags & IFF_UP) || !address_can_be_shared(address))
		return false;
	return ifname[0] ? strcmp(at->ifa_name, ifname) == 0 : !address_is_loopback(address);
}

/* Adds every candidate, since the other ranks try each in turn. Returns 0 or an errno. */
static int add_interfaces(char text[UNIQUE_ID_SIZE], const char *ifname)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return errno;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next)
		if (is_published(at, ifname))
			add_address(text, (const union address *)(void *)at->ifa_addr);
	freeifaddrs(all);
	return 0;
}

tutti_status unique_id_write(char text[UNIQUE_ID_SIZE], const union address *listener,
			     const struct settings *settings, struct error *error)
{
	const char *ifname = settings->interfaces.names[0];
	union address given;
	uint64_t secret[2] = {0};
	int code = auth_random(secret, sizeof(secret));
	int size = snprintf(text, UNIQUE_ID_SIZE, TITLE "%d,%016" PRIx64 "%016" PRIx64 ",%d",
			    PROTOCOL_VERSION, secret[0], secret[1], address_port(listener));

	if (address_is_wildcard(listener) && address_parse(&given, settings->address, 0))
		add_address(text, &given);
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
	if (!text[size]) {
		log_write(&settings->log, TUTTI_LOG_WARNING,
			  "rank 0 falls back to loopback, which no other host can reach: none of "
			  "its other interfaces is up with an address");
		(void)snprintf(text + size, UNIQUE_ID_SIZE - (size_t)size, ",127.0.0.1");
	}
	return TUTTI_OK;
}

bool unique_id_read(struct unique_id *id, const char text[UNIQUE_ID_SIZE])
{
	struct address_list *list = &id->addresses;
	char copy[UNIQUE_ID_SIZE], *rest = copy;

	memcpy(copy, text, sizeof(copy));

	const char *title = strsep(&rest, ",");
	const char *secret = strsep(&rest, ",");
	const char *digits = strsep(&rest, ",");
	if (!rest || strncmp(title, TITLE, strlen(TITLE)) != 0)
		return false;

	int port = (int)parse_number(digits, 1, UINT16_MAX);
	long long version = parse_number(title + strlen(TITLE), 1, UINT16_MAX);
	id->version = (uint64_t)version;
	if (port < 0 || version < 0)
		return false;
	for (list->count = 0; rest && list->count < ADDRESSES_MAX; list->count++)
		if (!address_parse(&list->at[list->count], strsep(&rest, ","), port))
			return false;
	auth_key_init(&id->key, secret, strlen(secret));
	return true;
}
