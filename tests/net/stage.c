/* The loop, ranks and plain sockets of the tests of the rendezvous and the store. */
#include "tests/net/stage.h"

#include "runtime/memory.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct loop stage;
int stage_port;

void stage_open(void)
{
	struct error error;

	unsetenv("TUTTI_TOKEN");
	unsetenv("TUTTI_IFNAME");
	unsetenv("TUTTI_TIMEOUT");
	unsetenv("TUTTI_LOG");
	stage_port = free_port();
	cr_assert_eq(loop_open(&stage, TUTTI_LOOP_AUTO, false, &error), TUTTI_OK, "%s", error.text);
}

void stage_close(void)
{
	int watches = 0;

	for (uint32_t slot = 1; slot < stage.slot_count; slot++)
		watches += stage.slots[slot].watch != NULL;
	cr_expect_eq(watches, 2, "only the loop's own two watches should be left");
	cr_expect_null(stage.timers.first);
	cr_expect(list_empty(&stage.tasks));
	loop_close(&stage);
}

void stage_turn(void)
{
	if (loop_arm(&stage))
		loop_block(&stage, 5 * MILLISECOND);
	loop_disarm(&stage);
	loop_harvest(&stage);
	loop_poll(&stage);
}

static tutti_status make_card(struct rendezvous_client *client, const union address *local,
			      struct card *card, struct error *error)
{
	struct guest *guest = OWNER(client, struct guest, client);

	guest->cards_made++;
	guest->local = *local;
	if (guest->fails_to_make_card)
		return error_set(error, TUTTI_SYSTEM, "no card today");
	*card = (struct card){.tcp = *local, .pid = 100 + guest->settings.rank, .hostname = "node"};
	address_set_port(&card->tcp, 1000 + guest->settings.rank);
	cr_assert_eq(auth_random(&card->nonce, sizeof(card->nonce)), 0);
	return TUTTI_OK;
}

static void done(struct rendezvous_client *client, struct card *cards, const struct error *error)
{
	struct guest *guest = OWNER(client, struct guest, client);

	cr_assert(!guest->done && !cards != !error);
	rendezvous_free(guest->rendezvous);
	guest->rendezvous = NULL;
	guest->done = true;
	guest->cards = cards;
	if (cards && client->rank_lock >= 0)
		close(client->rank_lock);
	if (error)
		guest->error = *error;
}

void guest_prepare(struct guest *guest, tutti_config config)
{
	struct settings *settings = &guest->settings;
	struct error error;

	config.master_addr = config.master_addr ? config.master_addr : "127.0.0.1";
	config.master_port = config.master_port ? config.master_port : stage_port;
	*guest = (struct guest){.client = {.make_card = make_card, .done = done}};
	cr_assert_eq(settings_read(settings, &config, &error), TUTTI_OK, "%s", error.text);
}

void guest_start(struct guest *guest)
{
	const struct settings *settings = &guest->settings;

	guest->rendezvous = rendezvous_start(
		&stage, settings, loop_deadline(&stage, settings->timeout_ms), &guest->client);
	cr_assert(guest->rendezvous && !guest->done);
}

void guest_arrive(struct guest *guest, tutti_config config)
{
	guest_prepare(guest, config);
	guest_start(guest);
}

void guest_leave(struct guest *guest)
{
	rendezvous_free(guest->rendezvous);
	memory_free(guest->cards);
	guest->rendezvous = NULL;
	guest->cards = NULL;
}

void assert_joins(struct guest *guests, int count)
{
	for (struct guest *guest = guests; guest < guests + count; guest++) {
		int wrong = 0;

		RUN_UNTIL(guest->done);
		cr_assert(guest->cards, "rank %d: %s", guest->settings.rank, guest->error.text);
		for (int rank = 0; rank < guest->settings.size; rank++)
			wrong += guest->cards[rank].pid != 100 + rank ||
				 address_port(&guest->cards[rank].tcp) != 1000 + rank;
		cr_assert(wrong == 0 && guest->cards_made == 1);
		guest_leave(guest);
	}
}

void assert_fails(struct guest *guests, int count, tutti_status status, const char *part)
{
	for (struct guest *guest = guests; guest < guests + count; guest++) {
		RUN_UNTIL(guest->done);
		cr_assert_eq(guest->error.status, status, "rank %d: %s: %s", guest->settings.rank,
			     tutti_status_name(guest->error.status), guest->error.text);
		ASSERT_HAS(guest->error.text, part);
		guest_leave(guest);
	}
}

union address address_of(const char *text, int port)
{
	union address address;

	cr_assert(address_parse(&address, text, port));
	return address;
}

int plain_listen(int port)
{
	union address address = address_of("127.0.0.1", port);
	int fd = socket_listen(&address);

	cr_assert_geq(fd, 0);
	return fd;
}

int plain_accept(int listener)
{
	int fd;

	RUN_UNTIL((fd = socket_accept(listener)) >= 0);
	return fd;
}

int plain_connect(int port)
{
	union address address = address_of("127.0.0.1", port);
	struct pollfd connected = {.fd = socket_connect(&address), .events = POLLOUT};

	cr_assert_geq(connected.fd, 0);
	while (poll(&connected, 1, -1) != 1)
		cr_assert_eq(errno, EINTR);
	cr_assert_eq(socket_error(connected.fd), 0);
	return connected.fd;
}

void plain_send(int fd, const void *bytes, size_t size)
{
	cr_assert_eq(send(fd, bytes, size, MSG_NOSIGNAL), (ssize_t)size);
}

bool plain_is_closed(int fd)
{
	char bytes[4096];
	ssize_t got;

	do
		got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
	while (got > 0);
	return got == 0 || errno != EAGAIN;
}
