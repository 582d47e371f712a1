/* Exchanges the addresses in a few round trips with rank 0, whatever the size of the world. */
#include "net/bootstrap/rendezvous/exchange.h"

#include "net/bootstrap/tuning.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define FIRST_KEY EXCHANGE_KEY("first") /* the first rank's entry, which sets the size */
#define TABLE_KEY EXCHANGE_KEY("table")
#define LAST_RANK_KEY EXCHANGE_KEY("last_rank") /* the last rank that was handed out */
#define COUNT_KEY EXCHANGE_KEY("count")

#define TREE_TIMEOUT(size) (2 * SECOND + (size)*100 * MICROSECOND) /* 45 copies at 1 Gbit/s */

struct store_bytes outcome_encode(const struct error *error)
{
	return (struct store_bytes){error, offsetof(struct error, text) + strlen(error->text)};
}

void outcome_decode(struct store_bytes outcome, struct error *error)
{
	struct error sent = {.status = TUTTI_PENDING};

	if (outcome.size >= offsetof(struct error, text))
		memcpy(&sent, outcome.data, MIN(outcome.size, sizeof(sent) - 1));
	if (sent.status == TUTTI_PENDING || (unsigned)sent.status > TUTTI_SYSTEM)
		error_set(error, TUTTI_INVALID, "the store holds an outcome that makes no sense");
	else
		error_set(error, sent.status, "%s", sent.text);
}

/* A verb that takes a value gets this rank's entry, and STORE_ADD adds 1. */
static void post(struct address_exchange *x, enum store_verb verb, struct store_bytes key)
{
	store_post(x->store, (struct store_request){verb, key, .value = {&x->self, sizeof(x->self)},
						    .number = 1});
}

static void post_outcome(struct address_exchange *x, enum store_verb verb,
			 const struct error *error)
{
	store_post(x->store,
		   (struct store_request){verb, OUTCOME_KEY, .value = outcome_encode(error)});
}

struct store_bytes exchange_rank_key(struct rank_key *key, const char *what, int rank)
{
	int size = snprintf(key->text, sizeof(key->text), "tutti/%.4s/%d", what, rank);

	return (struct store_bytes){key->text, (size_t)size};
}

static void post_on_rank(struct address_exchange *x, enum store_verb verb, const char *what,
			 int rank)
{
	struct rank_key key;

	post(x, verb, exchange_rank_key(&key, what, rank));
}

static void post_claims(struct address_exchange *x)
{
	struct error lost;

	error_set(&lost, TUTTI_PEER_LOST, "%s was lost during init, before all ranks had arrived",
		  address_entry_text(&x->self).text);
	post_outcome(x, STORE_SET_ON_CLOSE, &lost);
	post(x, STORE_GET, OUTCOME_KEY);
	post(x, STORE_COMPARE_SET, FIRST_KEY);
	post_on_rank(x, STORE_COMPARE_SET, "rank", x->self.rank);
}

static void check_size(struct address_exchange *x, struct store_bytes first)
{
	struct address_entry other;

	if (x->error.status || address_entry_read(&other, first, &x->error))
		return;
	if (other.size != x->self.size)
		error_set(&x->error, TUTTI_INVALID,
			  "ranks disagree on the world size: WORLD_SIZE is %d on %s and %d on %s",
			  other.size, address_entry_text(&other).text, x->self.size,
			  address_entry_text(&x->self).text);
	else if (other.elastic != x->self.elastic)
		error_set(
			&x->error, TUTTI_INVALID,
			"TUTTI_ELASTIC is on for %s and off for %s; give all ranks the same value",
			address_entry_text(other.elastic ? &other : &x->self).text,
			address_entry_text(other.elastic ? &x->self : &other).text);
}

/* Endpoints differ at least in their nonce. In an elastic job the second claimant is no part of
 * this round, and joins once the job is running. */
static void check_claim(struct address_exchange *x, struct store_bytes holder)
{
	struct address_entry other;

	if (x->error.status || address_entry_read(&other, holder, &x->error) ||
	    memcmp(holder.data, &x->self, holder.size) == 0)
		return;
	x->current &= !x->self.elastic;
	error_set(&x->error, TUTTI_INVALID,
		  "two processes claim rank %d: pid %d on %s and pid %d on %s; give each its own "
		  "RANK, and each job its own MASTER_PORT",
		  x->self.rank, other.endpoint.pid, other.endpoint.hostname, x->self.endpoint.pid,
		  x->self.endpoint.hostname);
}

