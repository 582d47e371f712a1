/* Gets a rank to rank 0's store, and holds the meeting there. What can go wrong on the way is dealt
 * with here: strangers, earlier rounds, old notices, the deadline. */
#include "net/bootstrap/rendezvous.h"

#include "net/bootstrap/rank_lock.h"
#include "net/bootstrap/rendezvous_state.h"
#include "net/socket/interfaces.h"
#include "net/store/store.h"
#include "runtime/base/memory.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define RELAY_PATIENCE(size) (2 * SECOND + (size)*100 * MICROSECOND) /* 45 copies at 1 Gbit/s */

#define DEADLINE_GRACE (500 * MILLISECOND) /* to learn from the store who is missing */
#define OBSTACLE_LIMIT (2 * SECOND)
#define LOCK_CHECK_PAUSE (3 * SECOND)
/* Rank 0 greets a connection at once, unless a whole world connects together. */
#define SILENCE_LIMIT(size) (10 * SECOND + (size)*MILLISECOND)

static void leave_board(struct rendezvous *r)
{
	board_close(r->board);
	r->board = NULL;
}

static void hang_up(struct rendezvous *r)
{
	store_client_close(&r->store);
	relay_close(&r->relay);
	timer_stop(r->loop, &r->silence);
}

static void stop_meeting(struct rendezvous *r)
{
	leave_board(r);
	home_stop(&r->home);
	connector_stop(&r->connector);
	hang_up(r);
	timer_stop(r->loop, &r->patience);
	timer_stop(r->loop, &r->listen_again);
	timer_stop(r->loop, &r->lock_check);
	timer_stop(r->loop, &r->missed.grace);
}

static void stop_everything(struct rendezvous *r)
{
	stop_meeting(r);
	rendezvous_stop_serving(r);
	if (r->lead >= 0)
		close(r->lead);
	r->lead = -1;
	timer_stop(r->loop, &r->deadline);
	timer_stop(r->loop, &r->linger);
	task_cancel(&r->finish);
}

static void finish(struct task *task)
{
	struct rendezvous *r = OWNER(task, struct rendezvous, finish);
	struct endpoint *endpoints = r->meeting.endpoints;
	struct error outcome = r->outcome; /* the client may free `r`, and then read this */

	stop_everything(r);
	r->meeting.endpoints = NULL;
	r->client->rank = r->meeting.self.rank;
	if (endpoints)
		r->client->rank_lock = rank_lock_take(r->settings, r->client->rank);
	r->client->done(r->client, endpoints, endpoints ? NULL : &outcome);
}

void rendezvous_conclude(struct rendezvous *r, const struct error *outcome)
{
	r->over = true;
	r->outcome = *outcome;
	if (r->serving && outcome->status == TUTTI_TIMEOUT)
		rendezvous_explain_absence(r, &r->outcome);
	stop_meeting(r);
	rendezvous_wind_down(r);
}

static void on_patience_end(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, patience);

	rendezvous_conclude(r, &r->obstacle);
}

void rendezvous_meet_obstacle(struct rendezvous *r, const struct error *obstacle)
{
	if (!r->obstacle.status)
		timer_start(r->loop, &r->patience, loop_now(r->loop) + OBSTACLE_LIMIT,
			    on_patience_end);
	r->obstacle = *obstacle;
}

void rendezvous_clear_obstacle(struct rendezvous *r)
{
	r->obstacle.status = TUTTI_OK;
	timer_stop(r->loop, &r->patience);
	timer_stop(r->loop, &r->listen_again);
}

static tutti_status make_endpoint(struct rendezvous *r, union address local, struct error *error)
{
	struct home *home = &r->home;
	union address *tcp = &r->self.endpoint.tcp;

	address_set_port(&local, 0);
	if (r->loopback_only)
		home->listener = home->advertised = local;
	else if (home_choose(home, &local, &r->meeting.master, error) != TUTTI_OK)
		return error->status;
	r->has_endpoint = true;
	if (r->client->make_endpoint(r->client, &home->listener, &r->self.endpoint, error) !=
	    TUTTI_OK)
		return error->status;
	if (tcp->any.sa_family != AF_UNSPEC) {
		address_set_port(&home->advertised, address_port(tcp));
		*tcp = home->advertised;
	}
	return TUTTI_OK;
}

/* Without numbers, all try for the port. Rank 0 is the one that has it on the host they call. */
static void settle_lead(struct rendezvous *r)
{
	if (!interfaces_have(&r->meeting.master))
		rendezvous_stop_serving(r);
	else if (r->serving)
		r->self.rank = 0;
}

