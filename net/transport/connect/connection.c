/* The code that dialling and accepting a connection share. */
#include "net/transport/connect/connection.h"

#include "net/transport/shm/shm_link.h"
#include "net/transport/tcp/tcp_link.h"
#include "runtime/base/fork.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

int local_socket(const struct endpoint *endpoint, bool listens)
{
	return socket_unix(SOCK_STREAM, listens, "tutti-link-%016" PRIx64, endpoint->nonce);
}

void connection_detach(struct connection *connection)
{
	timer_stop(connection->net->loop, &connection->timer);
	watch_close(connection->net->loop, &connection->watch);
	handshake_end(&connection->handshake);
}

void connection_free(struct connection *connection)
{
	acceptor_untrack(&connection->accepted);
	connection_detach(connection);
	memory_free(connection);
}

struct connection *connection_new(struct net *net, struct peer *peer, bool local)
{
	struct connection *connection = memory_zalloc(1, sizeof(*connection));

	if (connection) {
		connection->net = net;
		connection->peer = peer;
		connection->local = local;
		connection->handshake.file = -1;
	}
	return connection;
}

int connection_attach(struct connection *connection, int fd, const struct endpoint *acceptor,
		      void (*ready)(struct watch *, unsigned))
{
	bool dialler = connection->peer;
	int code = handshake_begin(&connection->handshake, connection->net, fd, connection->local,
				   dialler, acceptor->nonce);

	connection->handshake.rail = connection->rail;
	fork_withhold(fd);
	if (!code)
		code = watch_start(connection->net->loop, &connection->watch, fd,
				   dialler && !connection->local ? POLLOUT : POLLIN, ready);
	if (code)
		close(fd);
	return code;
}

int connection_link(struct connection *connection, int rank, struct link **link)
{
	struct handshake *handshake = &connection->handshake;

	watch_stop(connection->net->loop, &connection->watch);
	if (!connection->local)
		return tcp_link(connection->net, handshake->socket, link);

	int code = handshake->file < 0 ? EMFILE
				       : shm_link(connection->net, rank, handshake->socket,
						  handshake->file, link);
	if (!code)
		handshake->file = -1;
	return code;
}
