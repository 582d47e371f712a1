/* The meeting, in a few round trips with rank 0 whatever the size of the world. */
#include "net/bootstrap/meeting.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define FIRST_KEY MEETING_KEY("first") /* the first arrival, which sets the size */
#define ROSTER_KEY MEETING_KEY("roster")
#define TICKET_KEY MEETING_KEY("ticket") /* the last rank that was handed out */
#define COUNT_KEY MEETING_KEY("count")

struct store_bytes error_info_encode(struct error_info_bytes *error_info, const struct error *error)
{
	size_t size = strlen(error->text);

	error_info->bytes[0] = (char)error->status;
	memcpy(error_info->bytes + 1, error->text, size);
	return (struct store_bytes){error_info->bytes, 1 + size};
}

static void error_info_decode(struct store_bytes error_info, struct error *error)
{
	const uint8_t *bytes = error_info.data;

	if (error_info.size == 0 || bytes[0] == TUTTI_PENDING || bytes[0] > TUTTI_SYSTEM)
		error_set(error, TUTTI_INVALID, "the store holds a verdict that makes no sense");
	else
		error_set(error, bytes[0], "%.*s", (int)error_info.size - 1,
			  (const char *)bytes + 1);
}

static void post(struct meeting *m, enum store_verb verb, struct store_bytes key)
{
	store_post(m->store, (struct store_request){.verb = verb, .key = key, .number = 1});
}

static void post_self(struct meeting *m, enum store_verb verb, struct store_bytes key)
{
	struct store_bytes self = {&m->self, sizeof(m->self)};

	store_post(m->store, (struct store_request){.verb = verb, .key = key, .value = self});
}

static void post_error_info(struct meeting *m, enum store_verb verb, const struct error *error)
{
	struct error_info_bytes error_info;

	store_post(m->store,
		   (struct store_request){.verb = verb,
					  .key = ERROR_INFO_KEY,
					  .value = error_info_encode(&error_info, error)});
}

struct store_bytes meeting_rank_key(struct rank_key *key, const char *what, int rank)
{
	int size = snprintf(key->text, sizeof(key->text), "tutti/%.4s/%d", what, rank);

	return (struct store_bytes){key->text, (size_t)size};
}

/* Posts a request with this rank's arrival as its value. */
static void post_on_rank(struct meeting *m, enum store_verb verb, const char *what, int rank)
{
	struct rank_key key;

	post_self(m, verb, meeting_rank_key(&key, what, rank));
}

static void post_claims(struct meeting *m)
{
	struct error lost;

	error_set(&lost, TUTTI_PEER_LOST, "%s was lost during init, before all ranks had arrived",
		  arrival_text(&m->self).text);
	post_error_info(m, STORE_WILL, &lost);
	post(m, STORE_GET, ERROR_INFO_KEY);
	post_self(m, STORE_COMPARE_SET, FIRST_KEY);
	post_on_rank(m, STORE_COMPARE_SET, "rank", m->self.rank);
}

static void check_size(struct meeting *m, struct store_bytes first)
{
	struct arrival other;

	if (m->error.status || arrival_read(&other, first, &m->error) || other.size == m->self.size)
		return;
	error_set(&m->error, TUTTI_INVALID,
		  "ranks disagree on the world size: WORLD_SIZE is %d on %s and %d on %s",
		  other.size, arrival_text(&other).text, m->self.size, arrival_text(&m->self).text);
}

/* Endpoints differ at least in their nonce. */
static void check_claim(struct meeting *m, struct store_bytes holder)
{
	struct arrival other;

	if (m->error.status || arrival_read(&other, holder, &m->error) ||
	    memcmp(holder.data, &m->self, holder.size) == 0)
		return;
	error_set(&m->error, TUTTI_INVALID,
		  "two processes claim rank %d: pid %d on %s and pid %d on %s; give each its own "
		  "RANK, and each job its own MASTER_PORT",
		  m->self.rank, other.endpoint.pid, other.endpoint.hostname, m->self.endpoint.pid,
		  m->self.endpoint.hostname);
}

static co_result draw_rank(struct meeting *m)
{
	int64_t ticket;

	CO_BEGIN(&m->step);
	post(m, STORE_ADD, TICKET_KEY);
	CO_AWAIT(&m->step, store_take_number(m->store, &ticket));
	if (ticket > 0 && ticket < m->self.size)
		m->self.rank = (int32_t)ticket;
	else
		error_set(&m->error, TUTTI_INVALID,
			  "all %d ranks are taken; check WORLD_SIZE, and give each job its own "
			  "TUTTI_JOB or port",
			  m->self.size);
	CO_END(&m->step);
}

static co_result claim_rank(struct meeting *m)
{
	struct store_bytes value;

	CO_BEGIN(&m->step);
	if (m->self.rank && m->self.endpoint.tcp.any.sa_family != AF_UNSPEC &&
	    relay_next_child(m->self.rank, m->self.rank, m->self.size) >= 0)
		m->self.relay_port = (uint32_t)relay_listen(m->relay);
	post_claims(m);
	CO_AWAIT(&m->step, store_take_value(m->store, &value));
	m->current = value.size == 0;
	if (!m->current)
		error_info_decode(value, &m->error);
	CO_AWAIT(&m->step, store_take_value(m->store, &value));
	check_size(m, value);
	CO_AWAIT(&m->step, store_take_value(m->store, &value));
	check_claim(m, value);
	if (!m->current && !m->error.status)
		error_set(&m->error, TUTTI_INVALID, "the job has started without this process");
	CO_END(&m->step);
}

