/* The loop, ranks and plain sockets of the tests of the rendezvous and the store. */
#include "tests/net/stage.h"

#include "net/join.h"
#include "runtime/base/memory.h"
#include "runtime/base/units.h"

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
	loop_poll_events(&stage);
	loop_poll(&stage);
}

static tutti_status make_endpoint(struct rendezvous_client *client, const union address *local,
				  struct endpoint *endpoint, struct error *error)
{
	struct guest *guest = OWNER(client, struct guest, client);

	guest->endpoints_made++;
	guest->local = *local;
	if (guest->fails_to_make_endpoint)
		return error_set(error, TUTTI_SYSTEM, "no endpoint today");
	*endpoint = (struct endpoint){
		.tcp = *local, .pid = 100 + guest->settings.rank, .hostname = "node"};
	address_set_port(&endpoint->tcp, 1000 + guest->settings.rank);
	cr_assert_eq(auth_random(&endpoint->nonce, sizeof(endpoint->nonce)), 0);
	return TUTTI_OK;
}

static void done(struct rendezvous_client *client, struct endpoint *endpoints,
		 const struct error *error)
{
	struct guest *guest = OWNER(client, struct guest, client);

	cr_assert(!guest->done && !endpoints != !error);
	rendezvous_free(guest->rendezvous);
	guest->rendezvous = NULL;
	guest->done = true;
	guest->endpoints = endpoints;
	if (endpoints && client->rank_lock >= 0)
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
	*guest = (struct guest){.client = {.make_endpoint = make_endpoint, .done = done}};
	cr_assert_eq(net_configure(settings, &config, &error), TUTTI_OK, "%s", error.text);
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
	memory_free(guest->endpoints);
	guest->rendezvous = NULL;
	guest->endpoints = NULL;
}

void assert_joins(struct guest *guests, int count)
{
	for (struct guest *guest = guests; guest < guests + count; guest++) {
		int wrong = 0;

		RUN_UNTIL(guest->done);
		cr_assert(guest->endpoints, "rank %d: %s", guest->settings.rank, guest->error.text);
		for (int rank = 0; rank < guest->settings.size; rank++)
			wrong += guest->endpoints[rank].pid != 100 + rank ||
				 address_port(&guest->endpoints[rank].tcp) != 1000 + rank;
		cr_assert(wrong == 0 && guest->endpoints_made == 1);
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