static void on_store_changed(struct store_client *store);

static void on_relay_changed(struct relay *relay)
{
	on_store_changed(&OWNER(relay, struct rendezvous, relay)->store);
}

static void prepare_meeting(struct rendezvous *r)
{
	struct meeting *meeting = &r->meeting;
	struct error *error = &meeting->error;
	union address local;
	int code = socket_ends(r->store.watch.fd, &local, &meeting->master);

	if (!code && r->self.rank == NO_RANK)
		settle_lead(r);
	if (code) {
		error_system(error, code, "cannot read the address of the connection to rank 0");
	} else if (!r->has_endpoint) {
		error->status = make_endpoint(r, local, error);
		r->self.beside_master = r->serving || interfaces_have(&meeting->master);
	}
	if (error->status && r->self.rank != NO_RANK)
		error_set(error, error->status, "rank %d cannot join: %s", r->self.rank,
			  error->text);
	r->client->secret = r->store.secret;
	r->relay = (struct relay){.loop = r->loop,
				  .credentials = {.has_token = true, .token = r->store.secret},
				  .listener = r->home.listener,
				  .ports = r->settings->ports,
				  .patience = RELAY_PATIENCE(r->settings->size),
				  .changed = on_relay_changed};
	meeting->relay = &r->relay;
	meeting->store = &r->store;
	meeting->self = r->self;
	meeting->timeout_ms = r->settings->timeout_ms;
}

static void connect_again(struct rendezvous *r, int code)
{
	hang_up(r);
	r->meeting = (struct meeting){0};
	connector_retry(&r->connector, code);
}

/* A notice may be old, and some of its addresses may lead to another host from here, as do most of
 * those in a search of Slurm's nodes. But a store is the right one if it knows the notice and the
 * job's name, or if it has the notice's own version, where that is not ours. */
static bool may_be_misled(const struct rendezvous *r)
{
	const struct store_client *store = &r->store;

	if (store->fault == STORE_REFUSED && r->settings->board)
		return store->refusal == REFUSAL_OTHER_NOTICE;
	if (store->fault == STORE_REFUSED)
		return r->connector.searches && store->refusal <= REFUSAL_OTHER_JOB;
	if (store->fault == STORE_OTHER_VERSION && r->settings->board)
		return store->handshake.server.version != r->notice_version;
	return r->settings->board || r->connector.searches;
}

static void on_fault(struct rendezvous *r)
{
	struct error error;

	/* Until the store has answered, this rank is part of no round, and can start over. */
	if (r->store.fault == STORE_BROKEN && r->store.code != ENOMEM && !r->meeting.current) {
		connect_again(r, r->store.code);
		return;
	}
	if (r->store.fault != STORE_BROKEN && may_be_misled(r)) {
		connect_again(r, r->store.fault == STORE_REFUSED ? EKEYREJECTED : EPROTO);
		return;
	}
	rendezvous_explain_fault(r, &error);
	rendezvous_conclude(r, &error);
}

static void on_store_changed(struct store_client *store)
{
	struct rendezvous *r = OWNER(store, struct rendezvous, store);
	struct meeting *meeting = &r->meeting;

	if (store->admitted && !store->fault && !meeting->store) {
		timer_stop(r->loop, &r->silence);
		if (!r->home.waiting || r->loopback_only)
			prepare_meeting(r);
	}

	bool ended = meeting->store && meeting_run(meeting) == CO_DONE;
	if (meeting->current) {
		rendezvous_clear_obstacle(r);
		leave_board(r);
	}
	if ((ended && (meeting->current || r->self.rank == 0)) ||
	    (store->fault && meeting->endpoints)) {
		rendezvous_conclude(r, &meeting->error);
	} else if (ended) {
		/* This rank is late for a round that has failed, or early for the next one. Rank 0
		 * cannot be early, because its own store ends with its round. */
		rendezvous_meet_obstacle(r, &meeting->error);
		connect_again(r, EBUSY);
	} else if (store->fault) {
		on_fault(r);
	}
}

static void on_home_found(struct home *home)
{
	struct rendezvous *r = OWNER(home, struct rendezvous, home);

	if (r->store.admitted)
		on_store_changed(&r->store);
}

static void on_silence(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, silence);
	struct error error;

	if (r->settings->board || r->connector.searches) {
		connect_again(r, ETIMEDOUT);
		return;
	}
	rendezvous_blame_port(r, "a program that does not answer", &error);
	rendezvous_conclude(r, &error);
}

