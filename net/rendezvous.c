/* Gets a rank to the store, which rank 0 serves meanwhile, and holds the meeting there. What can go
 * wrong around the meeting is dealt with here: the port, strangers, earlier rounds, the deadline.
 */
#include "net/rendezvous.h"

#include "net/board.h"
#include "net/connector.h"
#include "net/meeting.h"
#include "net/store_server.h"
#include "runtime/memory.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define DEADLINE_GRACE (500 * MILLISECOND) /* to learn from the store who is missing */
#define OBSTACLE_LIMIT (2 * SECOND)
#define LISTEN_PAUSE (20 * MILLISECOND)
/* Rank 0 greets a connection at once, unless a whole world connects together. */
#define SILENCE_LIMIT(size) (10 * SECOND + (size)*MILLISECOND)
/* After a failure, rank 0 stays for ranks that are still starting, then for slow readers. */
#define LINGER_FOR_LATECOMERS (500 * MILLISECOND)
#define LINGER_FOR_READERS SECOND

struct rendezvous {
	struct loop *loop;
	const struct settings *settings;
	struct rendezvous_client *client;
	bool loopback_only;
	struct timer deadline;

	/* With a board, rank 0 takes any port, and its notice says which. */
	struct board *board;
	char notice[NOTICE_SIZE]; /* the one that is being followed; on rank 0, its own */
	struct auth_key key;

	struct connector connector;
	struct store_client store;
	struct timer silence;
	struct meeting meeting;
	struct arrival self;
	bool has_card;

	/* Something that an earlier round may be the cause of, and that may therefore pass. */
	struct error obstacle;
	struct timer patience;

	bool serving;
	struct store_server server;
	struct timer listen_again, linger;
	bool awaits_latecomers;

	bool over;
	struct error outcome;
	struct task finish;
};

static void leave_board(struct rendezvous *r)
{
	board_close(r->board);
	r->board = NULL;
}

static void stop_meeting(struct rendezvous *r)
{
	leave_board(r);
	connector_stop(&r->connector);
	store_client_close(&r->store);
	timer_stop(r->loop, &r->silence);
	timer_stop(r->loop, &r->patience);
	timer_stop(r->loop, &r->listen_again);
}

static void stop_everything(struct rendezvous *r)
{
	stop_meeting(r);
	if (r->serving)
		store_server_close(&r->server);
	r->serving = false;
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

static void describe_port_in_use(const struct rendezvous *r, const char *by, struct error *error)
{
	error_set(error, TUTTI_SYSTEM,
		  "port %d on %s is already in use by %s; choose another "
		  "MASTER_PORT",
		  r->settings->master_port, r->settings->master_addr, by);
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
		describe_port_in_use(r, "another program", &error);
		if (!r->obstacle.status)
			meet_obstacle(r, &error);
		timer_start(r->loop, timer, loop_now(r->loop) + LISTEN_PAUSE, start_serving);
	} else {
		error_system(&error, code, "rank 0 cannot listen on %s",
			     address_text(&address).text);
		conclude(r, &error);
	}
}

/* A rank that has reached a name through loopback is on rank 0's host, but cannot tell by which
 * address the others know that host. It listens on all, and they fill in the one that they used.
 * The same goes for one that has picked an address of its own host from a notice. */
static tutti_status choose_address(const struct rendezvous *r, union address *local,
				   struct error *error)
{
	const char *ifname = r->loopback_only ? "" : r->settings->ifname;
	int code = 0;

	if (ifname[0])
		code = address_of_interface(local, ifname, local->any.sa_family);
	else if (!r->loopback_only && (r->settings->board ? address_is_ours(&r->meeting.master)
							  : address_is_loopback(local)))
		*local = address_wildcard(0);
	if (code)
		return error_system(error, code,
				    "TUTTI_IFNAME is '%s', which has no usable address", ifname);
	address_set_port(local, 0);
	return TUTTI_OK;
}

