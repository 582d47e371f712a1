/* Opens rank 0's store, reports the processes that it refuses, and decides when to close it. */
#include "net/bootstrap/rendezvous/server.h"

#include "net/bootstrap/rendezvous/exchange.h"
#include "net/bootstrap/rendezvous/welcome.h"
#include "net/socket/connector.h"
#include "net/wire/version.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define LISTEN_PAUSE (20 * MILLISECOND)
/* After a failure, rank 0 stays for ranks that are still starting, then for slow readers. */
#define LINGER_FOR_LATE_RANKS (500 * MILLISECOND)
#define LINGER_FOR_READERS SECOND
/* How long to wait for the real rank, after a process that claimed it had the wrong secret. */
#define REFUSAL_GRACE (6 * SECOND)

void rendezvous_server_close(struct rendezvous_server *server)
{
	timer_stop(server->loop, &server->listen_again);
	timer_stop(server->loop, &server->linger);
	timer_stop(server->loop, &server->missed.grace);
	store_server_close(&server->store);
	server->has_yielded = false;
}

void rendezvous_server_yield(struct rendezvous_server *server)
{
	static const struct error running = {TUTTI_ABORTED, "the job is already running"};

	timer_stop(server->loop, &server->listen_again);
	timer_stop(server->loop, &server->missed.grace);
	if (!server->store.serving || server->has_yielded)
		return;
	server->has_yielded = true;
	acceptor_close(&server->store.acceptor);
	store_server_set_if_missing(&server->store, OUTCOME_KEY, outcome_encode(&running));
}

/* Rank 0 leaves last, so that the other ranks can read the outcome. */
static void finish_if_alone(struct rendezvous_server *server)
{
	if (server->draining &&
	    (!server->store.serving || (!server->awaits_late_ranks && !server->store.client_count)))
		task_schedule(server->loop, server->finish);
}

static void on_linger_end(struct timer *timer)
{
	struct rendezvous_server *server = OWNER(timer, struct rendezvous_server, linger);

	if (!server->awaits_late_ranks) {
		task_schedule(server->loop, server->finish);
		return;
	}
	server->awaits_late_ranks = false;
	timer_start(server->loop, timer, loop_now(server->loop) + LINGER_FOR_READERS,
		    on_linger_end);
	finish_if_alone(server);
}

/* Adds to a timeout the likely reasons why the missing ranks could not connect. */
static void explain_absence(const struct rendezvous_server *server, struct error *error)
{
	union address master;

	if (host_is_loopback(server->settings->master_addr, &master))
		error_append(
			error,
			"; rank 0 listened only on loopback, because MASTER_ADDR is '%s' (if other "
			"hosts take part, set it to this host's name)",
			server->settings->master_addr);
	if (server->refusal.status)
		error_append(error, "; %s", server->refusal.text);
}

void rendezvous_server_drain(struct rendezvous_server *server, struct error *outcome)
{
	server->draining = true;
	timer_stop(server->loop, &server->listen_again);
	timer_stop(server->loop, &server->missed.grace);
	if (server->store.serving && outcome->status == TUTTI_TIMEOUT)
		explain_absence(server, outcome);
	if (server->store.serving && outcome->status) {
		server->awaits_late_ranks = outcome->status != TUTTI_TIMEOUT;
		timer_start(server->loop, &server->linger,
			    loop_now(server->loop) + (server->awaits_late_ranks
							      ? LINGER_FOR_LATE_RANKS
							      : LINGER_FOR_READERS),
			    on_linger_end);
		store_server_set_if_missing(&server->store, OUTCOME_KEY, outcome_encode(outcome));
	} else if (server->store.serving) {
		/* A reader whose host has fallen silent never hangs up. */
		timer_start(server->loop, &server->linger,
			    server->has_yielded ? loop_now(server->loop) + LINGER_FOR_READERS
						: loop_deadline(server->loop,
								server->settings->host_timeout_ms),
			    on_linger_end);
	}
	finish_if_alone(server);
}

static bool read_redirection(struct rendezvous_server *server, union address *member)
{
	struct store_bytes value = {0};

	if (settings_are_elastic(server->settings) && !server->has_yielded)
		value = store_server_get(&server->store, RUNNING_KEY);
	return value.size == sizeof(*member) && memcpy(member, value.data, value.size) &&
	       address_is_of_known_kind(member);
}

/* The port is freed before any rank hears of success, so one that comes straight back for another
 * round never finds this one's store. */
static void on_server_changed(struct store_server *store)
{
	struct rendezvous_server *server = OWNER(store, struct rendezvous_server, store);
	struct store_bytes encoded = store_server_get(store, OUTCOME_KEY);
	union address member;
	struct error error;

	if (encoded.size >= sizeof(tutti_status) &&
	    memcmp(encoded.data, &(tutti_status){TUTTI_OK}, sizeof(tutti_status)) == 0) {
		acceptor_close(&store->acceptor);
	} else if (!encoded.size && !server->draining && read_redirection(server, &member)) {
		rendezvous_server_yield(server);
		server->redirected(server, &member);
	} else if (store->failure && !server->draining) {
		error_system(&error, store->failure, "rank 0 cannot serve all %d ranks during init",
			     server->settings->size);
		if (store->failure == EMFILE)
			error_append(&error, "; raise its limit with ulimit -n");
		server->failed(server, &error);
	}
	finish_if_alone(server);
}

