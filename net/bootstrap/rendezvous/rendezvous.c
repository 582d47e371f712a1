/* Connects a rank to rank 0's store, and runs the address exchange there. It handles what can go
 * wrong on the way: other programs on the port, earlier rounds, stale ids and the deadline. */
#include "net/bootstrap/rendezvous/rendezvous.h"

#include "net/bootstrap/launchers/slurm.h"
#include "net/bootstrap/rendezvous/rank_lock.h"
#include "net/bootstrap/rendezvous/state.h"
#include "net/bootstrap/tuning.h"
#include "net/socket/interfaces.h"
#include "net/store/store_backend.h"
#include "runtime/base/fork.h"
#include "runtime/base/memory.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#define DEADLINE_GRACE (500 * MILLISECOND) /* to learn from the store who is missing */
#define TRANSIENT_LIMIT (2 * SECOND)
#define LOCK_CHECK_PAUSE (3 * SECOND)
/* Rank 0 sends its hello at once, unless a whole world connects at the same time. */
#define HELLO_TIMEOUT(size) (10 * SECOND + (size)*MILLISECOND)
/* A member that does not answer may be stopped, so a newcomer tries another. It waits twice as long
 * each time, in case the members are only busy. */
#define PATIENCE_LEAST SECOND
#define PATIENCE_MOST (64 * SECOND)

static void on_connected(struct connector *connector, int fd);
static void on_store_changed(struct store_client *store);
static bool open_kvs(struct rendezvous *r);

static void close_kvs(struct rendezvous *r)
{
	kvs_close(r->kvs);
	r->kvs = NULL;
}

static void disconnect(struct rendezvous *r)
{
	store_client_close(&r->store);
	exchange_close(&r->exchange, r->loop);
	timer_stop(r->loop, &r->hello_timer);
}

static void stop_exchange(struct rendezvous *r)
{
	close_kvs(r);
	connector_stop(&r->local_address.name);
	connector_stop(&r->connector);
	disconnect(r);
	timer_stop(r->loop, &r->transient_timer);
	timer_stop(r->loop, &r->lock_check);
}

static void stop_everything(struct rendezvous *r)
{
	stop_exchange(r);
	rendezvous_server_close(&r->server);
	if (r->root_lock >= 0)
		close(r->root_lock);
	r->root_lock = -1;
	timer_stop(r->loop, &r->deadline);
	task_cancel(&r->finish);
}

static void finish(struct task *task)
{
	struct rendezvous *r = OWNER(task, struct rendezvous, finish);
	struct endpoint *endpoints = r->exchange.endpoints;
	struct error outcome = r->outcome; /* the client may free `r`, and then read this */

	stop_everything(r);
	r->exchange.endpoints = NULL;
	r->client->rank = r->exchange.self.rank;
	r->client->welcome = r->application.welcome;
	r->application.welcome = NULL;
	if (endpoints && !r->client->welcome)
		r->client->presence = rank_lock_take(r->settings, r->client->rank);
	r->client->done(r->client, endpoints, endpoints ? NULL : &outcome);
}

static void conclude(struct rendezvous *r, const struct error *outcome)
{
	r->over = true;
	r->outcome = *outcome;
	stop_exchange(r);
	rendezvous_server_drain(&r->server, &r->outcome);
}

static void on_transient_lasting(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, transient_timer);

	conclude(r, &r->transient);
}

static void set_transient_error(struct rendezvous *r, const struct error *transient)
{
	if (!r->transient.status)
		timer_start(r->loop, &r->transient_timer, loop_now(r->loop) + TRANSIENT_LIMIT,
			    on_transient_lasting);
	r->transient = *transient;
}

static void clear_transient_error(struct rendezvous *r)
{
	r->transient.status = TUTTI_OK;
	timer_stop(r->loop, &r->transient_timer);
	timer_stop(r->loop, &r->server.listen_again);
}

/* While MASTER_PORT is busy, rank 0 connects to it as a client, which reveals another rank 0. */
static void on_port_tried(struct rendezvous_server *server)
{
	struct rendezvous *r = OWNER(server, struct rendezvous, server);
	struct error error;

	if (server->store.serving) {
		clear_transient_error(r);
		r->founds_at = loop_now(r->loop) + FOUNDING_DELAY;
	} else if (!r->transient.status && r->settings->rank == 0 && !r->self.elastic) {
		rendezvous_explain_busy_port(r, "another program", &error);
		set_transient_error(r, &error);
	}
}