static co_result allocate_rank(struct address_exchange *x)
{
	int64_t rank;

	CO_BEGIN(&x->step);
	post(x, STORE_ADD, LAST_RANK_KEY);
	CO_AWAIT(&x->step, store_take_number(x->store, &rank));
	if (rank > 0 && rank < x->self.size)
		x->self.rank = (int32_t)rank;
	else
		error_set(&x->error, TUTTI_INVALID,
			  "all %d ranks are taken; check WORLD_SIZE, and give each job its own "
			  "TUTTI_JOB or port",
			  x->self.size);
	CO_END(&x->step);
}

static co_result claim_rank(struct address_exchange *x)
{
	struct store_bytes value;

	CO_BEGIN(&x->step);
	if (x->self.rank && x->self.endpoint.tcp.any.sa_family != AF_UNSPEC &&
	    table_tree_next_child(x->self.rank, x->self.rank, x->self.size) >= 0 &&
	    store_server_open(&x->children, x->store->loop, &x->listener, x->ports,
			      &x->tree_credentials, TABLE_TREE_RADIX, NULL) == 0)
		x->self.tree_port = (uint32_t)address_port(&x->listener);
	post_claims(x);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	x->current = value.size == 0;
	if (!x->current)
		outcome_decode(value, &x->error);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	check_size(x, value);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	check_claim(x, value);
	if (!x->current && x->self.elastic) { /* so that hanging up does not end the round */
		post(x, STORE_SET_ON_CLOSE, FIRST_KEY);
		post(x, STORE_GET, FIRST_KEY);
		CO_AWAIT(&x->step, store_take_value(x->store, &value));
	}
	if (!x->current && !x->error.status)
		error_set(&x->error, TUTTI_INVALID, "the job has started without this process");
	CO_END(&x->step);
}

static bool wait_has_ended(struct address_exchange *x, uint8_t how)
{
	uint8_t reply;

	while (store_take_byte(x->store, &reply))
		if (reply == how)
			return true;
	return false;
}

/* Ends when the outcome is set, or when this rank has one to propose. */
static co_result await_others(struct address_exchange *x)
{
	struct store_bytes table;
	int64_t count;

	CO_BEGIN(&x->step);
	post(x, STORE_APPEND, TABLE_KEY);
	post(x, STORE_ADD, COUNT_KEY);
	x->in_table = true;
	CO_AWAIT(&x->step, store_take_number(x->store, &count));
	if (count == x->self.size)
		CO_RETURN(&x->step);

	post(x, STORE_WAIT, OUTCOME_KEY);
	CO_AWAIT(&x->step, x->overdue || wait_has_ended(x, STORE_WAIT_OVER));
	if (!x->overdue)
		CO_RETURN(&x->step);

	post(x, STORE_CANCEL_WAIT, OUTCOME_KEY);
	post(x, STORE_GET, TABLE_KEY);
	CO_AWAIT(&x->step, wait_has_ended(x, STORE_WAIT_CANCELLED));
	CO_AWAIT(&x->step, store_take_value(x->store, &table));
	error_set(&x->error, TUTTI_TIMEOUT, "init timed out after %" PRId64 " ms: ", x->timeout_ms);
	address_table_name_missing(table, x->self.size, &x->error);
	CO_END(&x->step);
}

/* When this rank disconnects, its "gone" key tells its parent that it has the table. */
static void ask_for_table(struct address_exchange *x)
{
	int parent = table_tree_parent(x->self.rank);

	if (!parent) {
		post(x, STORE_GET, TABLE_KEY);
		return;
	}
	post_on_rank(x, STORE_SET_ON_CLOSE, "gone", x->self.rank);
	post_on_rank(x, STORE_GET, "rank", parent);
}

static void on_tree_timeout(struct timer *timer)
{
	struct address_exchange *x = OWNER(timer, struct address_exchange, tree_timer);

	x->tree_overdue = true;
	x->store->changed(x->store);
}

static void start_tree_timer(struct address_exchange *x)
{
	struct loop *loop = x->store->loop;

	x->tree_overdue = false;
	timer_start(loop, &x->tree_timer, loop_now(loop) + TREE_TIMEOUT(x->self.size),
		    on_tree_timeout);
}

static void on_parent_changed(struct store_client *parent)
{
	struct store_client *store = OWNER(parent, struct address_exchange, parent)->store;

	store->changed(store);
}

