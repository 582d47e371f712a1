/* The socket calls, for IPv4 and for abstract Unix addresses. All sockets are non-blocking. */
#include "tests/standalone/sim/network.h"

#include <ifaddrs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/un.h>

enum {
	FIRST_PORT = 32768,
	WHOLE_BYTES = 512, /* an empty buffer takes this much in one piece */
};

static size_t room_in(const struct socket *socket)
{
	return sim.conditions.socket_bytes - socket_outstanding(socket);
}

static unsigned socket_events(struct file *file)
{
	const struct socket *socket = (struct socket *)file;
	bool readable = socket->in.read < socket->in.arrived || socket->at_end ||
			socket->reads_shut || !list_empty(&socket->backlog);

	if (socket->broken)
		return POLLIN | POLLOUT | POLLHUP | (socket->error ? POLLERR : 0);
	return (readable ? POLLIN : 0) | (socket->connected && room_in(socket) ? POLLOUT : 0);
}

static void socket_close(struct file *file)
{
	file->owner->connections -= ((struct socket *)file)->remote.sin_family != 0;
	socket_shut((struct socket *)file);
}

static const struct file_class socket_class = {socket_events, socket_close};

static struct socket *socket_at(int fd)
{
	return file_at(fd, &socket_class);
}

static int install(struct socket *socket)
{
	sim.current->connections += socket->remote.sin_family != 0;
	return file_install(&socket->file, &socket_class);
}

static int take_error(struct socket *socket)
{
	int error = socket->error;

	socket->error = 0;
	return error;
}

/* Addresses. */

static struct sockaddr_in own_address(int network, int port)
{
	return (struct sockaddr_in){.sin_family = AF_INET,
				    .sin_port = htons((uint16_t)port),
				    .sin_addr = host_address(sim.current->host, network)};
}

static struct sockaddr_in read_address(struct socket *socket, const void *address)
{
	if (!socket->local)
		return *(const struct sockaddr_in *)address;
	socket->name = hash_text(0, ((const struct sockaddr_un *)address)->sun_path + 1);
	return own_address(0, 0);
}

static int write_address(struct sockaddr_in from, struct sockaddr *address, socklen_t *size)
{
	memcpy(address, &from, MIN(*size, sizeof(from)));
	*size = sizeof(from);
	return 0;
}

SIMULATED(int, getsockname, int fd, struct sockaddr *address, socklen_t *size)
{
	return write_address(socket_at(fd)->address, address, size);
}

SIMULATED(int, getpeername, int fd, struct sockaddr *address, socklen_t *size)
{
	const struct socket *socket = socket_at(fd);

	if (!socket->connected || socket->broken)
		return refuse_with(ENOTCONN);
	return write_address(socket->remote, address, size);
}

SIMULATED(struct if_nameindex *, if_nameindex, void)
{
	static struct if_nameindex all[] = {{1, "eth0"}, {2, "eth1"}, {3, "eth2"}, {0}};

	return all;
}

SIMULATED(void, if_freenameindex, struct if_nameindex *all)
{
	(void)all;
}

SIMULATED(int, getifaddrs, struct ifaddrs **all)
{
	static struct sockaddr_in addresses[NETWORKS];
	static struct ifaddrs list[NETWORKS];

	for (int i = 0; i < NETWORKS; i++) {
		addresses[i] = own_address(i, 0);
		list[i] = (struct ifaddrs){.ifa_next = i + 1 < NETWORKS ? &list[i + 1] : NULL,
					   .ifa_name = if_nameindex()[i].if_name,
					   .ifa_addr = (struct sockaddr *)&addresses[i]};
	}
	*all = list;
	return 0;
}

SIMULATED(void, freeifaddrs, struct ifaddrs *all)
{
	(void)all;
}

/* Connections. */

SIMULATED(int, socket, int family, int type, int protocol)
{
	(void)type, (void)protocol;
	if (family != AF_INET && family != AF_UNIX)
		return refuse_with(EAFNOSUPPORT);
	return install(socket_new(sim.current, family == AF_UNIX));
}