static void on_server_failed(struct rendezvous_server *server, const struct error *error)
{
	conclude(OWNER(server, struct rendezvous, server), error);
}

static tutti_status make_endpoint(struct rendezvous *r, union address local, struct error *error)
{
	struct local_address *local_address = &r->local_address;
	union address *tcp = &r->self.endpoint.tcp;

	address_set_port(&local, 0);
	if (r->loopback_only)
		local_address->listener = local_address->advertised = local;
	else if (local_address_choose(local_address, r->settings, &local, &r->exchange.master,
				      error) != TUTTI_OK)
		return error->status;
	r->has_endpoint = true;
	if (r->client->make_endpoint(r->client, &local_address->listener, &r->self.endpoint,
				     error) != TUTTI_OK)
		return error->status;
	if (tcp->any.sa_family != AF_UNSPEC) {
		address_set_port(&local_address->advertised, address_port(tcp));
		*tcp = local_address->advertised;
	}
	return TUTTI_OK;
}

/* Without RANK, all processes try to listen. Rank 0 is the one that succeeds on MASTER_ADDR. */
static void elect_root(struct rendezvous *r)
{
	if (!interfaces_have(&r->exchange.master))
		rendezvous_server_close(&r->server);
	else if (r->server.store.serving)
		r->self.rank = 0;
}

static void prepare_exchange(struct rendezvous *r)
{
	struct address_exchange *exchange = &r->exchange;
	struct error *error = &exchange->error;
	union address local;
	int code = socket_ends(r->store.watch.fd, &local, &exchange->master);

	if (!code && r->self.rank == NO_RANK)
		elect_root(r);
	if (code) {
		error_system(error, code, "cannot read the address of the connection to rank 0");
	} else if (!r->has_endpoint) {
		error->status = make_endpoint(r, local, error);
		r->self.on_root_host =
			r->server.store.serving || interfaces_have(&exchange->master);
	}
	if (error->status && r->self.rank != NO_RANK)
		error_set(error, error->status, "rank %d cannot join: %s", r->self.rank,
			  error->text);
	r->client->secret = r->store.secret;
	exchange->listener = r->local_address.listener;
	exchange->ports = r->settings->ports;
	exchange->store = &r->store;
	exchange->self = r->self;
	exchange->timeout_ms = r->settings->timeout_ms;
}

static void forget_store(struct rendezvous *r)
{
	disconnect(r);
	r->exchange = (struct address_exchange){0};
	application_reset(&r->application);
}

static void connect_again(struct rendezvous *r, int code)
{
	forget_store(r);
	connector_retry(&r->connector, code);
}

static bool may_be_root(const struct settings *settings)
{
	return settings->rank == 0 || (settings->rank == NO_RANK && settings->size);
}

static void dial_meeting_address(struct rendezvous *r)
{
	const struct settings *settings = r->settings;

	connector_start(&r->connector, r->loop, &settings->log, settings->master_addr,
			settings->master_port, on_connected);
	slurm_extend_search(&r->connector, settings);
}

/* Elastic jobs. */

static void on_silence(struct timer *timer);

static void await_answer(struct rendezvous *r)
{
	timer_start(r->loop, &r->hello_timer, loop_now(r->loop) + r->patience, on_silence);
}

static void dial_member(struct rendezvous *r, const union address *member)
{
	connector_stop(&r->connector);
	forget_store(r);
	r->is_redirected = true;
	connector_start_at(&r->connector, r->loop,
			   &(struct address_list){.at = {*member}, .count = 1}, on_connected);
	await_answer(r);
}

/* Tries another member. If none is known, the job may be gone, so this process also prepares to
 * start one again. */
