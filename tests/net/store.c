/* The store's server and client together, and the server with unauthenticated connections. */
#include "net/store/store_client.h"
#include "net/store/store_server.h"
#include "tests/net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/resource.h>
#include <unistd.h>

static struct store_server server;
static struct store_client clients[2];
static struct credentials credentials = {.has_token = true, .token = {.block = "secret"}};

static void server_changed(struct store_server *changed)
{
	cr_assert_eq(changed, &server);
}

static void client_changed(struct store_client *changed)
{
	cr_assert(changed == &clients[0] || changed == &clients[1]);
}

static void open_store(void)
{
	fixture_open();

	union address address = address_of("127.0.0.1", test_port);
	cr_assert_eq(store_server_open(&server, &test_loop, &address,
				       (struct port_range){test_port, test_port}, &credentials, 2,
				       server_changed),
		     0);
}

static void close_store(void)
{
	store_client_close(&clients[0]);
	store_client_close(&clients[1]);
	store_server_close(&server);
	fixture_close();
}

TestSuite(store, .init = open_store, .fini = close_store, .timeout = 60);

static struct store_client *admit(int index, int fd)
{
	struct store_client *client = &clients[index];

	store_client_open(client, &test_loop, fd, &credentials, client_changed);
	RUN_UNTIL(client->admitted || client->fault);
	cr_assert(client->admitted);
	return client;
}

static struct store_client *join(int index)
{
	return admit(index, plain_connect(test_port));
}

static struct store_bytes text(const char *string)
{
	return (struct store_bytes){string, strlen(string)};
}

#define POST(client, ...) store_post(client, (struct store_request){.verb = __VA_ARGS__})

static struct store_bytes next_value(struct store_client *client)
{
	struct store_bytes value;

	RUN_UNTIL(store_take_value(client, &value));
	return value;
}

static void assert_value(struct store_client *client, const char *want)
{
	struct store_bytes value = next_value(client);

	cr_assert(value.size == strlen(want) && memcmp(value.data, want, value.size) == 0,
		  "'%.*s' is not '%s'", (int)value.size, (const char *)value.data, want);
}

static uint8_t next_byte(struct store_client *client)
{
	uint8_t byte;

	RUN_UNTIL(store_take_byte(client, &byte));
	return byte;
}

static void await_close(int fd)
{
	RUN_UNTIL(plain_is_closed(fd));
	close(fd);
}

Test(store, values_are_set_appended_compared_and_counted)
{
	struct store_client *client = join(0);
	int64_t total;

	POST(client, STORE_GET, text("a"));
	POST(client, STORE_SET, text("a"), .value = text("one"));
	POST(client, STORE_APPEND, text("a"), .value = text(" two"));
	POST(client, STORE_COMPARE_SET, text("a"), text("one"), text("three"));
	POST(client, STORE_COMPARE_SET, text("a"), text("one two"), text("40"));
	POST(client, STORE_ADD, text("a"), .number = -42);
	POST(client, STORE_GET, text("a"));
	assert_value(client, "");
	assert_value(client, "one two");
	assert_value(client, "40");
	RUN_UNTIL(store_take_number(client, &total));
	cr_assert_eq(total, -2);
	assert_value(client, "-2");
}

Test(store, a_wait_ends_when_the_key_exists_or_it_is_cancelled)
{
	struct store_client *waiter = join(0), *setter = join(1);

	POST(waiter, STORE_WAIT, text("never"));
	POST(waiter, STORE_CANCEL_WAIT);
	POST(waiter, STORE_WAIT, text("soon"));
	cr_assert_eq(next_byte(waiter), STORE_WAIT_CANCELLED);
	POST(setter, STORE_SET, text("soon"), .value = text(""));
	cr_assert_eq(next_byte(waiter), STORE_WAIT_OVER);
	POST(waiter, STORE_WAIT, text("soon"));
	cr_assert_eq(next_byte(waiter), STORE_WAIT_OVER);
}

Test(store, set_on_close_sets_only_a_missing_key)
{
	struct store_client *reader = join(0);

	for (int i = 0; i < 2; i++) {
		struct store_client *dying = join(1);

		POST(dying, STORE_SET_ON_CLOSE, text("k"), .value = text(i ? "second" : "first"));
		POST(dying, STORE_GET, text("k"));
		assert_value(dying, i ? "first" : "");
		store_client_close(dying);
		RUN_UNTIL(server.client_count == 1);
	}
	POST(reader, STORE_GET, text("k"));
	assert_value(reader, "first");
}

