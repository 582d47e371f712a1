/* The store on a TCP server. A call runs the client's loop itself, until the reply is there. The
 * server, if this process is it, has a loop and a thread of its own. */
#include "net/socket/connector.h"
#include "net/store/store_backend.h"
#include "net/store/store_client.h"
#include "net/store/store_server.h"
#include "net/wire/version.h"
#include "runtime/base/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
	EXPECTED_CLIENTS = 4096
};

struct tcp_store {
	tutti_store store;
	struct loop loop;
	struct connector connector;
	struct credentials credentials;
	struct store_client client;

	/* While the server is serving, only its thread uses these. */
	struct loop server_loop;
	struct credentials server_credentials;
	struct store_server server;
	pthread_t thread;
	atomic_bool stops;
};

static void *serve(void *arg)
{
	struct tcp_store *tcp = arg;

	while (!tcp->stops)
		loop_run_once(&tcp->server_loop, NEVER);
	return NULL;
}

static tutti_status start_server(struct tcp_store *tcp, struct error *error)
{
	int port = tcp->store.settings.master_port;
	union address address;

	if (!host_is_loopback(tcp->store.settings.master_addr, &address))
		address = address_wildcard(port);
	tcp->server_credentials = tcp->credentials;
	if (loop_open(&tcp->server_loop, TUTTI_LOOP_EPOLL, false, error) != TUTTI_OK)
		return error->status;

	int code = store_server_open(&tcp->server, &tcp->server_loop, &address,
				     (struct port_range){port, port}, &tcp->server_credentials,
				     EXPECTED_CLIENTS, NULL);
	if (code)
		error_system(error, code, "the store cannot listen on %s",
			     address_text(&address).text);
	else if ((code = thread_create(&tcp->thread, serve, tcp)))
		error_system(error, code, "cannot start the store's thread");
	else
		return TUTTI_OK;
	store_server_close(&tcp->server);
	loop_close(&tcp->server_loop);
	return error->status;
}

/* With epoll, any thread may make the next call. */
static tutti_status tcp_open(tutti_store *store, struct error *error)
{
	struct tcp_store *tcp = OWNER(store, struct tcp_store, store);

	credentials_init(&tcp->credentials, &store->settings, ID_NONE);
	if (loop_open(&tcp->loop, TUTTI_LOOP_EPOLL, false, error) != TUTTI_OK)
		return error->status;
	if (!store->config.serve || start_server(tcp, error) == TUTTI_OK)
		return TUTTI_OK;
	loop_close(&tcp->loop);
	return error->status;
}

static void disconnect(struct tcp_store *tcp)
{
	connector_stop(&tcp->connector);
	store_client_close(&tcp->client);
}

static void tcp_close(tutti_store *store)
{
	struct tcp_store *tcp = OWNER(store, struct tcp_store, store);

	disconnect(tcp);
	loop_close(&tcp->loop);
	if (!store->config.serve)
		return;
	tcp->stops = true;
	eventfd_write(tcp->server_loop.wake.fd, 1); /* loop_wake would need a lock */
	pthread_join(tcp->thread, NULL);
	store_server_close(&tcp->server);
	loop_close(&tcp->server_loop);
}

/* Before the admission no request has gone out, so it is safe to start over. */
static void on_client_changed(struct store_client *client)
{
	int code = client->code;

	if (client->fault != STORE_BROKEN || client->admitted || code == ENOMEM)
		return;
	store_client_close(client);
	connector_retry(&OWNER(client, struct tcp_store, client)->connector, code);
}

static void on_connected(struct connector *connector, int fd)
{
	struct tcp_store *tcp = OWNER(connector, struct tcp_store, connector);

	store_client_open(&tcp->client, &tcp->loop, fd, &tcp->credentials, on_client_changed);
}

/* Returns false after a fault or the deadline. */
static bool run_loop_once(struct tcp_store *tcp, const struct store_call *call)
{
	if (tcp->client.fault || loop_now(&tcp->loop) >= call->deadline)
		return false;
	loop_run_once(&tcp->loop, call->deadline);
	return true;
}

/* Describes the failure, and disconnects so that the next call cannot get this one's reply. */
static tutti_status give_up(struct tcp_store *tcp, struct error *error)
{
	const struct settings *settings = &tcp->store.settings;
	enum store_fault fault = tcp->client.fault;

	error_set(error, TUTTI_TIMEOUT, "the server at %s port %d", settings->master_addr,
		  settings->master_port);
	if (fault == STORE_BROKEN) {
		error->status = tcp->client.code == ENOMEM ? TUTTI_NO_MEMORY : TUTTI_PEER_LOST;
		error_append(error, " is gone or full, or memory has run out");
	} else if (fault == STORE_OTHER_VERSION) {
		version_refuse(error, tcp->client.handshake.server.version, "%s", error->text);
	} else if (fault == STORE_REFUSED && tcp->client.refusal > REFUSAL_OTHER_JOB) {
		error->status = TUTTI_INVALID;
		secret_explain(&tcp->credentials, tcp->client.refusal, error);
	} else if (fault) {
		error->status = TUTTI_INVALID;
		error_append(error, fault == STORE_REFUSED ? " is the rank 0 of a job"
							   : " is not a store of Tutti's");
	} else {
		error_append(error, " has not answered in %" PRId64 " ms", settings->timeout_ms);
		if (!tcp->client.loop) {
			error_append(error, ": ");
			connector_explain(&tcp->connector, error);
		}
	}
	disconnect(tcp);
	return error->status;
}

static tutti_status tcp_execute(tutti_store *store, struct store_call *call,
				struct store_request request)
{
	struct tcp_store *tcp = OWNER(store, struct tcp_store, store);
	const struct settings *settings = &store->settings;
	bool swaps = request.verb == STORE_SWAP;
	struct store_bytes value = {0};
	uint8_t swapped = 0;

	if (!tcp->client.admitted)
		connector_start(&tcp->connector, &tcp->loop, &settings->log, settings->master_addr,
				settings->master_port, on_connected);
	while (!tcp->client.admitted)
		if (!run_loop_once(tcp, call))
			return give_up(tcp, &call->error);
	request.key = (struct store_bytes){call->key, strlen(call->key)};
	store_post(&tcp->client, request);
	while (swaps ? !store_take_byte(&tcp->client, &swapped)
		     : !store_take_value(&tcp->client, &value))
		if (!run_loop_once(tcp, call))
			return give_up(tcp, &call->error);
	if (swaps)
		return swapped ? TUTTI_OK : TUTTI_MISMATCH;
	if (value.size > sizeof(call->value))
		return error_set(&call->error, TUTTI_INVALID, "its value is over the limit");
	call->size = value.size;
	memcpy(call->value, value.data, value.size);
	return TUTTI_OK;
}

const struct store_class store_tcp = {sizeof(struct tcp_store), tcp_open, tcp_close, tcp_execute};
