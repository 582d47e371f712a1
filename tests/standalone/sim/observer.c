/* Looks at a rank at each of its system calls, and so sees a future the moment that it is done.
 * This file alone reads the library's inside: the API cannot look without also driving. */
#include "tests/standalone/sim/scenario.h"

#include "coll/op/op.h"
#include "net/p2p/arrival.h"
#include "net/transport/tcp/tcp.h"
#include "net/wire/credit.h"

static void finish(struct job *job, tutti_status status)
{
	trace("step %d (%d) is done: %s %s", job->step, job->serial, tutti_status_name(status),
	      tutti_future_error(job->future));
	job->status = status;
	list_remove(&job->link);
	list_append(&own_rank()->finished, &job->link);
	ledger_disturb(sim.now);
	totals.outcomes[status]++;
	promises_check(job);
	buffers_reuse(job);
}

static void add_arrivals(struct table_entry *entry, void *total)
{
	const struct mailbox *mailbox = (struct mailbox *)entry;

	if (mailbox_is_for_any(mailbox))
		return;
	LIST_EACH(at, &mailbox->arrivals) {
		const struct arrival *arrival = OWNER(at, struct arrival, link);

		if (!arrival->given_back)
			*(size_t *)total += sizeof(*arrival) + arrival->total;
	}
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

static void check_resend_queues(const struct net *net)
{
	size_t total = 0, links = net->tcp ? net->tcp->count : 0;

	for (size_t i = 0; i < links; i++)
		total += resend_size(&net->tcp->links[i]->queue);
	if (total > links * (WINDOW_MOST_BYTES + 2 * TCP_FRAME_BYTES))
		violation("what is kept to be sent again is bounded", "%zu links keep %zu bytes",
			  links, total);
}

/* Oldest first, so that a barrier finds the work before it in the ledger. */
void observe(struct process *self)
{
	struct rank *rank = &ledger.ranks[self->rank];
	bool finished = false;

	LIST_EACH(at, &rank->pending) {
		struct job *job = OWNER(at, struct job, link);
		tutti_status status = job->future ? job->future->status : TUTTI_PENDING;

		if (status != TUTTI_PENDING)
			finish(job, status);
		finished |= status != TUTTI_PENDING;
	}
	if (finished && !rank->leaving_since) {
		check_unexpected(&rank->teams[0].group->world->net);
		check_resend_queues(&rank->teams[0].group->world->net);
	}
}