static void on_connected(struct connector *connector, int fd)
{
	struct rendezvous *r = OWNER(connector, struct rendezvous, connector);

	socket_keep_alive(fd, r->settings->host_timeout_ms);
	store_client_open(&r->store, r->loop, fd, &r->credentials, on_store_changed);
	timer_start(r->loop, &r->silence, loop_now(r->loop) + SILENCE_LIMIT(r->settings->size),
		    on_silence);
}

static void on_notice(void *owner, const struct notice *notice, const struct error *error)
{
	struct rendezvous *r = owner;

	if (error) {
		rendezvous_conclude(r, error);
		return;
	}
	if (r->serving)
		leave_board(r);
	connector_stop(&r->connector);
	hang_up(r);
	rendezvous_clear_obstacle(r);
	r->meeting = (struct meeting){0};
	r->credentials.notice = notice->key;
	r->notice_version = notice->version;
	r->loopback_only = address_is_loopback(&notice->addresses.at[0]);
	connector_start_at(&r->connector, r->loop, &notice->addresses, on_connected);
}

/* False if memory has run out. */
static bool go_to_board(struct rendezvous *r)
{
	struct board_offer offer = {0};

	if (r->self.rank == NO_RANK && store_file_lead(r->settings, &r->lead, &offer.error)) {
		rendezvous_conclude(r, &offer.error);
		return true;
	}
	if (r->lead >= 0)
		r->self.rank = 0;
	if (r->self.rank == 0)
		rendezvous_serve_anywhere(r, &offer);
	r->board =
		board_open(r->loop, r->settings, r->self.rank == 0 ? &offer : NULL, on_notice, r);
	if (r->board && r->serving && !r->board->setback.status)
		r->credentials.notice = r->board->notice.key;
	return r->board;
}

static void on_deadline(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, deadline);
	struct error error;

	if (!r->meeting.overdue && (r->over || r->meeting.current)) {
		r->meeting.overdue = true;
		timer_start(r->loop, timer, loop_now(r->loop) + DEADLINE_GRACE, on_deadline);
		if (!r->over)
			on_store_changed(&r->store);
	} else if (r->over) {
		task_schedule(r->loop, &r->finish);
	} else {
		rendezvous_explain_timeout(r, &error);
		rendezvous_conclude(r, r->obstacle.status ? &r->obstacle : &error);
	}
}

/* An earlier job with the same settings may be ending, and a later one may be starting beside it.
 * So the lock counts only if one process keeps it while this one finds no other rank. */
static void check_lock(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, lock_check);
	bool is_alone = r->serving ? r->server.client_count <= 1 : !r->meeting.current;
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
	rendezvous_conclude(r, &error);
}

struct rendezvous *rendezvous_start(struct loop *loop, const struct settings *settings,
				    int64_t deadline, struct rendezvous_client *client)
{
	struct rendezvous *r = memory_zalloc(1, sizeof(*r));
	union address master;

	if (!r)
		return NULL;
	r->loop = loop;
	r->lead = -1;
	r->settings = settings;
	r->client = client;
	r->loopback_only = host_is_loopback(settings->master_addr, &master);
	r->self.rank = settings->rank;
	r->self.size = settings->size;
	task_init(&r->finish, finish);
	timer_start(loop, &r->deadline, deadline, on_deadline);
	credentials_init(&r->credentials, settings,
			 settings->board ? settings->board->channel : CHANNEL_NONE);
	if (settings->rank != NO_RANK)
		timer_start(loop, &r->lock_check, loop_now(loop) + LOCK_CHECK_PAUSE, check_lock);
	home_start(&r->home, loop, settings, on_home_found);
	if (settings->board) {
		if (go_to_board(r))
			return r;
		rendezvous_free(r);
		return NULL;
	}
	connector_start(&r->connector, loop, &settings->log, settings->master_addr,
			settings->master_port, on_connected);
	r->connector.slurm_nodes = settings->slurm_nodes[0] ? settings->slurm_nodes : NULL;
	if (settings->rank == 0 || settings->rank == NO_RANK)
		rendezvous_serve_at_port(r);
	return r;
}

void rendezvous_free(struct rendezvous *rendezvous)
{
	if (!rendezvous)
		return;
	stop_everything(rendezvous);
	memory_free(rendezvous->meeting.endpoints);
	memory_free(rendezvous);
}