static bool connect_to_parent(struct address_exchange *x, struct store_bytes claim)
{
	struct address_entry parent;
	struct error ignored;

	if (address_entry_read(&parent, claim, &ignored) != TUTTI_OK || !parent.tree_port)
		return false;

	union address address = address_entry_address(&parent, &x->master, (int)parent.tree_port);
	if (address_is_loopback(&address) && !x->self.on_root_host)
		return false;
	x->parents_nonce = parent.endpoint.nonce;
	start_tree_timer(x);
	store_client_open(&x->parent, x->store->loop, socket_connect(&address),
			  &x->tree_credentials, on_parent_changed);
	return true;
}

/* The table is valid until the loop next runs. */
static co_result fetch_from_parent(struct address_exchange *x, struct store_bytes *table)
{
	struct store_bytes key = {&x->parents_nonce, sizeof(x->parents_nonce)};
	uint8_t how;

	CO_BEGIN(&x->fetch);
	CO_AWAIT(&x->fetch, x->parent.admitted);
	store_post(&x->parent, (struct store_request){.verb = STORE_WAIT, .key = key});
	CO_AWAIT(&x->fetch, store_take_byte(&x->parent, &how));
	store_post(&x->parent, (struct store_request){.verb = STORE_GET, .key = key});
	CO_AWAIT(&x->fetch, store_take_value(&x->parent, table));
	CO_END(&x->fetch);
}

/* The tree is only an optimization: a rank whose parent fails reads from rank 0. */
static co_result read_and_forward_table(struct address_exchange *x)
{
	struct store_bytes value, table = {0};

	CO_BEGIN(&x->step);
	if (table_tree_parent(x->self.rank)) {
		CO_AWAIT(&x->step, store_take_value(x->store, &value));
		if (connect_to_parent(x, value))
			CO_AWAIT(&x->step, fetch_from_parent(x, &table) == CO_DONE ||
						   x->tree_overdue || x->parent.fault);
		if (!table.size) {
			store_client_close(&x->parent);
			post(x, STORE_GET, TABLE_KEY);
		}
	}
	CO_AWAIT(&x->step, table.size || store_take_value(x->store, &table));
	x->endpoints = address_table_read(table, x->self.size, &x->master, &x->error);
	if (!x->endpoints || !x->self.tree_port)
		CO_RETURN(&x->step);

	store_server_set_if_missing(&x->children,
				    (struct store_bytes){&x->self.endpoint.nonce, sizeof(uint64_t)},
				    table);
	start_tree_timer(x);
	x->child = x->self.rank;
	while (!x->overdue && !x->tree_overdue &&
	       (x->child = table_tree_next_child(x->self.rank, x->child, x->self.size)) >= 0) {
		post_on_rank(x, STORE_WAIT, "gone", x->child);
		CO_AWAIT(&x->step,
			 x->overdue || x->tree_overdue || wait_has_ended(x, STORE_WAIT_OVER));
	}
	CO_END(&x->step);
}

co_result exchange_run(struct address_exchange *x)
{
	struct store_bytes value;

	CO_BEGIN(x);
	x->tree_credentials =
		(struct credentials){.has_token = true,
				     .token = x->store->secret,
				     .encrypts = x->store->handshake.exchange.request.encrypts};
	x->current = x->error.status != TUTTI_OK;
	if (!x->error.status && x->self.rank == NO_RANK)
		CO_CALL(x, allocate_rank(x));
	if (!x->error.status)
		CO_CALL(x, claim_rank(x));
	if (!x->current)
		CO_RETURN(x);
	if (!x->error.status)
		CO_CALL(x, await_others(x));

	/* Every rank proposes an outcome, and the store replies with the first that it has got. */
	post_outcome(x, STORE_COMPARE_SET, &x->error);
	if (x->in_table)
		ask_for_table(x);
	CO_AWAIT(x, store_take_value(x->store, &value));
	if (!x->in_table)
		CO_RETURN(x);
	outcome_decode(value, &x->error);
	if (x->error.status)
		CO_RETURN(x);
	CO_CALL(x, read_and_forward_table(x));
	CO_END(x);
}

void exchange_close(struct address_exchange *x, struct loop *loop)
{
	timer_stop(loop, &x->tree_timer);
	store_client_close(&x->parent);
	store_server_close(&x->children);
}
