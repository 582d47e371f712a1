/* The loop, ranks and plain sockets of the tests of the rendezvous and the store. */
#include "tests/net/fixture.h"

#include "net/join.h"
#include "runtime/base/memory.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct loop test_loop;
int test_port;

void fixture_open(void)
{
	struct error error;

	unsetenv("TUTTI_TOKEN");
	unsetenv("TUTTI_IFNAME");
	unsetenv("TUTTI_TIMEOUT");
	unsetenv("TUTTI_LOG");
	test_port = free_port();
	cr_assert_eq(loop_open(&test_loop, TUTTI_LOOP_AUTO, false, &error), TUTTI_OK, "%s",
		     error.text);
}

void fixture_close(void)
{
	int watches = 0;

	for (uint32_t slot = 1; slot < test_loop.slot_count; slot++)
		watches += test_loop.slots[slot].watch != NULL;
	cr_expect_eq(watches, 2, "only the loop's own two watches should be left");
	cr_expect_null(test_loop.timers.first);
	cr_expect(list_empty(&test_loop.tasks));
	loop_close(&test_loop);
}

void run_test_loop(void)
{
	if (loop_arm(&test_loop))
		loop_block(&test_loop, 5 * MILLISECOND);
	loop_disarm(&test_loop);
	loop_poll_events(&test_loop);
	loop_poll(&test_loop);
}

static tutti_status make_endpoint(struct rendezvous_client *client, const union address *local,
				  struct endpoint *endpoint, struct error *error)
{
	struct participant *member = OWNER(client, struct participant, client);

	member->endpoints_made++;
	member->local = *local;
	if (member->fails_to_make_endpoint)
		return error_set(error, TUTTI_SYSTEM, "no endpoint today");
	*endpoint = (struct endpoint){
		.tcp = *local, .pid = 100 + member->settings.rank, .hostname = "node"};
	address_set_port(&endpoint->tcp, 1000 + member->settings.rank);
	cr_assert_eq(auth_random(&endpoint->nonce, sizeof(endpoint->nonce)), 0);
	return TUTTI_OK;
}

static void done(struct rendezvous_client *client, struct endpoint *endpoints,
		 const struct error *error)
{
	struct participant *member = OWNER(client, struct participant, client);

	cr_assert(!member->done && !endpoints != !error);
	rendezvous_free(member->rendezvous);
	member->rendezvous = NULL;
	member->done = true;
	member->endpoints = endpoints;
	if (endpoints && client->presence >= 0)
		close(client->presence);
	if (error)
		member->error = *error;
}

void member_prepare(struct participant *member, tutti_config config)
{
	struct settings *settings = &member->settings;
	struct error error;

	config.master_addr = config.master_addr ? config.master_addr : "127.0.0.1";
	config.master_port = config.master_port ? config.master_port : test_port;
	*member = (struct participant){.client = {.make_endpoint = make_endpoint, .done = done}};
	cr_assert_eq(net_configure(settings, &config, &error), TUTTI_OK, "%s", error.text);
}

void member_start(struct participant *member)
{
	const struct settings *settings = &member->settings;

	member->rendezvous =
		rendezvous_start(&test_loop, settings,
				 loop_deadline(&test_loop, settings->timeout_ms), &member->client);
	cr_assert(member->rendezvous && !member->done);
}

void member_arrive(struct participant *member, tutti_config config)
{
	member_prepare(member, config);
	member_start(member);
}

void member_leave(struct participant *member)
{
	rendezvous_free(member->rendezvous);
	memory_free(member->endpoints);
	member->rendezvous = NULL;
	member->endpoints = NULL;
}

void assert_joins(struct participant *members, int count)
{
	for (struct participant *member = members; member < members + count; member++) {
		int wrong = 0;

		RUN_UNTIL(member->done);
		cr_assert(member->endpoints, "rank %d: %s", member->settings.rank,
			  member->error.text);
		for (int rank = 0; rank < member->settings.size; rank++)
			wrong += member->endpoints[rank].pid != 100 + rank ||
				 address_port(&member->endpoints[rank].tcp) != 1000 + rank;
		cr_assert(wrong == 0 && member->endpoints_made == 1);
		member_leave(member);
	}
}

void assert_fails(struct participant *members, int count, tutti_status status, const char *part)
{
	for (struct participant *member = members; member < members + count; member++) {
		RUN_UNTIL(member->done);
		cr_assert_eq(member->error.status, status, "rank %d: %s: %s", member->settings.rank,
			     tutti_status_name(member->error.status), member->error.text);
		ASSERT_HAS(member->error.text, part);
		member_leave(member);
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
