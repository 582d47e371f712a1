/* Fuzzes the connections that come to the subject's TCP listener: the handshake of TLS, the hellos
 * that open or resume a link or add to it, and the records that follow. */
#include "net/transport/connect/handshake.h"
#include "runtime/base/span.h"
#include "tests/fuzz/puppets.h"

enum {
	CONNECTIONS = 3
};

struct play {
	struct fixture fixture;
	struct net puppet; /* as much of one as a handshake reads */
	struct handshake connections[CONNECTIONS];
	bool has_used_token;
};

static void end_connection(struct handshake *connection)
{
	if (connection->stream.fd >= 0)
		socket_reset(connection->stream.fd);
	connection->stream.fd = -1;
	handshake_end(connection);
}

static void connect_to_subject(struct play *play, struct handshake *connection)
{
	const struct endpoint *subject = &play->fixture.net->endpoints[SUBJECT];
	int fd = socket_connect(&subject->tcp);

	CHECK(fd >= 0);
	CHECK_EQ(handshake_begin(connection, &play->puppet, fd, false, true, subject->nonce), 0);
	settle(play->fixture.net->loop);
	handshake_receive(connection, true);
}

/* The move's bytes are what the hello asks for. */
static void send_hello(struct play *play, struct handshake *connection, const struct input *input)
{
	const struct move *move = &input->move;
	struct auth_key *secret = &play->puppet.client.secret;

	play->puppet.rank = (int32_t)move->number;
	*secret = play->fixture.net->client.secret;
	secret->block[0] ^= (move->manner & MANNER_WRONG_TOKEN) != 0;
	play->has_used_token |= !(move->manner & MANNER_WRONG_TOKEN);
	connection->role = move->cancelled & 3;
	connection->rail = move->cancelled >> 2;
	memcpy(&connection->resumption, input->bytes, MIN(move->size, sizeof(struct resumption)));
	if (move->manner & MANNER_ENCRYPTED) {
		CHECK_EQ(tls_start(&connection->stream, secret, true), 0);
		tls_handshake(connection->stream.tls);
		settle(play->fixture.net->loop);
	}
	handshake_send(connection, ANSWER_NONE);
}

static void speak(struct play *play, struct handshake *connection, const struct input *input)
{
	struct iovec bytes = {(void *)input->bytes, input->move.size};
	bool is_new = connection->stream.fd < 0;

	if (is_new)
		connect_to_subject(play, connection);
	if (input->move.manner & MANNER_RAW)
		send(connection->stream.fd, bytes.iov_base, bytes.iov_len, MSG_NOSIGNAL);
	else if (is_new)
		send_hello(play, connection, input);
	else
		stream_send(&connection->stream, &bytes, 1);
}

void play(struct input *input)
{
	struct play play = {.puppet = {.size = PUPPETS_MAX}};

	for (int i = 0; i < CONNECTIONS; i++)
		play.connections[i] = (struct handshake){.stream = {.fd = -1}, .file = -1};
	fixture_open(&play.fixture, PUPPETS_MAX, TUTTI_TRANSPORT_TCP);

	const struct net *net = play.fixture.net;
	while (next_move(input)) {
		struct handshake *connection = &play.connections[input->move.who % CONNECTIONS];

		if (input->move.action == MOVE_HANG_UP)
			end_connection(connection);
		else if (input->move.action == MOVE_WAIT)
			fire_next_timer(net->loop);
		else
			speak(&play, connection, input);
		settle(net->loop);
	}
	CHECK_THAT(play.has_used_token ||
			   (!(net->peers[NEWCOMER] && net->peers[NEWCOMER]->linked) &&
			    !net->dropped_out.cause),
		   "somebody without the token has had an effect");
	for (int i = 0; i < CONNECTIONS; i++)
		end_connection(&play.connections[i]);
	fixture_close(&play.fixture);
}