/* The process is unauthenticated, so it must not fail the job. But it may be a missing rank. */
static void on_other_version(struct store_server *store, uint64_t version)
{
	struct rendezvous_server *server = OWNER(store, struct rendezvous_server, store);
	struct error warning;

	if (server->warned_of_version)
		return;
	server->warned_of_version = true;
	version_refuse(&warning, version, "rank 0 has turned away a process that");
	log_write(&server->settings->log, TUTTI_LOG_WARNING, "%s", warning.text);
}

static void on_grace_end(struct timer *timer)
{
	struct rendezvous_server *server = OWNER(timer, struct rendezvous_server, missed.grace);
	struct rank_key key;
	bool has_come =
		server->missed.rank == NO_RANK
			? server->store.client_count > server->missed.clients
			: store_server_get(&server->store,
					   exchange_rank_key(&key, "rank", server->missed.rank))
					  .size != 0;

	if (!has_come)
		server->failed(server, &server->missed.error);
	server->missed.error.status = TUTTI_OK;
}

/* Whether the refused request fits this job in all but its token, key file or encryption. */
static bool seems_ours(const struct rendezvous_server *server, const struct secret_request *request,
		       enum refusal refusal)
{
	return refusal > REFUSAL_OTHER_USER && request->uid == geteuid() &&
	       request->size == server->settings->size && request->rank >= NO_RANK &&
	       request->rank < request->size;
}

/* A refused process of another job or user never fails this job. If it seems to be one of this
 * job's ranks, init fails unless a process with that rank is admitted within REFUSAL_GRACE.
 * Otherwise the job would wait for that rank until init times out. */
static void on_refused(struct store_server *store, const struct secret_exchange *exchange,
		       enum refusal refusal)
{
	struct rendezvous_server *server = OWNER(store, struct rendezvous_server, store);
	const struct secret_request *request = &exchange->request;
	bool is_first = !server->refusal.status;

	if (server->draining || refusal == REFUSAL_OTHER_ID)
		return;
	error_set(&server->refusal, TUTTI_INVALID, "rank 0 has turned away a process that");
	if (request->rank != NO_RANK)
		error_append(&server->refusal, " claims rank %d and", request->rank);
	secret_explain(server->credentials, refusal, &server->refusal);
	if (is_first)
		log_write(&server->settings->log, TUTTI_LOG_WARNING, "%s", server->refusal.text);
	if (server->missed.error.status || !seems_ours(server, request, refusal) ||
	    request->rank == 0)
		return;
	server->missed.error = server->refusal;
	server->missed.rank = request->rank;
	server->missed.clients = store->client_count;
	timer_start(server->loop, &server->missed.grace, loop_now(server->loop) + REFUSAL_GRACE,
		    on_grace_end);
}

/* Returns 0 or an errno. */
static int open_store(struct rendezvous_server *server, union address *address,
		      struct port_range ports)
{
	int code =
		store_server_open(&server->store, server->loop, address, ports, server->credentials,
				  (size_t)server->settings->size, on_server_changed);

	server->store.other_version = on_other_version;
	server->store.refused = on_refused;
	return code;
}

static void try_port(struct timer *timer)
{
	struct rendezvous_server *server = OWNER(timer, struct rendezvous_server, listen_again);
	const struct settings *settings = server->settings;
	int port = settings->master_port;
	union address address;
	struct error error;

	if (!host_is_loopback(settings->master_addr, &address))
		address = address_wildcard(port);

	int code = open_store(server, &address, (struct port_range){port, port});
	if (code == EADDRINUSE)
		timer_start(server->loop, timer, loop_now(server->loop) + LISTEN_PAUSE, try_port);
	if (server->store.serving || code == EADDRINUSE) {
		server->tried_port(server);
	} else {
		error_system(&error, code, "rank 0 cannot listen on %s",
			     address_text(&address).text);
		server->failed(server, &error);
	}
}

void rendezvous_server_listen(struct rendezvous_server *server)
{
	try_port(&server->listen_again);
}

void rendezvous_server_listen_any(struct rendezvous_server *server, struct root_listener *root)
{
	if (!host_is_loopback(server->settings->master_addr, &root->listener))
		root->listener = address_wildcard(0);
	if (server->settings->one_host && address_is_wildcard(&root->listener))
		address_parse(&root->listener, "127.0.0.1", 0);

	int code = open_store(server, &root->listener, server->settings->ports);
	if (code)
		socket_listen_error(server->settings->ports, code, &root->listener, &root->error);
}
