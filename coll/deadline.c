/* Watches a pending operation: its probes, its roll call and its deadline. */
#include "coll/observe/observe.h"
#include "coll/op.h"
#include "net/agreement.h"
#include "net/news.h"
#include "net/roll.h"

#include <errno.h>

static int64_t roll_time(const struct op *op)
{
	if (op->roll || (!op->call.sequence && !op_is_agreement(op)) || op->deadline == NEVER)
		return NEVER;
	return op->deadline - MIN((op->deadline - op->posted_at) / 2, ROLL_LEAD);
}

static void time_out(struct op *op)
{
	struct verdict verdict = {.cause = CAUSE_TIMED_OUT, .rank = op->group->world->net.rank};

	if (op_is_agreement(op))
		agreement_blame(op->group->channel, op->roll, &verdict);
	else
		roll_blame(&op->call, op->roll, &verdict);
	call_fail(&op->call, &verdict);
	task_schedule(op_loop(op), &op->call.failed); /* a mismatch waits no longer for details */
}

static void on_timer(struct timer *timer);

static inline void watch(struct op *op)
{
	int64_t roll_at = roll_time(op);

	timer_start(op_loop(op), &op->timer, MIN(op->deadline, MIN(roll_at, op->next_probe)),
		    on_timer);
}

/* A collective that takes long probes its peers, ever more rarely. Shortly before its deadline it
 * calls the roll, so that the timeout can say who is late. */
static void on_timer(struct timer *timer)
{
	struct op *op = OWNER(timer, struct op, timer);
	int64_t now = loop_now(op_loop(op));

	if (now >= op->deadline) {
		if (!op_finish_if_due(op))
			time_out(op);
		return;
	}
	if (now >= op->next_probe) {
		news_probe(&op->call);
		op->next_probe = now + 2 * (now - op->posted_at);
	}
	if (now >= roll_time(op)) {
		news_probe(&op->call);
		op->roll = roll_call(op->group->channel, (op->deadline - now) / 2);
		if (!op->roll)
			call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
	}
	if (op->roll || now < roll_time(op)) /* else it is about to end */
		watch(op);
}

void op_start_clock(struct op *op)
{
	bool finite = op->timeout_ms > 0 && op->timeout_ms < NEVER / 2 / MILLISECOND;
	bool roughly = !finite || op->timeout_ms >= ROUGH_TIMEOUT_MS;

	observe_pending(op);
	op->posted_at = roughly ? loop_soon(op_loop(op)) : loop_now(op_loop(op));
	op->deadline = finite ? op->posted_at + op->timeout_ms * MILLISECOND : NEVER;
	op->next_probe = op->call.sequence ? op->posted_at + PROBE_AFTER : NEVER;
	watch(op);
}