static void start_over(struct rendezvous *r, int code)
{
	bool has_no_store = !r->server.store.serving || r->server.has_yielded;
	union address member;
	struct error error;

	if (application_take_other(&r->application, &member)) {
		dial_member(r, &member);
		return;
	}
	if (r->settings->kvs && r->self.rank == 0 && has_no_store) {
		connector_stop(&r->connector);
		forget_store(r);
		close_kvs(r);
		rendezvous_server_close(&r->server);
		if (!open_kvs(r) && error_system(&error, ENOMEM, "init failed"))
			conclude(r, &error);
		return;
	}
	if (r->is_redirected) {
		r->is_redirected = false;
		connector_stop(&r->connector);
		forget_store(r);
		dial_meeting_address(r);
	} else {
		connect_again(r, code);
	}
	if (!r->settings->kvs && may_be_root(r->settings) && has_no_store) {
		r->self.rank = r->settings->rank;
		rendezvous_server_close(&r->server);
		rendezvous_server_listen(&r->server);
	}
}

static void on_silence(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, hello_timer);

	if (application_repeat(&r->application, &r->store)) {
		await_answer(r);
		return;
	}
	r->patience = MIN(2 * r->patience, PATIENCE_MOST);
	start_over(r, ETIMEDOUT);
}

static void on_redirected(struct rendezvous_server *server, const union address *member)
{
	dial_member(OWNER(server, struct rendezvous, server), member);
}

static void on_founding_time(struct timer *timer)
{
	on_store_changed(&OWNER(timer, struct rendezvous, hello_timer)->store);
}

/* The connection stays open, because its end tells the sponsor that this process has died. */
static void accept_welcome(struct rendezvous *r)
{
	const struct welcome *welcome = r->application.welcome;
	struct address_exchange *exchange = &r->exchange;

	rendezvous_server_yield(&r->server);
	exchange->endpoints = memory_zalloc((size_t)welcome->size, sizeof(struct endpoint));
	if (!exchange->endpoints) {
		error_system(&exchange->error, ENOMEM, "init failed");
		return;
	}
	for (int rank = 0; rank < welcome->size; rank++)
		exchange->endpoints[rank] = welcome->members[rank].endpoint;
	exchange->self.rank = welcome->rank;
	r->client->presence = r->store.watch.fd;
	watch_stop(r->loop, &r->store.watch);
	fork_withhold(r->client->presence);
}

/* Asks the store to admit this process. Returns true if it is to help start the job instead. */
static bool apply(struct rendezvous *r)
{
	struct application *application = &r->application;
	bool has_own_store = r->server.store.serving && !r->server.has_yielded;

	if (application->state == APPLICATION_UNSENT)
		await_answer(r);
	if (!r->exchange.error.status)
		application_run(application, &r->store, r->settings, &r->self.endpoint,
				&r->exchange.error);
	if (application->welcome)
		accept_welcome(r);
	if (application->state != APPLICATION_NO_JOB &&
	    (application->welcome || r->exchange.error.status)) {
		conclude(r, &r->exchange.error);
	} else if (r->exchange.line) { /* the exchange has begun */
		return true;
	} else if (r->store.fault) {
		start_over(r, r->store.code);
	} else if (application->state == APPLICATION_WAITING) {
		rendezvous_server_yield(&r->server);
	} else if (application->state != APPLICATION_NO_JOB) {
		return false;
	} else if (!r->settings->size || (r->self.rank == 0 && !has_own_store)) {
		start_over(r, EBUSY);
	} else if (r->self.rank == 0 && loop_now(r->loop) < r->founds_at) {
		timer_start(r->loop, &r->hello_timer, r->founds_at, on_founding_time);
	} else {
		timer_stop(r->loop, &r->hello_timer);
		return true;
	}
	return false;
}

/* The round has ended without this process, which joins the next one, or the job once that runs. A
 * store serves only one round, so rank 0 opens another. */
static void miss_round(struct rendezvous *r)
{
	if (r->self.rank == 0 && r->server.store.serving && !r->server.has_yielded) {
		rendezvous_server_yield(&r->server);
		start_over(r, EBUSY);
	} else {
		connect_again(r, EBUSY);
	}
}

/* All jobs. */

/* A unique id may be stale, and some of its addresses may lead to another host from here, as do
 * most addresses in a search of Slurm's nodes. But a store is the right one if it knows the id and
 * the job's name, or if it has the id's protocol version where that differs from ours. */