/* On the first network, a rank listens on two free ports at most: for links, and as a relay. */
SIMULATED(int, bind, int fd, const struct sockaddr *address, socklen_t size)
{
	struct socket *socket = socket_at(fd);
	struct sockaddr_in wanted = read_address(socket, address);
	int network = network_of(wanted.sin_addr);

	(void)size;
	if (wanted.sin_addr.s_addr &&
	    wanted.sin_addr.s_addr != own_address(network, 0).sin_addr.s_addr)
		return refuse_with(EADDRNOTAVAIL);
	if (!wanted.sin_port && !socket->local)
		wanted.sin_port =
			htons((uint16_t)(FIRST_PORT + sim.current->rank -
					 (network ? 0 : sim.current->binds++ % 2) * SIM_RANKS_MAX));
	socket->address = wanted;
	return 0;
}

SIMULATED(int, listen, int fd, int backlog)
{
	int error = socket_start_listening(socket_at(fd));

	(void)backlog;
	return error ? refuse_with(error) : 0;
}

SIMULATED(int, connect, int fd, const struct sockaddr *address, socklen_t size)
{
	struct socket *socket = socket_at(fd);

	(void)size;
	process_tick();
	socket->remote = read_address(socket, address);
	socket->address = own_address(network_of(socket->remote.sin_addr),
				      FIRST_PORT + SIM_RANKS_MAX + sim.current->rank);
	sim.current->connections++;

	int error = socket_dial(socket);
	return error ? refuse_with(error) : 0;
}

SIMULATED(int, accept4, int fd, struct sockaddr *address, socklen_t *size, int flags)
{
	struct socket *listener = socket_at(fd);

	(void)flags;
	process_tick();
	if (list_empty(&listener->backlog))
		return refuse_with(EAGAIN);

	struct socket *socket = OWNER(list_pop(&listener->backlog), struct socket, link);
	if (address)
		write_address(socket->remote, address, size);
	return install(socket);
}

/* The library also shuts down descriptors that are no sockets. */
SIMULATED(int, shutdown, int fd, int how)
{
	struct socket *socket = file_at(fd, NULL);

	if (socket->file.class != &socket_class)
		return refuse_with(ENOTSOCK);
	socket->reads_shut |= how != SHUT_WR;
	if (how == SHUT_RDWR)
		socket_shut(socket);
	else if (how == SHUT_WR)
		socket_shut_writes(socket);
	file_stir(&socket->file);
	return 0;
}

/* Options. */

SIMULATED(int, setsockopt, int fd, int level, int name, const void *value, socklen_t size)
{
	struct socket *socket = socket_at(fd);

	if (level == IPPROTO_TCP && name == TCP_KEEPIDLE)
		memcpy(&socket->keep_idle, value, size);
	else if (level == IPPROTO_TCP && name == TCP_KEEPINTVL)
		memcpy(&socket->keep_interval, value, size);
	else if (level == IPPROTO_TCP && name == TCP_KEEPCNT)
		memcpy(&socket->keep_count, value, size);
	else if (level == SOL_SOCKET && name == SO_LINGER)
		socket->resets_on_close = true;
	else if (level == SOL_SOCKET && name == SO_REUSEPORT)
		socket->shares_port = true;
	return 0;
}

static struct tcp_info info_of(const struct socket *socket)
{
	int64_t silence = MAX(socket_cut_time(socket), 0);
	uint32_t ms = (uint32_t)(silence / MILLISECOND);
	int retransmits = socket_outstanding(socket) ? 31 - __builtin_clz(ms / 200 + 1) : 0;

	return (struct tcp_info){.tcpi_last_ack_recv = ms,
				 .tcpi_last_data_recv = ms,
				 .tcpi_retransmits = (uint8_t)retransmits};
}

SIMULATED(int, getsockopt, int fd, int level, int name, void *value, socklen_t *size)
{
	struct socket *socket = socket_at(fd);

	(void)size;
	if (level == SOL_SOCKET && name == SO_ERROR)
		*(int *)value = take_error(socket);
	else if (level == SOL_SOCKET && name == SO_PEERCRED && socket->other)
		*(struct ucred *)value = (struct ucred){FIRST_PID + socket->other->file.owner->rank,
							USER_ID, USER_ID};
	else if (level == IPPROTO_TCP && name == TCP_KEEPIDLE)
		*(int *)value = socket->keep_idle;
	else if (level == IPPROTO_TCP && name == TCP_INFO)
		*(struct tcp_info *)value = info_of(socket);
	else
		return refuse_with(ENOPROTOOPT);
	return 0;
}

