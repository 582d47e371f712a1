/* Listens for the store's clients, and makes room for them. */
#include "net/store/store_server.h"

#include "net/store/store_session.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <unistd.h>

#define ACCEPT_PAUSE (20 * MILLISECOND) /* after accept has found no descriptor or memory */

static void resume(struct timer *timer);

static void drop_oldest_stranger(struct store_server *server)
{
	store_session_close(OWNER(server->strangers.next, struct store_session, link));
}

/* The listener stays readable, so watching it would spin. */
static void pause_accepting(struct store_server *server, int code)
{
	int64_t now = loop_now(server->loop);

	watch_stop(server->loop, &server->listener);
	timer_start(server->loop, &server->pause, now + ACCEPT_PAUSE, resume);
	if (server->starved_since == NEVER)
		server->starved_since = now;
	if (now - server->starved_since >= STORE_STARVED_LIMIT) {
		server->trouble = code;
		server->changed(server);
	}
}

static void on_connection(struct watch *watch, unsigned events)
{
	struct store_server *server = OWNER(watch, struct store_server, listener);
	int fd = socket_accept(watch->fd);

	(void)events;
	if (socket_stays_unaccepted(-fd))
		pause_accepting(server, -fd);
	if (fd < 0)
		return;
	server->starved_since = NEVER;
	if (server->stranger_count >= server->session_limit)
		drop_oldest_stranger(server);
	store_session_open(server, fd);
}

/* A rank would have proved itself during the pause, and comes back if it is dropped. */
static void resume(struct timer *timer)
{
	struct store_server *server = OWNER(timer, struct store_server, pause);

	while (server->stranger_count)
		drop_oldest_stranger(server);

	int code = watch_start(server->loop, &server->listener, server->listener.fd, POLLIN,
			       on_connection);
	if (code)
		pause_accepting(server, code);
}

int store_server_open(struct store_server *server, struct loop *loop, union address *address,
		      struct credentials *credentials, size_t expected_clients,
		      void (*changed)(struct store_server *))
{
	int fd = socket_listen(address);

	if (fd < 0)
		return -fd;
	*server = (struct store_server){
		.loop = loop,
		.credentials = credentials,
		.changed = changed,
		.starved_since = NEVER,
		.short_since = NEVER,
		.session_limit = expected_clients + STORE_SPARE_SESSIONS,
	};
	list_init(&server->strangers);
	list_init(&server->clients);

	int code = store_table_init(&server->table, server->session_limit)
			   ? auth_random(server->secret, sizeof(server->secret))
			   : ENOMEM;
	if (!code)
		code = watch_start(loop, &server->listener, fd, POLLIN, on_connection);
	if (code) {
		store_table_free(&server->table);
		close(fd);
	}
	return code;
}

int store_server_open_within(struct store_server *server, struct loop *loop, union address *address,
			     struct port_range ports, struct credentials *credentials,
			     size_t expected_clients, void (*changed)(struct store_server *))
{
	int code;

	address_set_port(address, ports.first);
	do
		code = store_server_open(server, loop, address, credentials, expected_clients,
					 changed);
	while (code == EADDRINUSE && address_next_port(address, ports));
	return code;
}

void store_server_stop_listening(struct store_server *server)
{
	int fd = server->listener.fd;

	if (fd < 0)
		return;
	timer_stop(server->loop, &server->pause);
	watch_stop(server->loop, &server->listener);
	shutdown(fd, SHUT_RDWR); /* a poll in the ring would keep it listening past its close */
	close(fd);
	server->listener.fd = -1;
	while (server->stranger_count)
		drop_oldest_stranger(server);
}

void store_server_close(struct store_server *server)
{
	store_server_stop_listening(server);
	LIST_EACH(at, &server->clients)
		store_session_close(OWNER(at, struct store_session, link));
	store_table_free(&server->table);
}

struct store_bytes store_server_get(struct store_server *server, struct store_bytes key)
{
	const struct store_entry *entry = store_table_entry(&server->table, key);

	return store_value_bytes(entry ? entry->value : NULL);
}

void store_server_set_if_missing(struct store_server *server, struct store_bytes key,
				 struct store_bytes value)
{
	struct store_entry *entry = store_table_entry(&server->table, key);

	if (!entry || (!entry->value && !store_write(server, entry, 0, value)))
		server->trouble = ENOMEM;
}
