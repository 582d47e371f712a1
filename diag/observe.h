/* What a world does so that it can be seen: at init and finalize, and around each operation. */
#ifndef DIAG_OBSERVE_H
#define DIAG_OBSERVE_H

#include "coll/op/op.h"
#include "runtime/base/text.h"
#include "runtime/base/units.h"

/* Counting time. A clock reading costs about 20 ns, so small operations are sampled. */
#define TIMED_BYTES (16 * KIB) /* from this size on, an operation takes microseconds */

/* Before the world joins, so that a bad directory is refused at once. */
tutti_status observe_check(const struct settings *settings, struct error *error);
/* Once it has joined. */
tutti_status observe_start(struct world *world, struct error *error);
/* After its groups are freed, whether or not it has started. */
void observe_stop(struct world *world);

/* It has its place in the call order, and has not started. */
static inline void observe_call(struct op *op)
{
	if (op->group->world->journal.watching)
		journal_watch(op);
}

/* It is still pending as its call returns. Reading the clock twice would cost a small operation a
 * tenth of its time, so only some of those are timed. */
static inline void observe_pending(struct op *op)
{
	struct journal *journal = &op->group->world->journal;

	if ((op->in.all.size | op->out.all.size) >= TIMED_BYTES)
		journal_start_timing(journal, op, false);
	else if (journal->skip-- == 0)
		journal_start_timing(journal, op, true);
}

static inline struct entry *observe_ended(const tutti_group *group, uint64_t sequence,
					  const struct signature *signature, int64_t posted_at)
{
	struct journal *journal = &group->world->journal;
	struct entry *entry = &journal->entries[journal->ended++ % JOURNAL_ENTRIES];

	entry->group = group;
	entry->sequence = sequence;
	entry->posted_at = posted_at;
	entry->signature = *signature;
	entry->noted = false;
	return entry;
}

static inline void observe_end(struct op *op, tutti_status status, const char *message)
{
	struct journal *journal = &op->group->world->journal;
	struct entry *entry =
		observe_ended(op->group, op->future.sequence, &op->call.signature, op->posted_at);

	if (message || !entry->sequence || op->future.name == op->name || journal->watching)
		journal_note(op, entry, status, message);
	if (op->timed_from ||
	    (op->posted_at && op->future.runtime->events_polled_at > op->posted_at))
		journal_stop_timing(journal, op);
}

/* dump.c */

/* Whom a pending operation waits for. With the `round` of a straggler query it can tell who has not
 * called a collective. Without one, it names the peers whose data is outstanding. */
void awaited_by(const struct op *op, uint32_t round, struct error_info *awaited);
/* Appends the operation, its age and whom it waits for. */
void describe_pending(const struct op *op, const struct error_info *awaited, struct error *text);
void describe_ended(const struct world *world, const struct entry *entry, struct error *text);
size_t count_pending(const struct world *world);
void dump_world(const struct world *world, struct text *text);

/* standing.c */

void answer_inquiry(struct inquiry *inquiry);

#endif
