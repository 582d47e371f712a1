/* The code that dialling and accepting a connection share. */
#include "net/transport/connect/connection.h"

#include "net/fault/suspicion.h"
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
	if (connection->peer)
		connection->peer->answer_due = false;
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

/* The kernel may give up early, since the end of a connection only makes the link dial again. */
void connection_keep_alive(const struct connection *connection)
{
	int64_t timeout_ms = connection->net->settings.host_timeout_ms;

	socket_keep_alive(connection->handshake.stream.fd, timeout_ms / 8, timeout_ms / 4);
}

int connection_attach(struct connection *connection, int fd, const struct endpoint *acceptor,
		      void (*ready)(struct watch *, unsigned))
{
	bool dialler = connection->peer;
	int code = handshake_begin(&connection->handshake, connection->net, fd, connection->local,
				   dialler, acceptor->nonce);

	fork_withhold(fd);
	if (!connection->local)
		connection_keep_alive(connection);
	if (!code)
		code = watch_start(connection->net->loop, &connection->watch, fd,
				   dialler && !connection->local ? POLLOUT : POLLIN, ready);
	if (code)
		close(fd);
	return code;
}

/* The connection no longer owns the stream that this returns. */
static struct byte_stream release(struct connection *connection)
{
	struct byte_stream stream = connection->handshake.stream;

	watch_stop(connection->net->loop, &connection->watch);
	connection->handshake.stream.tls = NULL;
	return stream;
}

/* A FIN could pass for a proof of death, if the other end has taken this for a liveness connection.
 */
static int discard(struct byte_stream stream, int code)
{
	tls_stop(&stream);
	socket_reset(stream.fd);
	return code;
}

int connection_share_memory(struct connection *connection, int rank, struct link **link)
{
	struct handshake *handshake = &connection->handshake;
	int fd = release(connection).fd;
	int code = handshake->file < 0 ? EMFILE
				       : shm_link(connection->net, rank, fd, handshake->file,
						  handshake->received.ring, link);

	if (!code) {
		handshake->ring = shm_ring_for(connection->net, rank);
		handshake->file = -1;
		return 0;
	}
	if (!connection->peer)
		handshake_send(handshake, ANSWER_NO_SHM);
	close(fd);
	return code;
}

int connection_start_session(struct connection *connection, struct peer *peer, unsigned rail)
{
	const struct handshake *handshake = &connection->handshake;
	struct tcp_link *link = peer->link ? tcp_link_of(peer->link) : tcp_link_new(peer->net);
	struct byte_stream stream = release(connection);
	int code = link ? tcp_resume(link, stream, rail, &handshake->resumption,
				     &handshake->received.resumption, handshake->dialler)
			: ENOMEM;

	if (code) {
		if (link && !peer->link)
			link->link.class->close(&link->link);
		return discard(stream, code);
	}
	memcpy(link->addresses, handshake->received.rails, sizeof(link->addresses));
	suspicion_clear(peer);
	if (peer->link)
		peer_resume(peer);
	else
		peer_open(peer, &link->link);
	return 0;
}

int connection_add(struct connection *connection, struct peer *peer, enum role role, unsigned rail)
{
	struct tcp_link *link = tcp_link_of(peer->link);
	struct byte_stream stream = release(connection);
	bool dialled = connection->handshake.dialler;

	if (role == ROLE_LIVENESS)
		tls_stop(&stream);

	int code = role == ROLE_LIVENESS
			   ? liveness_adopt(&link->liveness, stream.fd, rail, dialled)
			   : rails_add(&link->rails, rail, stream, dialled, link->resumed_at);
	return code ? discard(stream, code) : 0;
}
