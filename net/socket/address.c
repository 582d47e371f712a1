/* Addresses and TCP sockets. */
#include "net/socket/address.h"

#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* Linux 6.15 */
#endif

static bool is_v6(const union address *address)
{
	return address->any.sa_family == AF_INET6;
}

socklen_t address_size(const union address *address)
{
	return is_v6(address) ? sizeof(address->v6) : sizeof(address->v4);
}

int address_port(const union address *address)
{
	return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

void address_set_port(union address *address, int port)
{
	*(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons((uint16_t)port);
}

struct address_text address_host_text(const union address *address)
{
	struct address_text host = {"?"};

	if (is_v6(address))
		inet_ntop(AF_INET6, &address->v6.sin6_addr, host.text, sizeof(host.text));
	else if (address->any.sa_family == AF_INET)
		inet_ntop(AF_INET, &address->v4.sin_addr, host.text, sizeof(host.text));
	return host;
}

struct address_text address_text(const union address *address)
{
	struct address_text result = {""};

	(void)snprintf(result.text, sizeof(result.text),
		       is_v6(address) ? "[%.45s]:%hu" : "%.45s:%hu",
		       address_host_text(address).text, (uint16_t)address_port(address));
	return result;
}

bool address_parse(union address *address, const char *text, int port)
{
	struct in6_addr v6;

	memset(address, 0, sizeof(*address));
	if (inet_pton(AF_INET, text, &address->v4.sin_addr) == 1) {
		address->v4.sin_family = AF_INET;
	} else if (inet_pton(AF_INET6, text, &v6) != 1) {
		return false;
	} else if (IN6_IS_ADDR_V4MAPPED(&v6)) {
		address->v4.sin_family = AF_INET;
		address->v4.sin_addr.s_addr = v6.s6_addr32[3];
	} else {
		address->v6.sin6_family = AF_INET6;
		address->v6.sin6_addr = v6;
	}
	address_set_port(address, port);
	return true;
}

bool address_is_same_host(const union address *a, const union address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	return is_v6(a) ? IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr)
			: a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
}

bool address_is_loopback(const union address *address)
{
	if (is_v6(address))
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return address->any.sa_family == AF_INET &&
	       ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool address_is_wildcard(const union address *address)
{
	if (is_v6(address))
		return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
	return address->any.sa_family == AF_INET && address->v4.sin_addr.s_addr == INADDR_ANY;
}

bool address_can_be_bound(union address address)
{
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	address_set_port(&address, 0);

	bool bound = bind(fd, &address.any, address_size(&address)) == 0;
	close(fd);
	return bound;
}

/* Connecting a datagram socket sends nothing. */
int address_route(const union address *to, union address *from)
{
	int fd = socket(to->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(*from);

	if (fd < 0)
		return errno;

	bool found = connect(fd, &to->any, address_size(to)) == 0 &&
		     getsockname(fd, &from->any, &size) == 0;
	int code = found ? 0 : errno;
	close(fd);
	return code;
}

union address address_wildcard(int port)
{
	union address address;

	address_parse(&address, "::", port);
	if (!address_can_be_bound(address))
		address_parse(&address, "0.0.0.0", port);
	return address;
}

bool address_can_be_shared(const union address *address)
{
	return is_v6(address) ? !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr)
			      : address->any.sa_family == AF_INET;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int close_failed(int fd)
{
	int code = errno;

	close(fd);
	return -code;
}

/* Outgoing sockets reuse addresses too: one may be given the very port that rank 0 is about to
 * listen on, and the kernel lets them share it only if both agree. */
static int socket_new(const union address *address)
{
	standard_files_reserve();

	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
	    (is_v6(address) && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)))
		return close_failed(fd);
	return fd;
}

static int listen_at(union address *address, bool shared)
{
	socklen_t size = address_size(address);
	int fd = socket_new(address);

	if (fd < 0)
		return fd;
	if ((shared && set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1)) ||
	    bind(fd, &address->any, size) || listen(fd, UINT16_MAX) ||
	    getsockname(fd, &address->any, &size))
		return close_failed(fd);
	return fd;
}

int socket_listen(union address *address)
{
	return listen_at(address, false);
}

int socket_listen_shared(union address *address)
{
	return listen_at(address, true);
}

int socket_listen_within(union address *address, struct port_range ports)
{
	int fd = -EADDRINUSE;

	for (int port = ports.first; port <= ports.last && fd == -EADDRINUSE; port++) {
		address_set_port(address, port);
		fd = socket_listen(address);
	}
	return fd;
}

int socket_unix(int type, bool listens, const char *format, ...)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	va_list args;

	va_start(args, format);
	int length = vsnprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, format, args);
	va_end(args);
	standard_files_reserve();

	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (listens ? bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN)
		    : connect(fd, (struct sockaddr *)&address, size))
		return close_failed(fd);
	return fd;
}

