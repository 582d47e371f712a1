/* TCP has no SO_PEERCRED, so this looks up the other end's socket by its addresses, as ss(8) does.
 * Sandboxes without sock_diag, such as gVisor, have the same table in /proc. */
#include "net/secret/socket_owner.h"

#include "net/socket/interfaces.h"
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	OVERFLOW_UID = 65534, /* what a user namespace shows for every user that it does not map */
	TABLE_LINE_SIZE = 256
};

/* The two ends of a connection, as its other end sees them. */
struct socket_pair {
	union address source, destination;
};

static bool all_users_are_mapped(void)
{
	FILE *map = fopen("/proc/self/uid_map", "re");
	char line[TABLE_LINE_SIZE];

	if (!map)
		return true; /* the kernel has no user namespaces */

	bool all = fgets(line, sizeof(line), map) && strstr(line, " 4294967295");
	(void)fclose(map);
	return all;
}

/* A socket that its process has closed has no inode, and is listed as root's. */
static enum socket_owner owner_of(unsigned long uid, unsigned long inode)
{
	if (!inode)
		return OWNER_UNKNOWN;
	if (uid != geteuid())
		return OWNER_OTHER_USER;
	return uid != OVERFLOW_UID || all_users_are_mapped() ? OWNER_SAME_USER : OWNER_UNKNOWN;
}

static void unmap_ipv4(union address *address)
{
	address_parse(address, address_host_text(address).text, address_port(address));
}

static size_t copy_host(uint32_t words[4], const union address *address)
{
	bool is_v6 = address->any.sa_family == AF_INET6;
	size_t size = is_v6 ? sizeof(address->v6.sin6_addr) : sizeof(address->v4.sin_addr);

	memcpy(words, is_v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr, size);
	return size / sizeof(*words);
}

/* Where there is no such connection, the kernel may answer with a listener on the same port. */
static bool find_by_sock_diag(const struct socket_pair *ends, enum socket_owner *owner)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
		     {.sdiag_family = (uint8_t)ends->source.any.sa_family,
		      .sdiag_protocol = IPPROTO_TCP,
		      .idiag_states = ~0U,
		      .id = {.idiag_sport = htons((uint16_t)address_port(&ends->source)),
			     .idiag_dport = htons((uint16_t)address_port(&ends->destination)),
			     .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply = {0};
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (fd < 0)
		return false;
	copy_host(request.body.id.idiag_src, &ends->source);
	copy_host(request.body.id.idiag_dst, &ends->destination);

	bool found = send(fd, &request, sizeof(request), 0) == sizeof(request) &&
		     recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply) &&
		     reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
		     reply.body.id.idiag_dport == request.body.id.idiag_dport;
	close(fd);
	if (found)
		*owner = owner_of(reply.body.idiag_uid, reply.body.idiag_inode);
	return found;
}

/* Spells an address as /proc/net/tcp or tcp6 does. The latter lists IPv4 as mapped to IPv6. */
static char *spell_end(char *at, const union address *address, bool in_tcp6)
{
	uint32_t words[4];
	size_t count = copy_host(words, address);

	if (in_tcp6 && count == 1)
		at += sprintf(at, "%016X%08X", 0U, htonl(0xffff));
	for (size_t i = 0; i < count; i++)
		at += sprintf(at, "%08X", words[i]);
	return at + sprintf(at, ":%04X ", (unsigned)address_port(address));
}

/* After the addresses come the state, the queues, the timer, the retransmissions, the user, the
 * timeout and the inode. */
static bool find_in_table(const struct socket_pair *ends, bool in_tcp6, enum socket_owner *owner)
{
	FILE *table =
		fopen(in_tcp6 ? "/proc/thread-self/net/tcp6" : "/proc/thread-self/net/tcp", "re");
	char wanted[TABLE_LINE_SIZE] = " ", line[TABLE_LINE_SIZE], uid[16], inode[24];
	bool found = false;

	if (!table)
		return false;
	spell_end(spell_end(wanted + 1, &ends->source, in_tcp6), &ends->destination, in_tcp6);
	while (!found && fgets(line, sizeof(line), table)) {
		const char *at = strstr(line, wanted);

		found = at && sscanf(at + strlen(wanted), "%*s %*s %*s %*s %15s %*s %23s", uid,
				     inode) == 2;
	}
	(void)fclose(table);
	if (found)
		*owner = owner_of(strtoul(uid, NULL, 10), strtoul(inode, NULL, 10));
	return found;
}

/* Rank 0 asks this for every remote rank, and a bind is much quicker than listing the interfaces.
 */
static bool is_elsewhere(const union address *address)
{
	return (!address_can_be_bound(*address) && errno == EADDRNOTAVAIL) ||
	       !interfaces_have(address);
}

int socket_owner(int fd, enum socket_owner *owner)
{
	struct socket_pair ends;
	int code = socket_ends(fd, &ends.destination, &ends.source);

	*owner = OWNER_UNKNOWN;
	if (code)
		return code;
	unmap_ipv4(&ends.source);
	unmap_ipv4(&ends.destination);
	standard_files_reserve();
	errno = 0;
	if (find_by_sock_diag(&ends, owner))
		return 0;
	if (!socket_means_shortage(errno) && is_elsewhere(&ends.source))
		*owner = OWNER_REMOTE;
	else if (find_in_table(&ends, false, owner) || find_in_table(&ends, true, owner))
		return 0;
	return socket_means_shortage(errno) ? errno : 0;
}
