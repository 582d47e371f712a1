/* Fuzzes both sides of the store: what clients say to the server, and what a server says to a rank
 * that is in the rendezvous. Each side is fuzzed with the token and without it. */
#include "net/bootstrap/rendezvous/exchange.h"
#include "net/store/store_server.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"
#include "tests/fuzz/acts.h"
#include "tests/fuzz/input.h"

#include <unistd.h>

struct play {
	struct loop loop;
	struct credentials credentials;
	struct store_server server;
	struct store_client rank, doubter; /* the second has yet to hear the server's proof */
	struct address_exchange exchange;
	bool met;
	int sockets[SPEAKERS];
};

static void ignore_server(struct store_server *server)
{
	(void)server;
}

static void ignore_client(struct store_client *client)
{
	(void)client;
}

static void go_on_exchange(struct store_client *client)
{
	struct play *play = OWNER(client, struct play, rank);

	if (play->exchange.store && !play->met)
		play->met = exchange_run(&play->exchange) == CO_DONE;
}

/* Lets the library's two sides shake hands, and returns the server's. */
static struct store_session *admit(struct play *play, struct store_client *client,
				   void (*changed)(struct store_client *))
{
	int ends[2];

	socket_pair(ends);
	store_session_open(&play->server, ends[0]);
	store_client_open(client, &play->loop, ends[1], &play->credentials, changed);
	settle(&play->loop);
	CHECK(client->admitted);
	return OWNER(play->server.clients.prev, struct store_session, link);
}

static int take_socket(struct play *play, struct watch *watch)
{
	watch_stop(&play->loop, watch);
	return watch->fd;
}

static int open_socket(struct play *play, enum speaker speaker)
{
	struct store_client client;
	int ends[2];

	if (speaker == SPEAKER_SERVER) {
		struct store_session *session = admit(play, &play->rank, go_on_exchange);

		ends[0] = take_socket(play, &session->watch);
		store_session_close(session);
	} else if (speaker < SPEAKER_SERVER) {
		admit(play, &client, ignore_client);
		ends[0] = take_socket(play, &client.watch);
		store_client_close(&client);
	} else {
		socket_pair(ends);
		if (speaker == SPEAKER_STRANGE_CLIENT)
			store_session_open(&play->server, ends[1]);
		else
			store_client_open(&play->doubter, &play->loop, ends[1], &play->credentials,
					  ignore_client);
	}
	return ends[0];
}

/* The move's bytes are the rank's own endpoint, which the server has to echo. */
static void begin_exchange(struct play *play, const struct input *input)
{
	struct address_exchange *exchange = &play->exchange;

	memcpy(&exchange->self.endpoint, input->bytes,
	       MIN(input->move.size, sizeof(struct endpoint)));
	exchange->self.rank = SUBJECT;
	exchange->self.size = ACT_RANKS;
	exchange->self.on_root_host = 1;
	exchange->store = &play->rank;
	go_on_exchange(&play->rank);
}

static void make_move(struct play *play, const struct input *input, unsigned *opened)
{
	enum action action = input->move.action;
	enum speaker speaker = action == MOVE_BEGIN ? SPEAKER_SERVER : input->move.who % SPEAKERS;
	int *socket = &play->sockets[speaker];

	if (!(*opened & 1U << speaker))
		*socket = open_socket(play, speaker);
	*opened |= 1U << speaker;
	if (action == MOVE_SAY || action == MOVE_STALL)
		say(*socket, input, &play->loop);
	else if (action == MOVE_BEGIN && !play->exchange.store)
		begin_exchange(play, input);
	else if (action == MOVE_HANG_UP)
		hang_up(socket);
	else if (action == MOVE_WAIT)
		fire_next_timer(&play->loop);
	play->exchange.overdue |= action == MOVE_ABORT;
	go_on_exchange(&play->rank);
	if (action != MOVE_STALL)
		discard_input(*socket);
	settle(&play->loop);
}

static void check_endpoints(const struct endpoint *endpoints)
{
	for (int rank = 0; endpoints && rank < ACT_RANKS; rank++)
		CHECK(memchr(endpoints[rank].hostname, '\0', sizeof(endpoints->hostname)));
}

void play(struct input *input)
{
	struct play play = {
		.credentials = {.has_token = true, .token = {.block = "the job's token"}}};
	union address loopback;
	struct error error;
	unsigned opened = 0;

	CHECK(address_parse(&loopback, "127.0.0.1", 0));
	CHECK_EQ(loop_open(&play.loop, TUTTI_LOOP_EPOLL, true, &error), TUTTI_OK);
	CHECK_EQ(store_server_open(&play.server, &play.loop, &loopback, (struct port_range){0},
				   &play.credentials, ACT_RANKS, ignore_server),
		 0);
	while (next_move(input))
		make_move(&play, input, &opened);

	unsigned with_token = opened & ((1U << SPEAKER_SERVER) - 1);
	CHECK(play.server.client_count <= (size_t)__builtin_popcount(with_token));
	CHECK(!play.doubter.admitted);
	check_endpoints(play.exchange.endpoints);
	memory_free(play.exchange.endpoints);
	for (int speaker = 0; speaker < SPEAKERS; speaker++)
		if (opened & 1U << speaker)
			hang_up(&play.sockets[speaker]);
	store_client_close(&play.rank);
	store_client_close(&play.doubter);
	store_server_close(&play.server);
	loop_close(&play.loop);
}
