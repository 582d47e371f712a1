/* Exchanges the addresses in a few round trips with rank 0, whatever the size of the world. */
#include "net/bootstrap/rendezvous/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define FIRST_KEY EXCHANGE_KEY("first") /* the first rank's entry, which sets the size */
#define TABLE_KEY EXCHANGE_KEY("table")
#define LAST_RANK_KEY EXCHANGE_KEY("last_rank") /* the last rank that was handed out */
#define COUNT_KEY EXCHANGE_KEY("count")

struct store_bytes outcome_encode(struct outcome_bytes *outcome, const struct error *error)
{
	size_t size = strlen(error->text);

	outcome->bytes[0] = (char)error->status;
	memcpy(outcome->bytes + 1, error->text, size);
	return (struct store_bytes){outcome->bytes, 1 + size};
}

static void outcome_decode(struct store_bytes outcome, struct error *error)
{
	const uint8_t *bytes = outcome.data;

	if (outcome.size == 0 || bytes[0] == TUTTI_PENDING || bytes[0] > TUTTI_SYSTEM)
		error_set(error, TUTTI_INVALID, "the store holds an outcome that makes no sense");
	else
		error_set(error, bytes[0], "%.*s", (int)outcome.size - 1, (const char *)bytes + 1);
}

static void post(struct address_exchange *x, enum store_verb verb, struct store_bytes key)
{
	store_post(x->store, (struct store_request){.verb = verb, .key = key, .number = 1});
}

static void post_self(struct address_exchange *x, enum store_verb verb, struct store_bytes key)
{
	struct store_bytes self = {&x->self, sizeof(x->self)};

	store_post(x->store, (struct store_request){.verb = verb, .key = key, .value = self});
}

static void post_outcome(struct address_exchange *x, enum store_verb verb,
			 const struct error *error)
{
	struct outcome_bytes outcome;

	store_post(x->store, (struct store_request){.verb = verb,
						    .key = OUTCOME_KEY,
						    .value = outcome_encode(&outcome, error)});
}

struct store_bytes exchange_rank_key(struct rank_key *key, const char *what, int rank)
{
	int size = snprintf(key->text, sizeof(key->text), "tutti/%.4s/%d", what, rank);

	return (struct store_bytes){key->text, (size_t)size};
}

/* Posts a request on a rank's key, with this rank's entry as the value. */
static void post_on_rank(struct address_exchange *x, enum store_verb verb, const char *what,
			 int rank)
{
	struct rank_key key;

	post_self(x, verb, exchange_rank_key(&key, what, rank));
}

static void post_claims(struct address_exchange *x)
{
	struct error lost;

	error_set(&lost, TUTTI_PEER_LOST, "%s was lost during init, before all ranks had arrived",
		  address_entry_text(&x->self).text);
	post_outcome(x, STORE_SET_ON_CLOSE, &lost);
	post(x, STORE_GET, OUTCOME_KEY);
	post_self(x, STORE_COMPARE_SET, FIRST_KEY);
	post_on_rank(x, STORE_COMPARE_SET, "rank", x->self.rank);
}

static void check_size(struct address_exchange *x, struct store_bytes first)
{
	struct address_entry other;

	if (x->error.status || address_entry_read(&other, first, &x->error) ||
	    other.size == x->self.size)
		return;
	error_set(&x->error, TUTTI_INVALID,
		  "ranks disagree on the world size: WORLD_SIZE is %d on %s and %d on %s",
		  other.size, address_entry_text(&other).text, x->self.size,
		  address_entry_text(&x->self).text);
}

/* Endpoints differ at least in their nonce. */
static void check_claim(struct address_exchange *x, struct store_bytes holder)
{
	struct address_entry other;

	if (x->error.status || address_entry_read(&other, holder, &x->error) ||
	    memcmp(holder.data, &x->self, holder.size) == 0)
		return;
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
	    table_tree_next_child(x->self.rank, x->self.rank, x->self.size) >= 0)
		x->self.tree_port = (uint32_t)table_tree_listen(x->tree);
	post_claims(x);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	x->current = value.size == 0;
	if (!x->current)
		outcome_decode(value, &x->error);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	check_size(x, value);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	check_claim(x, value);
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
	post_self(x, STORE_APPEND, TABLE_KEY);
	post(x, STORE_ADD, COUNT_KEY);
	x->in_table = true;
	CO_AWAIT(&x->step, store_take_number(x->store, &count));
	if (count == x->self.size)
		CO_RETURN(&x->step);

	post(x, STORE_WAIT, OUTCOME_KEY);
	CO_AWAIT(&x->step, x->overdue || wait_has_ended(x, STORE_WAIT_OVER));
	if (!x->overdue)
		CO_RETURN(&x->step);

	store_post(x->store, (struct store_request){.verb = STORE_CANCEL_WAIT});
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

static bool start_fetching(struct address_exchange *x, struct store_bytes claim)
{
	struct address_entry parent;
	struct error ignored;

	if (address_entry_read(&parent, claim, &ignored) != TUTTI_OK || !parent.tree_port)
		return false;

	union address address = address_entry_address(&parent, &x->master, (int)parent.tree_port);
	if (address_is_loopback(&address) && !x->self.on_root_host)
		return false;
	table_tree_fetch(x->tree, &address, parent.endpoint.nonce);
	return true;
}

static co_result read_table(struct address_exchange *x)
{
	struct store_bytes value;

	CO_BEGIN(&x->step);
	CO_AWAIT(&x->step, store_take_value(x->store, &value));
	if (table_tree_parent(x->self.rank)) {
		if (start_fetching(x, value))
			CO_AWAIT(&x->step, table_tree_fetched(x->tree, &value));
		else
			value.size = 0;
		if (!value.size) {
			post(x, STORE_GET, TABLE_KEY);
			CO_AWAIT(&x->step, store_take_value(x->store, &value));
		}
	}
	x->endpoints = address_table_read(value, x->self.size, &x->master, &x->error);
	if (x->endpoints && x->self.tree_port)
		table_tree_serve(x->tree, x->self.endpoint.nonce, value);
	CO_END(&x->step);
}

static co_result await_children(struct address_exchange *x)
{
	CO_BEGIN(&x->step);
	x->child = x->self.rank;
	while (!x->overdue && !x->tree->overdue &&
	       (x->child = table_tree_next_child(x->self.rank, x->child, x->self.size)) >= 0) {
		post_on_rank(x, STORE_WAIT, "gone", x->child);
		CO_AWAIT(&x->step,
			 x->overdue || x->tree->overdue || wait_has_ended(x, STORE_WAIT_OVER));
	}
	CO_END(&x->step);
}

co_result exchange_run(struct address_exchange *x)
{
	struct store_bytes value;

	CO_BEGIN(x);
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
	CO_CALL(x, read_table(x));
	if (x->endpoints && x->self.tree_port)
		CO_CALL(x, await_children(x));
	CO_END(x);
}
