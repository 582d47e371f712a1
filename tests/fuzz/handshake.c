/* Fuzzes the hellos on a new connection, to the subject's listener or from it. The library's own
 * code signs each hello, and the input then spoils it, so that checks behind the proof are reached.
 */
#include "net/transport/connect/handshake.h"

#include "tests/fuzz/puppets.h"

#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	FILES_MAX = 3,
	CONNECTIONS = 2, /* the one that the subject accepts, and the one it dials */
};

struct play {
	struct fixture fixture;
	struct net puppet; /* as much of one as a handshake reads */
	struct handshake connections[CONNECTIONS];
	int listener;
	tutti_future *recv;
	bool has_used_token;
};

static int listener_socket(const struct endpoint *endpoint, bool listens)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			      "tutti-link-%016llx", (unsigned long long)endpoint->nonce);
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (listens ? bind(fd, (struct sockaddr *)&address, size) || listen(fd, 8)
		    : connect(fd, (struct sockaddr *)&address, size))
		hang_up(&fd);
	return fd;
}

static void end_connection(struct handshake *connection)
{
	hang_up(&connection->stream.fd);
	handshake_end(connection);
}

/* Connects if need be, and reads the subject's latest hello. */
static bool catch_up(struct play *play, struct handshake *connection, bool dials)
{
	const struct endpoint *endpoint = &play->fixture.net->endpoints[dials ? SUBJECT : NEWCOMER];

	if (connection->stream.fd < 0) {
		int fd = dials ? listener_socket(endpoint, false) : socket_accept(play->listener);

		if (fd < 0)
			return false;
		CHECK_EQ(handshake_begin(connection, &play->puppet, fd, true, dials,
					 endpoint->nonce),
			 0);
		settle(play->fixture.net->loop);
	}
	handshake_receive(connection, true);
	return true;
}

static struct hello compose(struct play *play, struct handshake connection, const struct move *move)
{
	struct hello hello;
	int ends[2];

	play->puppet.rank = (int32_t)move->number;
	play->puppet.client.secret = play->fixture.net->client.secret;
	play->puppet.client.secret.block[0] ^= (move->manner & MANNER_WRONG_TOKEN) != 0;
	play->has_used_token |= !(move->manner & MANNER_WRONG_TOKEN);
	socket_pair(ends);
	connection.stream.fd = ends[0];
	connection.local = false;
	CHECK_EQ(handshake_send(&connection, move->manner & MANNER_ANSWER), 0);
	CHECK_EQ(recv(ends[1], &hello, sizeof(hello), 0), sizeof(hello));
	hang_up(&ends[0]);
	hang_up(&ends[1]);
	return hello;
}

static void send_with_files(int fd, struct iovec bytes, unsigned manner)
{
	int file = puppet_file(manner & MANNER_SMALL_FILE ? 1 : PUPPET_FILE_BYTES,
			       !(manner & MANNER_UNSEALED));
	size_t size = (manner & MANNER_MORE_FILES ? FILES_MAX : 1) * sizeof(int);
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(FILES_MAX * sizeof(int))];
	} control = {.header = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS}};
	struct msghdr message = {.msg_iov = &bytes,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = manner & MANNER_NO_FILE ? 0 : CMSG_SPACE(size)};

	memcpy(CMSG_DATA(&control.header), (int[FILES_MAX]){file, file, file}, size);
	sendmsg(fd, &message, MSG_NOSIGNAL);
	close(file);
}

/* The move's bytes flip bits of the hello, and any that are left over follow it. */
static void send_hello(struct play *play, struct handshake *connection, const struct input *input)
{
	const struct move *move = &input->move;
	struct hello hello = compose(play, *connection, move);
	size_t cut = move->manner & MANNER_IN_PIECES ? move->cancelled % sizeof(hello) : 0;
	uint8_t *bytes = (uint8_t *)&hello;

	for (size_t i = 0; i < move->size && i < sizeof(hello); i++)
		bytes[i] ^= input->bytes[i];
	if (cut)
		send_with_files(connection->stream.fd, (struct iovec){bytes, cut}, move->manner);
	settle(play->fixture.net->loop);
	send_with_files(connection->stream.fd, (struct iovec){bytes + cut, sizeof(hello) - cut},
			move->manner);
	if (move->size > sizeof(hello))
		send(connection->stream.fd, input->bytes + sizeof(hello),
		     move->size - sizeof(hello), MSG_NOSIGNAL);
}

static void make_move(struct play *play, const struct input *input)
{
	const struct move *move = &input->move;
	struct handshake *connection = &play->connections[move->who % CONNECTIONS];

	if (move->action == MOVE_SAY && catch_up(play, connection, connection == play->connections))
		send_hello(play, connection, input);
	else if (move->action == MOVE_BEGIN && !play->recv)
		play->recv = tutti_recv(play->fixture.world, NULL, 0, TUTTI_U8, NEWCOMER, 0, NULL);
	else if (move->action == MOVE_HANG_UP)
		end_connection(connection);
	else if (move->action == MOVE_WAIT)
		fire_next_timer(play->fixture.net->loop);
	settle(play->fixture.net->loop);
}

void play(struct input *input)
{
	struct play play = {.puppet = {.size = PUPPETS_MAX},
			    .connections = {{.stream = {.fd = -1}, .file = -1},
					    {.stream = {.fd = -1}, .file = -1}}};

	fixture_open(&play.fixture, PUPPETS_MAX, TUTTI_TRANSPORT_SHM);
	play.listener = listener_socket(&play.fixture.net->endpoints[NEWCOMER], true);
	CHECK(play.listener >= 0);
	while (next_move(input))
		make_move(&play, input);

	const struct net *net = play.fixture.net;
	const struct peer *newcomer = net->peers[NEWCOMER];
	CHECK_THAT(play.has_used_token ||
			   (!(newcomer && newcomer->linked) && !net->dropped_out.cause),
		   "somebody without the token has had an effect");
	for (int i = 0; i < CONNECTIONS; i++)
		end_connection(&play.connections[i]);
	hang_up(&play.listener);
	tutti_abort(play.recv);
	tutti_release(play.recv);
	fixture_close(&play.fixture);
}
