/* The store on a TCP server. A call runs the client's loop itself, until the reply is there. The
 * server, if this process is it, has a loop and a thread of its own. */
#include "net/store/store_tcp.h"

#include "net/socket/connector.h"
#include "net/store/store_client.h"
#include "net/store/store_server.h"
#include "net/wire/version.h"
#include "runtime/base/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
	EXPECTED_CLIENTS = 4096
};

struct server_thread {
	pthread_mutex_t lock; /* of the loop */
	pthread_t thread;
	struct loop loop;
	struct credentials credentials;
	struct store_server server;
	bool has_loop, listens, runs, ends;
};

struct tcp_store {
	tutti_store store;
	struct server_thread host;
	struct loop loop;
	bool has_loop;
	struct connector connector;
	struct credentials credentials;
	struct store_client client;
};

static void *serve(void *arg)
{
	struct server_thread *host = arg;

	pthread_mutex_lock(&host->lock);
	while (!host->ends) {
		if (loop_arm(&host->loop)) {
			pthread_mutex_unlock(&host->lock);
			loop_block(&host->loop, -1);
			pthread_mutex_lock(&host->lock);
		}
		loop_disarm(&host->loop);
		loop_poll_events(&host->loop);
		loop_poll(&host->loop);
	}
	pthread_mutex_unlock(&host->lock);
	return NULL;
}

static tutti_status start_server_thread(struct server_thread *host, const struct settings *settings,
					struct error *error)
{
	union address address;

	if (!host_is_literal(settings->master_addr, settings->master_port, &address) ||
	    !address_is_loopback(&address))
		address = address_wildcard(settings->master_port);
	credentials_init(&host->credentials, settings, ID_NONE);
	pthread_mutex_init(&host->lock, NULL);
	host->has_loop = loop_open(&host->loop, TUTTI_LOOP_EPOLL, false, error) == TUTTI_OK;
	if (!host->has_loop)
		return error->status;

	int code = store_server_open(&host->server, &host->loop, &address, &host->credentials,
				     EXPECTED_CLIENTS, NULL);
	host->listens = code == 0;
	if (code)
		return error_system(error, code, "the store cannot listen on %s",
				    address_text(&address).text);
	code = thread_create(&host->thread, serve, host);
	host->runs = code == 0;
	return code ? error_system(error, code, "cannot start the store's thread") : TUTTI_OK;
}

static void stop_server_thread(struct server_thread *host)
{
	if (host->runs) {
		pthread_mutex_lock(&host->lock);
		host->ends = true;
		loop_wake(&host->loop);
		pthread_mutex_unlock(&host->lock);
		pthread_join(host->thread, NULL);
	}
	if (host->listens)
		store_server_close(&host->server);
	if (host->has_loop)
		loop_close(&host->loop);
}

/* With epoll, any thread may make the next call. */
static tutti_status tcp_open(tutti_store *store, struct error *error)
{
	struct tcp_store *tcp = OWNER(store, struct tcp_store, store);

	credentials_init(&tcp->credentials, &store->settings, ID_NONE);
	tcp->has_loop = loop_open(&tcp->loop, TUTTI_LOOP_EPOLL, false, error) == TUTTI_OK;
	if (!tcp->has_loop)
		return error->status;
	return store->config.serve ? start_server_thread(&tcp->host, &store->settings, error)
				   : TUTTI_OK;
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
	stop_server_thread(&tcp->host);
	if (tcp->has_loop)
		loop_close(&tcp->loop);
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

/* False once there is no point in going on. */
static bool run_loop_once(struct tcp_store *tcp, const struct store_call *call)
{
	int64_t now = store_clock();

	if (tcp->client.fault || now >= call->deadline)
		return false;
	if (loop_arm(&tcp->loop))
		loop_block(&tcp->loop, call->deadline == NEVER ? -1 : call->deadline - now);
	loop_disarm(&tcp->loop);
	loop_poll_events(&tcp->loop);
	loop_poll(&tcp->loop);
	return true;
}

/* A late reply must not be taken for the next call's, so that one connects anew. */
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

static bool send_request(struct tcp_store *tcp, struct store_call *call,
			 struct store_request request)
{
	const struct settings *settings = &tcp->store.settings;

	if (!tcp->client.admitted)
		connector_start(&tcp->connector, &tcp->loop, &settings->log, settings->master_addr,
				settings->master_port, on_connected);
	while (!tcp->client.admitted)
		if (!run_loop_once(tcp, call))
			return false;
	request.key = (struct store_bytes){call->key, strlen(call->key)};
	store_post(&tcp->client, request);
	return true;
}

static tutti_status tcp_get(tutti_store *store, struct store_call *call)
{
	struct tcp_store *tcp = OWNER(store, struct tcp_store, store);
	struct store_bytes value;
	bool waiting = send_request(tcp, call, (struct store_request){.verb = STORE_GET});

	while (waiting && !store_take_value(&tcp->client, &value))
		waiting = run_loop_once(tcp, call);
	if (!waiting)
		return give_up(tcp, &call->error);
	if (value.size > sizeof(call->value))
		return error_set(&call->error, TUTTI_INVALID, "its value is over the limit");
	call->size = value.size;
	memcpy(call->value, value.data, value.size);
	return TUTTI_OK;
}

static tutti_status tcp_swap(tutti_store *store, struct store_call *call,
			     struct store_bytes expected, struct store_bytes value)
{
	struct tcp_store *tcp = OWNER(store, struct tcp_store, store);
	struct store_request request = {.verb = STORE_SWAP, .expected = expected, .value = value};
	bool waiting = send_request(tcp, call, request);
	uint8_t swapped;

	while (waiting && !store_take_byte(&tcp->client, &swapped))
		waiting = run_loop_once(tcp, call);
	if (!waiting)
		return give_up(tcp, &call->error);
	return swapped ? TUTTI_OK : TUTTI_MISMATCH;
}

const struct store_class store_tcp = {sizeof(struct tcp_store), tcp_open, tcp_close, tcp_get,
				      tcp_swap};