int socket_check_user(int fd, pid_t *pid)
{
	struct ucred other;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof(other)}))
		return errno;
	if (pid)
		*pid = other.pid;
	return other.uid == geteuid() ? 0 : EACCES;
}

int socket_watch(struct loop *loop, struct watch *watch, int fd, unsigned events,
		 void (*ready)(struct watch *, unsigned events))
{
	int code = fd < 0 ? -fd : watch_start(loop, watch, fd, events, ready);

	if (code && fd >= 0)
		close(fd);
	return code;
}

tutti_status socket_listen_error(struct port_range ports, int code, const union address *address,
				 struct error *error)
{
	error_system(error, code, "cannot listen for peers on %s", address_host_text(address).text);
	if (ports.first)
		error_append(error,
			     "; TUTTI_PORTS is %d-%d, and needs a free port for each rank on this "
			     "host, and two for ranks 0, 16, 32 and so on",
			     ports.first, ports.last);
	return error->status;
}

int socket_accept(int listener)
{
	standard_files_reserve();

	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	return fd < 0 ? -errno : fd; /* it inherits TCP_NODELAY */
}

/* The port is left to connect, which can give one port to connections with different peers. */
static int bind_source(int fd, union address source)
{
	address_set_port(&source, 0);
	set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	return bind(fd, &source.any, address_size(&source));
}

int socket_connect_from(const union address *source, const union address *address)
{
	int fd = socket_new(address);

	if (fd < 0)
		return fd;
	if (source && source->any.sa_family == address->any.sa_family && bind_source(fd, *source))
		return close_failed(fd);
	if (connect(fd, &address->any, address_size(address)) && errno != EINPROGRESS)
		return close_failed(fd);
	return fd;
}

int socket_connect(const union address *address)
{
	return socket_connect_from(NULL, address);
}

void socket_close(int fd)
{
	shutdown(fd, SHUT_RDWR);
	close(fd);
}

void socket_reset(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
		   sizeof(struct linger));
	close(fd);
}

int socket_ends(int fd, union address *local, union address *remote)
{
	socklen_t local_size = sizeof(*local), remote_size = sizeof(*remote);

	memset(local, 0, sizeof(*local));
	memset(remote, 0, sizeof(*remote));
	if (getsockname(fd, &local->any, &local_size) ||
	    getpeername(fd, &remote->any, &remote_size))
		return errno;
	return 0;
}

bool socket_is_local(int fd)
{
	union address local, remote;

	return socket_ends(fd, &local, &remote) == 0 &&
	       (address_is_loopback(&remote) || address_is_same_host(&local, &remote));
}

static bool is_connected_to_itself(int fd)
{
	union address local, remote;

	return socket_ends(fd, &local, &remote) == 0 &&
	       strcmp(address_text(&local).text, address_text(&remote).text) == 0;
}

int socket_error(int fd)
{
	int code = 0;
	socklen_t size = sizeof(code);

	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size))
		return errno;
	return !code && is_connected_to_itself(fd) ? ECONNREFUSED : code;
}

/* The idle time differs between connections. Otherwise those that were opened together would probe
 * together, and a burst of probes can overflow a queue each time. */
void socket_keep_alive(int fd, int64_t idle_ms, int64_t limit_ms)
{
	int interval = (int)MIN(MAX(idle_ms / 1000, 1), 3600);
	int probes = (int)MIN(MAX(limit_ms / 1000 / interval, 1), 127);

	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, interval + (fd + getpid()) % (interval / 2 + 1));
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, probes);
	set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, MIN(interval, 120) * 1000);
}

static struct tcp_info info_of(int fd)
{
	struct tcp_info info = {0};

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
	return info;
}

static int64_t ms_since_answer(const struct tcp_info *info)
{
	return MIN(info->tcpi_last_ack_recv, info->tcpi_last_data_recv);
}

int64_t socket_keep_alive_silence(int fd)
{
	struct tcp_info info = info_of(fd);
	int idle;

	if (getsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, &(socklen_t){sizeof(idle)}))
		return 0;
	return MAX(ms_since_answer(&info) * MILLISECOND - idle * SECOND, 0);
}

/* A host that has stopped receiving may still send, and its packets repeat an old acknowledgement.
 * So the time that the retransmissions have taken counts too: the later ones are about a timeout
 * apart. */
int64_t socket_silence(int fd)
{
	struct tcp_info info = info_of(fd);

	if (info.tcpi_retransmits + info.tcpi_probes < 2)
		return 0;
	return MAX(info.tcpi_last_ack_recv * MILLISECOND,
		   MAX(info.tcpi_retransmits - 1, 0) * (info.tcpi_rto * MICROSECOND / 2));
}

bool socket_means_silence(int code)
{
	return code == ETIMEDOUT || code == EHOSTUNREACH || code == ENETUNREACH ||
	       code == EHOSTDOWN || code == ENETDOWN;
}

bool socket_means_shortage(int code)
{
	return code == EMFILE || code == ENFILE || code == ENOMEM || code == ENOBUFS;
}
