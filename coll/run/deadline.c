/* Watches a pending operation: its probes, its straggler query and its deadline. */
#include "coll/run/deadline.h"

#include "coll/run/accounting.h"
#include "coll/run/run.h"
#include "net/fault/eviction.h"
#include "net/fault/propagation.h"
#include "net/fault/stragglers.h"
#include "net/tuning.h"

#include <errno.h>
#include <inttypes.h>

#define ROUGH_TIMEOUT_MS 5000          /* a longer timeout uses loop_soon, which saves 15 ns */
#define QUERY_LEAD (250 * MILLISECOND) /* before a deadline; at most half the timeout */
/* A recovery gives up after this many of its own timeouts and as many host timeouts. */
#define RECOVERY_TIMEOUTS 4

static bool is_recovery(const struct op *op)
{
	return op->future.kind == TUTTI_KIND_GROUP_RECOVER;
}

/* A recovery evicts the ranks that do not answer, so it gives them half of its timeout. */
static int64_t query_lead(const struct op *op)
{
	return is_recovery(op) ? op->timeout_ms * MILLISECOND / 2
			       : MIN((op->deadline - op->posted_at) / 2, QUERY_LEAD);
}

static int64_t query_time(const struct op *op)
{
	if (op->query || (!op->call.sequence && !op_is_agreement(op)) || op->deadline == NEVER)
		return NEVER;
	return op->deadline - query_lead(op);
}

/* At its deadline, a recovery evicts the ranks that hold it up. Returns true if it goes on, with a
 * new deadline. A rank that has itself been held up first takes the time to read the answers. */
static bool recovery_goes_on(struct op *op, int64_t now)
{
	struct voter *voter = agreement_find_voter(op->group->context, &op->chunk.waiter.task);
	int64_t limit_ms = RECOVERY_TIMEOUTS *
			   (op->timeout_ms + op->group->world->net.settings.host_timeout_ms);
	struct error reason;

	if (!voter || !op->query || (now - op->deadline > query_lead(op) && !voter->was_held_up)) {
		if (voter && op->query)
			voter->was_held_up = true;
		op->deadline = now + query_lead(op);
		return true;
	}
	error_set(&reason, TUTTI_TIMEOUT,
		  "it did not take part in a recovery within %" PRId64 " ms", op->timeout_ms);
	if ((now - op->posted_at) / MILLISECOND > limit_ms ||
	    !evict_stragglers(op->group->context, voter, op->query, op->group->needs_quorum,
			      reason.text))
		return false;
	voter->was_held_up = false;
	op->query = 0;
	op->deadline = now + op->timeout_ms * MILLISECOND;
	return true;
}

static void time_out(struct op *op)
{
	struct error_info error_info = {.cause = CAUSE_TIMED_OUT,
					.rank = op->group->world->net.rank};

	if (op_is_agreement(op))
		agreement_blame(op->group->context, op->query, &error_info);
	else
		stragglers_blame(&op->call, op->query, &error_info);
	call_fail(&op->call, &error_info);
	task_schedule(op_loop(op), &op->call.failed); /* a mismatch stops waiting for details */
}

static void on_timer(struct timer *timer);

static inline void watch(struct op *op)
{
	int64_t query_at = query_time(op);

	timer_start(op_loop(op), &op->timer, MIN(op->deadline, MIN(query_at, op->next_probe)),
		    on_timer);
}

/* A collective that takes long probes its peers, ever more rarely. Shortly before its deadline it
 * queries for stragglers, so that the timeout can say who is late. */
static void on_timer(struct timer *timer)
{
	struct op *op = OWNER(timer, struct op, timer);
	int64_t now = loop_now(op_loop(op));

	if (now >= op->deadline && !(is_recovery(op) && recovery_goes_on(op, now))) {
		if (!op_finish_if_due(op))
			time_out(op);
		return;
	}
	if (now >= op->next_probe) {
		probe_peers(&op->call);
		op->next_probe = now + 2 * (now - op->posted_at);
	}
	if (now >= query_time(op)) {
		probe_peers(&op->call);
		if (is_recovery(op))
			op->deadline = now + query_lead(op);
		op->query = straggler_query(op->group->context, (op->deadline - now) / 2);
		if (!op->query)
			call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	}
	if (op->query || now < query_time(op)) /* otherwise the call has just failed */
		watch(op);
}

void op_start_timer(struct op *op)
{
	bool finite = op->timeout_ms > 0 && op->timeout_ms < NEVER / 2 / MILLISECOND;
	bool roughly = !finite || op->timeout_ms >= ROUGH_TIMEOUT_MS;

	observe_pending(op);
	op->posted_at = roughly ? loop_soon(op_loop(op)) : loop_now(op_loop(op));
	op->deadline = finite ? op->posted_at + op->timeout_ms * MILLISECOND : NEVER;
	op->next_probe = op->call.sequence ? op->posted_at + PROBE_AFTER : NEVER;
	watch(op);
}