static void append_blocks(struct store_client *client, size_t count)
{
	static uint8_t block[STORE_FIELD_MAX];

	for (size_t i = 0; i < count; i++) {
		memset(block, (int)i, sizeof(block));
		POST(client, STORE_APPEND, text("big"), .value = {block, sizeof(block)});
	}
}

Test(store, a_reader_that_stalls_blocks_nobody_and_gets_the_value_that_it_asked_for)
{
	struct store_client *reader = join(0), *writer = join(1);
	size_t wrong = 0;

	append_blocks(reader, STORE_VALUE_MAX / STORE_FIELD_MAX);
	POST(reader, STORE_GET, text("big"));
	RUN_UNTIL(reader->input.size > reader->taken);
	watch_change(&test_loop, &reader->watch, POLLPRI);
	POST(writer, STORE_SET, text("big"), .value = text("small"));
	POST(writer, STORE_GET, text("big"));
	assert_value(writer, "small");

	watch_change(&test_loop, &reader->watch, POLLIN);
	struct store_bytes value = next_value(reader);
	cr_assert_eq(value.size, STORE_VALUE_MAX);
	for (size_t i = 0; i < value.size; i++)
		wrong += ((const uint8_t *)value.data)[i] != (uint8_t)(i / STORE_FIELD_MAX);
	cr_assert_eq(wrong, 0);
}

Test(store, a_value_cannot_grow_past_its_limit)
{
	struct store_client *client = join(0);

	append_blocks(client, STORE_VALUE_MAX / STORE_FIELD_MAX + 1);
	RUN_UNTIL(client->fault);
	cr_assert_eq(store_server_get(&server, text("big")).size, STORE_VALUE_MAX);
}

Test(store, the_table_cannot_grow_past_its_limit)
{
	static uint8_t block[STORE_FIELD_MAX];

	for (int i = 0; i <= STORE_TABLE_MAX / STORE_FIELD_MAX && !server.failure; i++)
		store_server_set_if_missing(&server, (struct store_bytes){&i, sizeof(i)},
					    (struct store_bytes){block, sizeof(block)});
	cr_assert_eq(server.failure, ENOMEM);
}

Test(store, a_client_that_breaks_the_protocol_is_dropped_alone)
{
	struct store_client *good = join(0), *bad = join(1);

	POST(bad, STORE_WAIT, text("a"));
	POST(bad, STORE_WAIT, text("b"));
	RUN_UNTIL(bad->fault);
	POST(good, STORE_COMPARE_SET, text("a"), .value = text("still here"));
	assert_value(good, "still here");
	cr_assert_eq(server.failure, 0);
}

static void receive_exactly(int fd, void *bytes, size_t size)
{
	RUN_UNTIL(recv(fd, bytes, size, MSG_PEEK) == (ssize_t)size);
	cr_assert_eq(recv(fd, bytes, size, 0), (ssize_t)size);
}

Test(store, a_proof_is_good_for_one_connection_only)
{
	struct store_handshake handshake = {0};
	struct secret_reply answer;

	cr_assert_eq(store_hello_init(&handshake.client), 0);
	for (int replay = 0; replay < 2; replay++) {
		int fd = plain_connect(test_port);

		receive_exactly(fd, &handshake.server, sizeof(handshake.server));
		if (!replay)
			secret_ask(&credentials, store_handshake_bind(&handshake));
		plain_send(fd, &handshake.client, sizeof(handshake.client));
		plain_send(fd, &handshake.exchange.request, sizeof(struct secret_request));
		receive_exactly(fd, &answer, sizeof(answer));
		cr_assert_eq(answer.refusal != REFUSAL_NONE, replay);
		close(fd);
	}
}

Test(store, nobody_is_admitted_while_libcrypto_fails)
{
	int fd = plain_connect(test_port);
	struct store_handshake handshake = {0};

	cr_assert_eq(store_hello_init(&handshake.client), 0);
	receive_exactly(fd, &handshake.server, sizeof(handshake.server));
	secret_ask(&credentials, store_handshake_bind(&handshake));
	cr_assert(EVP_set_default_properties(NULL, "provider=missing"));
	plain_send(fd, &handshake.client, sizeof(handshake.client));
	plain_send(fd, &handshake.exchange.request, sizeof(struct secret_request));
	await_close(fd);

	store_client_open(&clients[0], &test_loop, plain_connect(test_port), &credentials,
			  client_changed);
	RUN_UNTIL(clients[0].fault || clients[0].admitted);
	cr_assert(clients[0].fault == STORE_BROKEN && clients[0].code == ENOMEM);
	cr_assert_eq(server.client_count, 0);
}