static void prepare_meeting(struct rendezvous *r)
{
	struct meeting *meeting = &r->meeting;
	struct error *error = &meeting->error;
	union address local;
	int code = socket_ends(r->store.watch.fd, &local, &meeting->master);

	if (code) {
		error_system(error, code, "cannot read the address of the connection to rank 0");
	} else if (!r->has_card && choose_address(r, &local, error) == TUTTI_OK) {
		r->has_card = true;
		error->status = r->client->make_card(r->client, &local, &r->self.card, error);
		r->self.beside_master = r->serving || address_is_ours(&meeting->master);
	}
	if (error->status)
		error_set(error, error->status, "rank %d cannot join: %s", r->self.rank,
			  error->text);
	meeting->store = &r->store;
	meeting->self = r->self;
	meeting->timeout_ms = r->settings->timeout_ms;
}

static void connect_again(struct rendezvous *r, int code)
{
	store_client_close(&r->store);
	timer_stop(r->loop, &r->silence);
	r->meeting = (struct meeting){0};
	connector_retry(&r->connector, code);
}

static void describe_fault(const struct rendezvous *r, struct error *error)
{
	const struct settings *settings = r->settings;

	if (r->store.fault == STORE_FOREIGN)
		describe_port_in_use(r, "a program that is not Tutti", error);
	else if (r->store.fault == STORE_OTHER_VERSION)
		describe_port_in_use(r, "a job with another version of Tutti", error);
	else if (r->store.fault == STORE_OTHER_TOKEN && settings->job[0])
		describe_port_in_use(r, "a job with another TUTTI_TOKEN or TUTTI_JOB", error);
	else if (r->store.fault == STORE_OTHER_TOKEN && settings->rank == 0)
		describe_port_in_use(r, "a job with another TUTTI_TOKEN", error);
	else if (r->store.fault == STORE_OTHER_TOKEN)
		error_set(error, TUTTI_INVALID,
			  "rank 0 at %s port %d has another token; give all ranks the same "
			  "TUTTI_TOKEN, and each job its own MASTER_PORT",
			  settings->master_addr, settings->master_port);
	else if (r->store.code == ENOMEM)
		error_set(error, TUTTI_NO_MEMORY, "rank %d ran out of memory during init",
			  settings->rank);
	else if (settings->board)
		error_set(error, TUTTI_PEER_LOST, "rank 0 (at %s) was lost during init",
			  address_text(&r->meeting.master).text);
	else
		error_set(error, TUTTI_PEER_LOST, "rank 0 (at %s port %d) was lost during init",
			  settings->master_addr, settings->master_port);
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
	describe_fault(r, &error);
	conclude(r, &error);
}

