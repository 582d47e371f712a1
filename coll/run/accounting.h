/* Enters operations in the journal and the metrics, and shows them to the log and the trace. */
#ifndef COLL_RUN_ACCOUNTING_H
#define COLL_RUN_ACCOUNTING_H

#include "coll/op/op.h"
#include "runtime/base/units.h"

/* A clock reading costs about 20 ns, so only a sample of smaller operations is timed. */
#define TIMED_BYTES (16 * KIB) /* from this size on, an operation takes microseconds */

/* The entry of an operation that has not ended. */
void entry_of(const struct op *op, struct journal_entry *entry);

/* The rare cases of the functions below. */
void journal_watch(struct op *op);
void journal_note(struct op *op, struct journal_entry *entry, tutti_status status,
		  const char *message);
void journal_start_timing(struct op *op, bool sampled);
void journal_stop_timing(const struct op *op, struct kind_metrics *metrics);
size_t journal_bytes(const struct op *op);

static inline struct kind_metrics *metrics_of(const struct op *op)
{
	return &op->group->metrics[op->future.kind];
}

/* Called when the operation has its sequence number, before it starts. */
static inline void observe_call(struct op *op)
{
	if (op->group->world->journal.watcher)
		journal_watch(op);
}

/* Called if the operation is still pending when its call returns. Reading the clock twice would
 * cost a small operation a tenth of its time, so only some of those are timed. */
static inline void observe_pending(struct op *op)
{
	if ((op->in.all.size | op->out.all.size) >= TIMED_BYTES)
		journal_start_timing(op, false);
	else if (metrics_of(op)->skip-- == 0)
		journal_start_timing(op, true);
}

static inline void observe_end(struct op *op, tutti_status status, const char *message)
{
	struct journal *journal = &op->group->world->journal;
	struct journal_entry *entry = journal_add(journal, op->group->name, op->future.sequence,
						  &op->call.signature, op->posted_at);
	struct kind_metrics *metrics = metrics_of(op);

	metrics->ended++;
	if (status == TUTTI_OK)
		metrics->bytes += op->script || op->ranges ? journal_bytes(op)
							   : MAX(op->in.all.size, op->out.all.size);
	if (message || !entry->sequence || op->future.name == op->name || journal->watcher)
		journal_note(op, entry, status, message);
	if (op->timed_from ||
	    (op->posted_at && op->future.runtime->events_polled_at > op->posted_at))
		journal_stop_timing(op, metrics);
	else
		metrics->untimed += op->posted_at != 0;
}

#endif
