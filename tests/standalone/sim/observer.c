/* Looks at a rank at each of its system calls, and so sees a future the moment that it is done.
 * This file alone reads the library's inside: the API cannot look without also driving. */
#include "tests/standalone/sim/story.h"

#include "coll/op.h"
#include "net/receive.h"

static bool has_matched(const struct job *recv)
{
	const struct list *transfers = &op_of(recv->future)->call.transfers;

	return list_empty(transfers)
		       ? !call_failed(&op_of(recv->future)->call)
		       : OWNER(transfers->next, struct transfer, in_call)->state == RECEIVE_MATCHED;
}

/* A recv can also match and end between two looks, by its message or by its sender's doing. */
static void note_match(struct job *recv, tutti_status status)
{
	bool matched = status == TUTTI_PENDING
			       ? has_matched(recv)
			       : status == TUTTI_OK || (status == TUTTI_ABORTED && !recv->aborted);

	ledger.records[recv->step].recvs_matched += matched && !recv->matched;
	recv->matched |= matched;
}

static void finish(struct job *job, tutti_status status)
{
	trace("step %d (%d) is done: %s %s", job->step, job->serial, tutti_status_name(status),
	      tutti_future_error(job->future));
	job->status = status;
	own_rank()->has_failures |= status != TUTTI_OK;
	list_remove(&job->link);
	list_append(&own_rank()->finished, &job->link);
	ledger_disturb(sim.now);
	totals.outcomes[status]++;
	promises_check(job);
	buffers_reuse(job);
}

static void add_arrivals(struct table_entry *entry, void *total)
{
	LIST_EACH(at, &((struct mailbox *)entry)->arrivals)
		*(size_t *)total += sizeof(struct arrival) + OWNER(at, struct arrival, link)->total;
}

/* Each peer has an equal share of the limit. */
static void check_unexpected(struct net *net)
{
	size_t total = 0, senders = 0;

	table_visit(&net->mailboxes, add_arrivals, &total);
	LIST_EACH(at, &net->known)
		senders += OWNER(at, struct peer, known)->held > 0;
	if (total > senders * (UNEXPECTED_BYTES / (size_t)net->size))
		violation("unexpected messages are bounded", "%zu peers have left %zu bytes",
			  senders, total);
}

/* Oldest first, so that a barrier finds the work before it in the ledger. */
void observe(struct process *self)
{
	struct rank *rank = &ledger.ranks[self->rank];
	bool finished = false;

	LIST_EACH(at, &rank->pending) {
		struct job *job = OWNER(at, struct job, link);
		tutti_status status = job->future ? job->future->status : TUTTI_PENDING;

		if (job->future && job->arguments.kind == TUTTI_KIND_RECV)
			note_match(job, status);
		if (status != TUTTI_PENDING)
			finish(job, status);
		finished |= status != TUTTI_PENDING;
	}
	if (finished && !rank->leaving_since)
		check_unexpected(&rank->teams[0].group->world->net);
}