static void on_store_changed(struct store_client *store)
{
	struct rendezvous *r = OWNER(store, struct rendezvous, store);
	struct meeting *meeting = &r->meeting;

	if (store->admitted && !store->fault && !meeting->store) {
		timer_stop(r->loop, &r->silence);
		prepare_meeting(r);
	}

	bool ended = meeting->store && meeting_run(meeting) == CO_DONE;
	if (meeting->current) {
		clear_obstacle(r);
		leave_board(r);
	}
	if (ended && (meeting->current || r->settings->rank == 0)) {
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

static void on_silence(struct timer *timer)
{
	struct rendezvous *r = OWNER(timer, struct rendezvous, silence);
	struct error error;

	if (r->settings->board) {
		connect_again(r, ETIMEDOUT);
		return;
	}
	describe_port_in_use(r, "a program that does not answer", &error);
	conclude(r, &error);
}

static void on_connected(struct connector *connector, int fd)
{
	struct rendezvous *r = OWNER(connector, struct rendezvous, connector);

	store_client_open(&r->store, r->loop, fd, &r->key, on_store_changed);
	timer_start(r->loop, &r->silence, loop_now(r->loop) + SILENCE_LIMIT(r->settings->size),
		    on_silence);
}

static void follow_notice(struct rendezvous *r, const struct notice *notice)
{
	connector_stop(&r->connector);
	store_client_close(&r->store);
	timer_stop(r->loop, &r->silence);
	clear_obstacle(r);
	r->meeting = (struct meeting){0};
	r->key = notice->key;
	r->loopback_only = address_is_loopback(&notice->addresses.at[0]);
	connector_start_at(&r->connector, r->loop, &notice->addresses, on_connected);
}

static void on_board_changed(struct board *board)
{
	struct rendezvous *r = board->owner;
	bool pins = r->settings->rank == 0;
	struct error error = board->error;
	struct notice notice;

	if (error.status || (pins && !r->notice[0])) {
		conclude(r, error.status ? &error : &r->obstacle);
	} else if (notice_read(&notice, pins ? r->notice : board->text, r->settings)) {
		if (pins || strcmp(r->notice, board->text) != 0)
			follow_notice(r, &notice);
		if (pins)
			leave_board(r);
		else
			memcpy(r->notice, board->text, sizeof(r->notice));
	} else if (!board->class->keeps_old_notices) {
		error_set(&error, TUTTI_PEER_LOST,
			  "rank 0 has sent no address: its init has failed, or it runs another "
			  "release of Tutti");
		conclude(r, &error);
	}
}

/* A failure waits as an obstacle, so that rank 0 still takes its turn at the board. */
static void write_notice(struct rendezvous *r)
{
	union address address = address_wildcard(0);
	struct notice notice;

	if (r->settings->one_host)
		address_parse(&address, "127.0.0.1", 0);

	int code = store_server_open(&r->server, r->loop, &address, &r->key,
				     (size_t)r->settings->size, on_server_changed);
	r->serving = code == 0;
	if (code)
		error_system(&r->obstacle, code, "rank 0 cannot listen on %s",
			     address_text(&address).text);
	else if (notice_write(r->notice, &address, r->settings, &r->obstacle) == TUTTI_OK &&
		 notice_read(&notice, r->notice, r->settings))
		r->key = notice.key;
}

static void explain_board(const struct rendezvous *r, struct error *error)
{
	if (r->connector.loop) {
		error_append(error, "rank 0 never arrived, or is out of reach: ");
		connector_explain(&r->connector, error);
		error_append(error, "; check TUTTI_IFNAME and TUTTI_TOKEN");
	} else if (r->board->class->explain) {
		r->board->class->explain(r->board, error);
	} else {
		error_append(error, "rank 0's address has not come");
	}
}

static void describe_timeout(const struct rendezvous *r, struct error *error)
{
	const struct settings *settings = r->settings;

	error_set(error, TUTTI_TIMEOUT,
		  "init timed out after %" PRId64 " ms: ", settings->timeout_ms);
	if (r->store.admitted) {
		error_append(error, "rank 0 has stopped answering");
	} else if (settings->board) {
		explain_board(r, error);
	} else if (r->store.loop) {
		error_append(error,
			     "rank 0 does not answer at %s port %d, which may be in use by "
			     "another program",
			     settings->master_addr, settings->master_port);
	} else {
		if (r->connector.addresses.count && !r->serving)
			error_append(error, "rank 0 never arrived: ");
		connector_explain(&r->connector, error);
		error_append(error, "; check MASTER_ADDR and MASTER_PORT");
	}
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
		describe_timeout(r, &error);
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
	r->settings = settings;
	r->client = client;
	r->loopback_only =
		host_is_literal(settings->master_addr, 0, &master) && address_is_loopback(&master);
	r->self.rank = settings->rank;
	r->self.size = settings->size;
	task_init(&r->finish, finish);
	timer_start(loop, &r->deadline, deadline, on_deadline);
	r->key = settings->key;
	if (settings->board) {
		if (settings->rank == 0)
			write_notice(r);
		r->board = board_open(loop, settings, r->notice, on_board_changed, r);
		if (r->board)
			return r;
		rendezvous_free(r);
		return NULL;
	}
	connector_start(&r->connector, loop, &settings->log, settings->master_addr,
			settings->master_port, on_connected);
	if (settings->rank == 0)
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