static bool wait_has_ended(struct meeting *m, uint8_t how)
{
	uint8_t reply;

	while (store_take_byte(m->store, &reply))
		if (reply == how)
			return true;
	return false;
}

/* Ends when there is error info, or when this rank has one to propose. */
static co_result await_others(struct meeting *m)
{
	struct store_bytes roster;
	int64_t count;

	CO_BEGIN(&m->step);
	post_self(m, STORE_APPEND, ROSTER_KEY);
	post(m, STORE_ADD, COUNT_KEY);
	m->enrolled = true;
	CO_AWAIT(&m->step, store_take_number(m->store, &count));
	if (count == m->self.size)
		CO_RETURN(&m->step);

	post(m, STORE_WAIT, ERROR_INFO_KEY);
	CO_AWAIT(&m->step, m->overdue || wait_has_ended(m, STORE_WAIT_OVER));
	if (!m->overdue)
		CO_RETURN(&m->step);

	store_post(m->store, (struct store_request){.verb = STORE_CANCEL_WAIT});
	post(m, STORE_GET, ROSTER_KEY);
	CO_AWAIT(&m->step, wait_has_ended(m, STORE_WAIT_CANCELLED));
	CO_AWAIT(&m->step, store_take_value(m->store, &roster));
	error_set(&m->error, TUTTI_TIMEOUT, "init timed out after %" PRId64 " ms: ", m->timeout_ms);
	roster_name_missing(roster, m->self.size, &m->error);
	CO_END(&m->step);
}

/* This rank's hanging up tells its relay that it is served. */
static void ask_for_roster(struct meeting *m)
{
	int parent = relay_parent(m->self.rank);

	if (!parent) {
		post(m, STORE_GET, ROSTER_KEY);
		return;
	}
	post_on_rank(m, STORE_WILL, "gone", m->self.rank);
	post_on_rank(m, STORE_GET, "rank", parent);
}

static bool start_fetching(struct meeting *m, struct store_bytes claim)
{
	struct arrival parent;
	struct error ignored;

	if (arrival_read(&parent, claim, &ignored) != TUTTI_OK || !parent.relay_port)
		return false;

	union address address = arrival_address(&parent, &m->master, (int)parent.relay_port);
	if (address_is_loopback(&address) && !m->self.beside_master)
		return false;
	relay_fetch(m->relay, &address, parent.endpoint.nonce);
	return true;
}

static co_result read_roster(struct meeting *m)
{
	struct store_bytes value;

	CO_BEGIN(&m->step);
	CO_AWAIT(&m->step, store_take_value(m->store, &value));
	if (relay_parent(m->self.rank)) {
		if (start_fetching(m, value))
			CO_AWAIT(&m->step, relay_fetched(m->relay, &value));
		else
			value.size = 0;
		if (!value.size) {
			post(m, STORE_GET, ROSTER_KEY);
			CO_AWAIT(&m->step, store_take_value(m->store, &value));
		}
	}
	m->endpoints = roster_endpoints(value, m->self.size, &m->master, &m->error);
	if (m->endpoints && m->self.relay_port)
		relay_serve(m->relay, m->self.endpoint.nonce, value);
	CO_END(&m->step);
}

static co_result await_children(struct meeting *m)
{
	CO_BEGIN(&m->step);
	m->child = m->self.rank;
	while (!m->overdue && !m->relay->overdue &&
	       (m->child = relay_next_child(m->self.rank, m->child, m->self.size)) >= 0) {
		post_on_rank(m, STORE_WAIT, "gone", m->child);
		CO_AWAIT(&m->step,
			 m->overdue || m->relay->overdue || wait_has_ended(m, STORE_WAIT_OVER));
	}
	CO_END(&m->step);
}

co_result meeting_run(struct meeting *m)
{
	struct store_bytes value;

	CO_BEGIN(m);
	m->current = m->error.status != TUTTI_OK;
	if (!m->error.status && m->self.rank == NO_RANK)
		CO_CALL(m, draw_rank(m));
	if (!m->error.status)
		CO_CALL(m, claim_rank(m));
	if (!m->current)
		CO_RETURN(m);
	if (!m->error.status)
		CO_CALL(m, await_others(m));

	/* Every rank proposes what it knows, and is told what stands. */
	post_error_info(m, STORE_COMPARE_SET, &m->error);
	if (m->enrolled)
		ask_for_roster(m);
	CO_AWAIT(m, store_take_value(m->store, &value));
	if (!m->enrolled)
		CO_RETURN(m);
	error_info_decode(value, &m->error);
	if (m->error.status)
		CO_RETURN(m);
	CO_CALL(m, read_roster(m));
	if (m->endpoints && m->self.relay_port)
		CO_CALL(m, await_children(m));
	CO_END(m);
}
