/* Gets a rank to the store, which rank 0 serves meanwhile, and holds the meeting there. What can go
 * wrong around the meeting is dealt with here: the port, strangers, earlier rounds, the deadline.
 */
#include "net/rendezvous/rendezvous.h"

#include "net/rendezvous/rendezvous_state.h"
#include "net/store/store.h"
#include "runtime/memory.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define DEADLINE_GRACE (500 * MILLISECOND) /* to learn from the store who is missing */
#define OBSTACLE_LIMIT (2 * SECOND)
#define LISTEN_PAUSE (20 * MILLISECOND)
/* Rank 0 greets a connection at once, unless a whole world connects together. */
#define SILENCE_LIMIT(size) (10 * SECOND + (size)*MILLISECOND)
/* After a failure, rank 0 stays for ranks that are still starting, then for slow readers. */
#define LINGER_FOR_LATECOMERS (500 * MILLISECOND)
#define LINGER_FOR_READERS SECOND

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
}

static void stop_serving(struct rendezvous *r)
{
	timer_stop(r->loop, &r->listen_again);
	if (r->serving)
		store_server_close(&r->server);
	r->serving = false;
}

static void stop_everything(struct rendezvous *r)
{
	stop_meeting(r);
	stop_serving(r);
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
	struct card *cards = r->meeting.cards;
	struct error outcome = r->outcome; /* the client may free `r`, and then read this */

	stop_everything(r);
	r->meeting.cards = NULL;
	r->client->rank = r->meeting.self.rank;
	r->client->done(r->client, cards, cards ? NULL : &outcome);
}

/* Rank 0 leaves last, so that the others can read the verdict. */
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

/* With TUTTI_OK, the meeting holds the cards. */
static void conclude(struct rendezvous *r, const struct error *outcome)
{
	struct verdict_bytes verdict;

	r->over = true;
	r->outcome = *outcome;
	stop_meeting(r);
	if (r->serving && outcome->status) {
		r->awaits_latecomers = outcome->status != TUTTI_TIMEOUT;
		timer_start(r->loop, &r->linger,
			    loop_now(r->loop) + (r->awaits_latecomers ? LINGER_FOR_LATECOMERS
								      : LINGER_FOR_READERS),
			    on_linger_end);
		store_server_set_if_missing(&r->server, VERDICT_KEY,
					    verdict_encode(&verdict, outcome));
	} else if (r->serving) { /* a reader whose host has fallen silent never hangs up */
		timer_start(r->loop, &r->linger,
			    loop_deadline(r->loop, r->settings->host_timeout_ms), on_linger_end);
	}
	finish_if_alone(r);
}

static void on_patience_end(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, patience);

	conclude(r, &r->obstacle);
}

static void meet_obstacle(struct rendezvous *r, const struct error *obstacle)
{
	if (!r->obstacle.status)
		timer_start(r->loop, &r->patience, loop_now(r->loop) + OBSTACLE_LIMIT,
			    on_patience_end);
	r->obstacle = *obstacle;
}

static void clear_obstacle(struct rendezvous *r)
{
	r->obstacle.status = TUTTI_OK;
	timer_stop(r->loop, &r->patience);
	timer_stop(r->loop, &r->listen_again);
}

/* The port is freed before any rank hears of success, so one that comes straight back for another
 * round never finds this one's store. */
static void on_server_changed(struct store_server *server)
{
	struct rendezvous *r = OWNER(server, struct rendezvous, server);
	struct store_bytes verdict = store_server_get(server, VERDICT_KEY);
	struct error error;

	if (verdict.size && *(const uint8_t *)verdict.data == TUTTI_OK) {
		store_server_stop_listening(server);
	} else if (server->trouble && !r->over) {
		error_system(&error, server->trouble,
			     "rank 0 cannot serve all %d ranks during init", r->settings->size);
		if (server->trouble == EMFILE)
			error_append(&error, "; raise its limit with ulimit -n");
		conclude(r, &error);
	}
	finish_if_alone(r);
}

/* If the port is taken, rank 0 goes on as a client, and so learns whether there is another rank 0.
 */
static void start_serving(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, listen_again);
	const struct settings *settings = r->settings;
	union address address;
	struct error error;

	if (r->loopback_only)
		host_is_literal(settings->master_addr, settings->master_port, &address);
	else
		address = address_wildcard(settings->master_port);

	int code = store_server_open(&r->server, r->loop, &address, &r->key, (size_t)settings->size,
				     on_server_changed);
	r->serving = code == 0;
	if (r->serving) {
		clear_obstacle(r);
	} else if (code == EADDRINUSE) {
		rendezvous_blame_port(r, "another program", &error);
		if (!r->obstacle.status && settings->rank == 0)
			meet_obstacle(r, &error);
		timer_start(r->loop, timer, loop_now(r->loop) + LISTEN_PAUSE, start_serving);
	} else {
		error_system(&error, code, "rank 0 cannot listen on %s",
			     address_text(&address).text);
		conclude(r, &error);
	}
}