static bool may_be_wrong_server(const struct rendezvous *r)
{
	const struct store_client *store = &r->store;

	if (store->fault == STORE_REFUSED && r->settings->kvs)
		return store->refusal == REFUSAL_OTHER_ID;
	if (store->fault == STORE_REFUSED)
		return r->connector.searches && store->refusal <= REFUSAL_OTHER_JOB;
	if (store->fault == STORE_OTHER_VERSION && r->settings->kvs)
		return store->handshake.server.version != r->id_version;
	return r->settings->kvs || r->connector.searches;
}

static void on_fault(struct rendezvous *r)
{
	struct error error;

	/* Until the store has answered, this rank is part of no round, and can start over. */
	if (r->store.fault == STORE_BROKEN && r->store.code != ENOMEM && !r->exchange.current) {
		(r->self.elastic ? start_over : connect_again)(r, r->store.code);
		return;
	}
	if (r->store.fault != STORE_BROKEN && may_be_wrong_server(r)) {
		(r->self.elastic ? start_over : connect_again)(
			r, r->store.fault == STORE_REFUSED ? EKEYREJECTED : EPROTO);
		return;
	}
	rendezvous_explain_fault(r, &error);
	conclude(r, &error);
}

static void on_store_changed(struct store_client *store)
{
	struct rendezvous *r = OWNER(store, struct rendezvous, store);
	struct address_exchange *exchange = &r->exchange;

	if (store->admitted && !store->fault && !exchange->store) {
		timer_stop(r->loop, &r->hello_timer);
		if (!connector_is_resolving(&r->local_address.name) || r->loopback_only)
			prepare_exchange(r);
	}

	if (r->self.elastic && exchange->store && !apply(r))
		return;

	bool ended = exchange->store && exchange_run(exchange) == CO_DONE;
	if (exchange->current && !r->self.elastic) {
		clear_transient_error(r);
		close_kvs(r);
	}
	if (ended && r->self.elastic &&
	    (!exchange->current || exchange->error.status == TUTTI_ABORTED)) {
		miss_round(r);
	} else if ((ended && (exchange->current || r->self.rank == 0)) ||
		   (store->fault && exchange->endpoints)) {
		conclude(r, &exchange->error);
	} else if (ended) {
		/* This rank is late for a round that has failed, or early for the next one. Rank 0
		 * cannot be early, because its own store ends with its round. */
		set_transient_error(r, &exchange->error);
		connect_again(r, EBUSY);
	} else if (store->fault) {
		on_fault(r);
	}
}

static void on_local_address(struct connector *name)
{
	struct rendezvous *r = OWNER(name, struct rendezvous, local_address.name);

	if (r->store.admitted)
		on_store_changed(&r->store);
}

static void on_hello_timeout(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, hello_timer);
	struct error error;

	if (r->settings->kvs || r->connector.searches) {
		connect_again(r, ETIMEDOUT);
		return;
	}
	rendezvous_explain_busy_port(r, "a program that does not answer", &error);
	conclude(r, &error);
}

static void on_connected(struct connector *connector, int fd)
{
	struct rendezvous *r = OWNER(connector, struct rendezvous, connector);

	socket_keep_alive(fd, r->settings->host_timeout_ms / 8, r->settings->host_timeout_ms);
	store_client_open(&r->store, r->loop, fd, &r->credentials, on_store_changed);
	if (r->self.elastic)
		await_answer(r);
	else
		timer_start(r->loop, &r->hello_timer,
			    loop_now(r->loop) + HELLO_TIMEOUT(r->settings->size), on_hello_timeout);
}

static void on_id(void *owner, const struct unique_id *id, const struct error *error)
{
	struct rendezvous *r = owner;

	if (error) {
		conclude(r, error);
		return;
	}
	if (r->self.elastic && !kvs_is_own(r->kvs, id))
		rendezvous_server_yield(&r->server);
	else if (r->server.store.serving && !r->self.elastic)
		close_kvs(r);
	connector_stop(&r->connector);
	forget_store(r);
	clear_transient_error(r);
	r->credentials.id_key = id->key;
	r->id_version = id->version;
	r->loopback_only = address_is_loopback(&id->addresses.at[0]);
	connector_start_at(&r->connector, r->loop, &id->addresses, on_connected);
	if (r->server.has_yielded)
		await_answer(r);
}

