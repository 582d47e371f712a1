/* Rank 0's own part in a rendezvous: it opens the store, and keeps it until the others have read
 * their error info. */
#include "net/bootstrap/rendezvous_state.h"
#include "net/wire/version.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <unistd.h>

#define LISTEN_PAUSE (20 * MILLISECOND)
/* After a failure, rank 0 stays for ranks that are still starting, then for slow readers. */
#define LINGER_FOR_LATECOMERS (500 * MILLISECOND)
#define LINGER_FOR_READERS SECOND
/* For the real rank to come, after a process that claimed to be it had the wrong secret. */
#define REFUSAL_GRACE (6 * SECOND)

void rendezvous_stop_serving(struct rendezvous *r)
{
	timer_stop(r->loop, &r->listen_again);
	if (r->serving)
		store_server_close(&r->server);
	r->serving = false;
}

/* Rank 0 leaves last, so that the others can read the error info. */
static void finish_if_alone(struct rendezvous *r)
{
	if (r->over && (!r->serving || (!r->awaits_latecomers && !r->server.client_count)))
		task_schedule(r->loop, &r->finish);
}

static void on_linger_end(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, linger);

	if (!r->awaits_latecomers) {
		task_schedule(r->loop, &r->finish);
		return;
	}
	r->awaits_latecomers = false;
	timer_start(r->loop, timer, loop_now(r->loop) + LINGER_FOR_READERS, on_linger_end);
	finish_if_alone(r);
}

void rendezvous_wind_down(struct rendezvous *r)
{
	struct error_info_bytes error_info;

	if (r->serving && r->outcome.status) {
		r->awaits_latecomers = r->outcome.status != TUTTI_TIMEOUT;
		timer_start(r->loop, &r->linger,
			    loop_now(r->loop) + (r->awaits_latecomers ? LINGER_FOR_LATECOMERS
								      : LINGER_FOR_READERS),
			    on_linger_end);
		store_server_set_if_missing(&r->server, ERROR_INFO_KEY,
					    error_info_encode(&error_info, &r->outcome));
	} else if (r->serving) { /* a reader whose host has fallen silent never hangs up */
		timer_start(r->loop, &r->linger,
			    loop_deadline(r->loop, r->settings->host_timeout_ms), on_linger_end);
	}
	finish_if_alone(r);
}

/* The port is freed before any rank hears of success, so one that comes straight back for another
 * round never finds this one's store. */
static void on_server_changed(struct store_server *server)
{
	struct rendezvous *r = OWNER(server, struct rendezvous, server);
	struct store_bytes error_info = store_server_get(server, ERROR_INFO_KEY);
	struct error error;

	if (error_info.size && *(const uint8_t *)error_info.data == TUTTI_OK) {
		store_server_stop_listening(server);
	} else if (server->trouble && !r->over) {
		error_system(&error, server->trouble,
			     "rank 0 cannot serve all %d ranks during init", r->settings->size);
		if (server->trouble == EMFILE)
			error_append(&error, "; raise its limit with ulimit -n");
		rendezvous_conclude(r, &error);
	}
	finish_if_alone(r);
}

/* It has proved nothing, so it cannot fail the job. But it may be a rank that will be missed. */
static void on_other_version(struct store_server *server, uint64_t version)
{
	struct rendezvous *r = OWNER(server, struct rendezvous, server);
	struct error warning;

	if (r->warned_of_version)
		return;
	r->warned_of_version = true;
	version_refuse(&warning, version, "rank 0 has turned away a process that");
	log_write(&r->settings->log, TUTTI_LOG_WARNING, "%s", warning.text);
}

static void on_grace_end(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, missed.grace);
	struct rank_key key;
	bool has_come = r->missed.rank == NO_RANK
				? r->server.client_count > r->missed.clients
				: store_server_get(&r->server,
						   meeting_rank_key(&key, "rank", r->missed.rank))
						  .size != 0;

	if (!has_come)
		rendezvous_conclude(r, &r->missed.error);
	r->missed.error.status = TUTTI_OK;
}

/* Whether all that the process says of itself fits this job, but for its token or key file. */
static bool seems_ours(const struct rendezvous *r, const struct secret_request *request,
		       enum refusal refusal)
{
	return refusal > REFUSAL_OTHER_USER && request->uid == geteuid() &&
	       request->size == r->settings->size && request->rank >= NO_RANK &&
	       request->rank < request->size;
}

/* A process of another job or user never fails this job. One that seems to be a rank of it does,
 * unless that rank comes soon, since the job would otherwise wait for its whole timeout. */
static void on_refused(struct store_server *server, const struct secret_exchange *exchange,
		       enum refusal refusal)
{
	struct rendezvous *r = OWNER(server, struct rendezvous, server);
	const struct secret_request *request = &exchange->request;
	bool is_first = !r->refusal.status;

	if (r->over || refusal == REFUSAL_OTHER_NOTICE)
		return;
	error_set(&r->refusal, TUTTI_INVALID, "rank 0 has turned away a process that");
	if (request->rank != NO_RANK)
		error_append(&r->refusal, " claims rank %d and", request->rank);
	secret_explain(&r->credentials, refusal, &r->refusal);
	if (is_first)
		log_write(&r->settings->log, TUTTI_LOG_WARNING, "%s", r->refusal.text);
	if (r->missed.error.status || !seems_ours(r, request, refusal) || request->rank == 0)
		return;
	r->missed.error = r->refusal;
	r->missed.rank = request->rank;
	r->missed.clients = server->client_count;
	timer_start(r->loop, &r->missed.grace, loop_now(r->loop) + REFUSAL_GRACE, on_grace_end);
}

/* Returns 0 or an errno. */
static int open_store(struct rendezvous *r, union address *address, struct port_range ports)
{
	int code = store_server_open_within(&r->server, r->loop, address, ports, &r->credentials,
					    (size_t)r->settings->size, on_server_changed);

	r->serving = code == 0;
	r->server.other_version = on_other_version;
	r->server.refused = on_refused;
	return code;
}

static void try_port(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, listen_again);
	const struct settings *settings = r->settings;
	int port = settings->master_port;
	union address address;
	struct error error;

	if (r->loopback_only)
		host_is_literal(settings->master_addr, port, &address);
	else
		address = address_wildcard(port);

	int code = open_store(r, &address, (struct port_range){port, port});
	if (r->serving) {
		rendezvous_clear_obstacle(r);
	} else if (code == EADDRINUSE) {
		rendezvous_blame_port(r, "another program", &error);
		if (!r->obstacle.status && settings->rank == 0)
			rendezvous_meet_obstacle(r, &error);
		timer_start(r->loop, timer, loop_now(r->loop) + LISTEN_PAUSE, try_port);
	} else {
		error_system(&error, code, "rank 0 cannot listen on %s",
			     address_text(&address).text);
		rendezvous_conclude(r, &error);
	}
}

void rendezvous_serve_at_port(struct rendezvous *r)
{
	try_port(&r->listen_again);
}

void rendezvous_serve_anywhere(struct rendezvous *r, struct board_offer *offer)
{
	offer->listener = address_wildcard(0);
	if (r->loopback_only)
		host_is_loopback(r->settings->master_addr, &offer->listener);
	else if (r->settings->one_host)
		address_parse(&offer->listener, "127.0.0.1", 0);

	int code = open_store(r, &offer->listener, r->settings->ports);
	if (code)
		socket_listen_error(r->settings->ports, code, &offer->listener, &offer->error);
}