static tutti_status make_card(struct rendezvous *r, union address local, struct error *error)
{
	struct home *home = &r->home;
	union address *tcp = &r->self.card.tcp;

	address_set_port(&local, 0);
	if (r->loopback_only)
		home->listener = home->advertised = local;
	else if (home_choose(home, &local, &r->meeting.master, error) != TUTTI_OK)
		return error->status;
	r->has_card = true;
	if (r->client->make_card(r->client, &home->listener, &r->self.card, error) != TUTTI_OK)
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
		stop_serving(r);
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
	} else if (!r->has_card) {
		error->status = make_card(r, local, error);
		r->self.beside_master = r->serving || interfaces_have(&meeting->master);
	}
	if (error->status && r->self.rank != NO_RANK)
		error_set(error, error->status, "rank %d cannot join: %s", r->self.rank,
			  error->text);
	r->relay = (struct relay){.loop = r->loop,
				  .key = &r->key,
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

static void on_fault(struct rendezvous *r)
{
	struct error error;

	/* Until the store has answered, this rank is part of no round, and can start over. */
	if (r->store.fault == STORE_BROKEN && r->store.code != ENOMEM && !r->meeting.current) {
		connect_again(r, r->store.code);
		return;
	}
	/* A notice may be old, and some of its addresses may lead to another host from here. */
	if (r->store.fault != STORE_BROKEN && r->settings->board) {
		connect_again(r, r->store.fault == STORE_OTHER_TOKEN ? EKEYREJECTED : EPROTO);
		return;
	}
	rendezvous_explain_fault(r, &error);
	conclude(r, &error);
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
		clear_obstacle(r);
		leave_board(r);
	}
	if ((ended && (meeting->current || r->self.rank == 0)) ||
	    (store->fault && meeting->cards)) {
		conclude(r, &meeting->error);
	} else if (ended) {
		/* This rank is late for a round that has failed, or early for the next one. Rank 0
		 * cannot be early, because its own store ends with its round. */
		meet_obstacle(r, &meeting->error);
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

	if (r->settings->board) {
		connect_again(r, ETIMEDOUT);
		return;
	}
	rendezvous_blame_port(r, "a program that does not answer", &error);
	conclude(r, &error);
}

static void on_connected(struct connector *connector, int fd)
{
	struct rendezvous *r = OWNER(connector, struct rendezvous, connector);

	socket_keep_alive(fd, r->settings->host_timeout_ms);
	store_client_open(&r->store, r->loop, fd, &r->key, on_store_changed);
	timer_start(r->loop, &r->silence, loop_now(r->loop) + SILENCE_LIMIT(r->settings->size),
		    on_silence);
}

static void on_notice(void *owner, const struct notice *notice, const struct error *error)
{
	struct rendezvous *r = owner;

	if (error) {
		conclude(r, error);
		return;
	}
	if (r->serving)
		leave_board(r);
	connector_stop(&r->connector);
	hang_up(r);
	clear_obstacle(r);
	r->meeting = (struct meeting){0};
	r->key = notice->key;
	r->loopback_only = address_is_loopback(&notice->addresses.at[0]);
	connector_start_at(&r->connector, r->loop, &notice->addresses, on_connected);
}

static void make_offer(struct rendezvous *r, struct board_offer *offer)
{
	offer->listener = address_wildcard(0);
	if (r->settings->one_host)
		address_parse(&offer->listener, "127.0.0.1", 0);

	int code =
		store_server_open_within(&r->server, r->loop, &offer->listener, r->settings->ports,
					 &r->key, (size_t)r->settings->size, on_server_changed);
	r->serving = code == 0;
	if (code)
		settings_blame_ports(r->settings, code, &offer->listener, &offer->error);
}

/* False if memory has run out. */
static bool go_to_board(struct rendezvous *r)
{
	struct board_offer offer = {0};

	if (r->self.rank == NO_RANK && store_file_lead(r->settings, &r->lead, &offer.error)) {
		conclude(r, &offer.error);
		return true;
	}
	if (r->lead >= 0)
		r->self.rank = 0;
	if (r->self.rank == 0)
		make_offer(r, &offer);
	r->board =
		board_open(r->loop, r->settings, r->self.rank == 0 ? &offer : NULL, on_notice, r);
	if (r->board && r->serving && !r->board->setback.status)
		r->key = r->board->notice.key;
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
		conclude(r, r->obstacle.status ? &r->obstacle : &error);
	}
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
	r->key = settings->key;
	home_start(&r->home, loop, settings, on_home_found);
	if (settings->board) {
		if (go_to_board(r))
			return r;
		rendezvous_free(r);
		return NULL;
	}
	connector_start(&r->connector, loop, &settings->log, settings->master_addr,
			settings->master_port, on_connected);
	if (settings->rank == 0 || settings->rank == NO_RANK)
		start_serving(&r->listen_again);
	return r;
}

void rendezvous_free(struct rendezvous *rendezvous)
{
	if (!rendezvous)
		return;
	stop_everything(rendezvous);
	memory_free(rendezvous->meeting.cards);
	memory_free(rendezvous);
}