/* False if memory has run out. */
static bool open_kvs(struct rendezvous *r)
{
	struct root_listener root = {0};

	r->founds_at = loop_now(r->loop) + FOUNDING_DELAY;
	if (r->self.rank == NO_RANK && r->settings->size &&
	    store_file_elect_root(r->settings, &r->root_lock, &root.error)) {
		conclude(r, &root.error);
		return true;
	}
	if (r->root_lock >= 0)
		r->self.rank = 0;
	if (r->self.rank == 0)
		rendezvous_server_listen_any(&r->server, &root);
	r->kvs = kvs_open(r->loop, r->settings, r->self.rank == 0 ? &root : NULL, on_id, r);
	if (r->kvs && r->server.store.serving && !r->kvs->root_error.status)
		r->credentials.id_key = r->kvs->id.key;
	return r->kvs;
}

static void on_deadline(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, deadline);
	struct error error;

	if (!r->exchange.overdue && (r->over || r->exchange.current)) {
		r->exchange.overdue = true;
		timer_start(r->loop, timer, loop_now(r->loop) + DEADLINE_GRACE, on_deadline);
		if (!r->over)
			on_store_changed(&r->store);
	} else if (r->over) {
		task_schedule(r->loop, &r->finish);
	} else {
		rendezvous_explain_timeout(r, &error);
		conclude(r, r->transient.status ? &r->transient : &error);
	}
}

/* An earlier job with the same settings may be ending, and a later one may be starting beside it.
 * So the lock counts only if one process keeps it while this one finds no other rank. */
static void check_lock(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, lock_check);
	bool is_alone =
		r->server.store.serving ? r->server.store.client_count <= 1 : !r->exchange.current;
	pid_t holder = is_alone ? rank_lock_holder(r->settings) : 0;
	struct error error;

	if (!holder || holder != r->lock_holder) {
		r->lock_holder = holder;
		timer_start(r->loop, timer, loop_now(r->loop) + LOCK_CHECK_PAUSE, check_lock);
		return;
	}
	error_set(&error, TUTTI_INVALID,
		  "two processes claim rank %d: this one, and pid %d on this host, whose job is "
		  "running; give each its own RANK, and each job its own MASTER_PORT or TUTTI_JOB",
		  r->settings->rank, holder);
	conclude(r, &error);
}

struct rendezvous *rendezvous_start(struct loop *loop, const struct settings *settings,
				    int64_t deadline, struct rendezvous_client *client)
{
	struct rendezvous *r = memory_zalloc(1, sizeof(*r));
	union address master;

	if (!r)
		return NULL;
	r->loop = loop;
	r->root_lock = -1;
	r->settings = settings;
	r->client = client;
	r->loopback_only = host_is_loopback(settings->master_addr, &master);
	r->self.rank = settings->rank;
	r->self.size = settings->size;
	r->self.elastic = settings_are_elastic(settings);
	r->patience = PATIENCE_LEAST;
	r->server = (struct rendezvous_server){loop,
					       settings,
					       &r->credentials,
					       on_port_tried,
					       on_server_failed,
					       on_redirected,
					       .finish = &r->finish};
	task_init(&r->finish, finish);
	timer_start(loop, &r->deadline, deadline, on_deadline);
	credentials_init(&r->credentials, settings,
			 settings->kvs ? settings->kvs->secrecy : ID_NONE);
	if (settings->rank != NO_RANK && !r->self.elastic)
		timer_start(loop, &r->lock_check, loop_now(loop) + LOCK_CHECK_PAUSE, check_lock);
	connector_look_up(&r->local_address.name, loop, &settings->log, settings->address,
			  on_local_address);
	if (settings->kvs) {
		if (open_kvs(r))
			return r;
		rendezvous_free(r);
		return NULL;
	}
	dial_meeting_address(r);
	if (may_be_root(settings))
		rendezvous_server_listen(&r->server);
	return r;
}

void rendezvous_free(struct rendezvous *rendezvous)
{
	if (!rendezvous)
		return;
	stop_everything(rendezvous);
	memory_free(rendezvous->exchange.endpoints);
	memory_free(rendezvous->application.welcome);
	memory_free(rendezvous);
}
