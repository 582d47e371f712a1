/* What dialling and accepting share. */
#include "net/links/greeting.h"

#include "net/links/link_shm.h"
#include "net/links/link_tcp.h"
#include "runtime/fork.h"
#include "runtime/standard_files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t local_address(struct sockaddr_un *address, const struct card *card)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX}; /* abstract: no file is made */

	int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			      "tutti-link-%016llx", (unsigned long long)card->nonce);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int local_socket(const struct card *card, bool listens)
{
	struct sockaddr_un address;
	socklen_t size = local_address(&address, card);

	standard_files_reserve();

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (listens ? bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0
		    : connect(fd, (struct sockaddr *)&address, size) == 0)
		return fd;

	int code = errno;
	close(fd);
	return -code;
}

void greeting_detach(struct greeting *greeting)
{
	timer_stop(greeting->net->loop, &greeting->timer);
	watch_close(greeting->net->loop, &greeting->watch);
	handshake_end(&greeting->handshake);
}

void greeting_free(struct greeting *greeting)
{
	greeting_detach(greeting);
	memory_free(greeting);
}

struct greeting *greeting_new(struct net *net, struct peer *peer, bool local)
{
	struct greeting *greeting = memory_zalloc(1, sizeof(*greeting));

	if (greeting) {
		greeting->net = net;
		greeting->peer = peer;
		greeting->local = local;
		greeting->handshake.file = -1;
	}
	return greeting;
}

int greeting_attach(struct greeting *greeting, int fd, const struct card *acceptor,
		    void (*ready)(struct watch *, unsigned))
{
	bool dialler = greeting->peer;
	int code = handshake_begin(&greeting->handshake, greeting->net, fd, greeting->local,
				   dialler, acceptor->nonce);

	greeting->handshake.rail = greeting->rail;
	fork_withhold(fd);
	if (!code)
		code = watch_start(greeting->net->loop, &greeting->watch, fd,
				   dialler && !greeting->local ? POLLOUT : POLLIN, ready);
	if (code)
		close(fd);
	return code;
}

int greeting_link(struct greeting *greeting, int rank, struct link **link)
{
	struct handshake *handshake = &greeting->handshake;

	watch_stop(greeting->net->loop, &greeting->watch);
	if (!greeting->local)
		return tcp_link(greeting->net, handshake->socket, link);

	int code = handshake->file < 0 ? EMFILE
				       : shm_link(greeting->net, rank, handshake->socket,
						  handshake->file, link);
	if (!code)
		handshake->file = -1;
	return code;
}