SIMULATED(int, ioctl, int fd, unsigned long request, ...)
{
	va_list args;

	if (request != SIOCOUTQ)
		return refuse_with(ENOTTY);
	va_start(args, request);
	*va_arg(args, int *) = (int)socket_outstanding(socket_at(fd));
	va_end(args);
	return 0;
}

/* Sending and receiving. */

static size_t bytes_in(const struct msghdr *message)
{
	size_t size = 0;

	for (size_t i = 0; i < message->msg_iovlen; i++)
		size += message->msg_iov[i].iov_len;
	return size;
}

static void attach_memfd(struct inbox *stream, const struct msghdr *message)
{
	int fd;

	memcpy(&fd, CMSG_DATA((struct cmsghdr *)message->msg_control), sizeof(fd));
	stream->carries_memfd = true;
	stream->memfd_maker = memfd_maker(fd);
	stream->memfd_at = stream->written;
}

static void detach_memfd(struct inbox *stream, struct msghdr *message)
{
	struct cmsghdr *header = message->msg_control;
	bool due = stream->carries_memfd && stream->read > stream->memfd_at;

	stream->carries_memfd &= !due;
	message->msg_controllen = 0;
	if (!due || !header)
		return;

	int fd = memfd_install(stream->memfd_maker);
	*header = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	message->msg_controllen = CMSG_SPACE(sizeof(fd));
}

SIMULATED(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
	struct socket *socket = socket_at(fd);

	process_tick();
	if (!(flags & MSG_NOSIGNAL))
		violation("no signal is raised", "a send could raise SIGPIPE");
	if (socket->broken || socket->writes_shut ||
	    (socket->local && socket->at_end && socket->other->reads_shut))
		return refuse_with(socket->error ? take_error(socket) : EPIPE);
	if (!socket->connected || !room_in(socket))
		return refuse_with(EAGAIN);

	size_t size = MIN(bytes_in(message), room_in(socket));
	if (size > WHOLE_BYTES || socket_outstanding(socket))
		size = maybe_short(size);
	if (message->msg_controllen)
		attach_memfd(&socket->other->in, message);
	for (size_t i = 0, left = size; left; i++) {
		size_t part = MIN(message->msg_iov[i].iov_len, left);

		if (part)
			socket_put(socket, message->msg_iov[i].iov_base, part);
		left -= part;
	}
	sim.current->sends++;
	sim.current->bytes_sent += size;
	return (ssize_t)size;
}

/* What has arrived can be read even after a reset. */
SIMULATED(ssize_t, recvmsg, int fd, struct msghdr *message, int flags)
{
	struct socket *socket = socket_at(fd);
	size_t size = maybe_short(MIN(bytes_in(message), socket->in.arrived - socket->in.read));

	if (!size && socket->error && !socket->at_end)
		return refuse_with(take_error(socket));
	if (!size)
		return socket->at_end || socket->reads_shut || socket->broken ? 0
									      : refuse_with(EAGAIN);
	if (flags & MSG_PEEK) {
		*(char *)message->msg_iov->iov_base =
			socket->in.bytes[socket->in.read - socket->in.first];
		return 1;
	}
	for (size_t i = 0, left = size; left; i++) {
		size_t part = MIN(message->msg_iov[i].iov_len, left);

		if (part)
			socket_get(socket, message->msg_iov[i].iov_base, part);
		left -= part;
	}
	detach_memfd(&socket->in, message);
	process_tick();
	return (ssize_t)size;
}

SIMULATED(ssize_t, send, int fd, const void *bytes, size_t size, int flags)
{
	struct iovec part = {(void *)bytes, size};

	return sendmsg(fd, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}

SIMULATED(ssize_t, recv, int fd, void *bytes, size_t size, int flags)
{
	struct iovec part = {bytes, size};

	return recvmsg(fd, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}