Test(store, a_server_that_only_echoes_is_not_believed)
{
	int port = free_port(), listener = plain_listen(port);
	const size_t sizes[] = {sizeof(struct store_hello), sizeof(struct secret_request)};
	uint8_t bytes[sizeof(struct secret_request)];

	store_client_open(&clients[0], &test_loop, plain_connect(port), &credentials,
			  client_changed);

	int fd = plain_accept(listener);
	for (int message = 0; message < 2; message++) {
		receive_exactly(fd, bytes, sizes[message]);
		cr_assert_null(memmem(bytes, sizes[message], "secret", 6));
		plain_send(fd, bytes, sizes[message]);
	}
	RUN_UNTIL(clients[0].fault || clients[0].admitted);
	cr_assert_eq(clients[0].fault, STORE_REFUSED);
	close(fd);
	close(listener);
}

/* Passes on a message of the handshake, with `more` bytes of zeros after it. */
static void relay(int from, int to, size_t size, size_t more)
{
	uint8_t bytes[512] = {0};

	receive_exactly(from, bytes, size);
	plain_send(to, bytes, size + more);
}

Test(store, bytes_that_are_slipped_in_behind_the_handshake_are_not_believed)
{
	int port = free_port(), listener = plain_listen(port), ends[2];

	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	store_session_open(&server, ends[0]);
	store_client_open(&clients[0], &test_loop, plain_connect(port), &credentials,
			  client_changed);

	int fd = plain_accept(listener);
	relay(fd, ends[1], sizeof(struct store_hello), 0);
	relay(ends[1], fd, sizeof(struct store_hello), 0);
	relay(fd, ends[1], sizeof(struct secret_request), 0);
	relay(ends[1], fd, sizeof(struct secret_reply), 9);
	RUN_UNTIL(clients[0].fault || clients[0].admitted);
	cr_assert_eq(clients[0].fault, STORE_BROKEN);
	close(fd);
	close(ends[1]);
	close(listener);
}

Test(store, garbage_and_other_versions_are_dropped_at_once)
{
	struct store_hello hellos[2];

	memset(&hellos[0], 'x', sizeof(hellos[0]));
	cr_assert_eq(store_hello_init(&hellos[1]), 0);
	hellos[1].version++;
	for (size_t i = 0; i < LENGTH(hellos); i++) {
		int silent = plain_connect(test_port), fd = plain_connect(test_port);

		plain_send(fd, &hellos[i], sizeof(hellos[i]));
		await_close(fd);
		cr_assert_not(plain_is_closed(silent), "it was dropped only for being slow");
		close(silent);
	}
}

Test(store, a_silent_connection_is_dropped_in_the_end)
{
	ONLY_IN_FULL_RUN("it takes five seconds");
	join(0);
	await_close(plain_connect(test_port));
	cr_assert_eq(server.client_count, 1);
}

Test(store, silent_connections_are_bounded_and_keep_no_client_out)
{
	int silent[3 * STORE_SPARE_SESSIONS];

	for (size_t i = 0; i < LENGTH(silent); i++)
		silent[i] = plain_connect(test_port);
	join(0);
	cr_assert_leq(server.acceptor.tracked_count, 2 + STORE_SPARE_SESSIONS);
	cr_assert(plain_is_closed(silent[0]));
	for (size_t i = 0; i < LENGTH(silent); i++)
		close(silent[i]);
}

/* Leaves this process one descriptor, or none, and returns the limit as it was. */
static struct rlimit leave_descriptors(int count)
{
	int lowest_free = open("/dev/null", O_RDONLY);
	struct rlimit before;

	close(lowest_free);
	cr_assert_eq(getrlimit(RLIMIT_NOFILE, &before), 0);
	cr_assert_eq(setrlimit(RLIMIT_NOFILE,
			       &(struct rlimit){(rlim_t)(lowest_free + count), before.rlim_max}),
		     0);
	return before;
}

Test(store, without_descriptors_it_sleeps_reports_and_recovers)
{
	int fd = plain_connect(test_port), turns = 0;
	struct rlimit before = leave_descriptors(0);

	for (; !server.failure; turns++)
		run_test_loop();
	cr_assert_eq(setrlimit(RLIMIT_NOFILE, &before), 0);
	cr_assert_eq(server.failure, EMFILE);
	cr_assert_lt(turns, 2000, "it spun");
	admit(0, fd);
}

Test(store, a_silent_connection_gives_up_the_last_descriptor_to_a_client)
{
	int silent = plain_connect(test_port), fd = plain_connect(test_port);
	struct rlimit before = leave_descriptors(1);

	admit(0, fd);
	cr_assert_eq(setrlimit(RLIMIT_NOFILE, &before), 0);
	cr_assert_eq(server.failure, 0);
	await_close(silent);
}
