/* Notes failed, named and watched operations in the journal, and samples their time. */
#include "coll/run/accounting.h"

#define TIMED_FIRST 1024              /* operations that are all timed, for short programs */
#define TIMED_SLOW (50 * MICROSECOND) /* after one that takes this long, none is skipped */
#define TIMED_GAP 128                 /* up to this many are skipped between two samples */

static void annotate(const struct op *op, struct journal_entry *entry, tutti_status status)
{
	entry_annotate(entry, &op->future, op->future.name == op->name ? op->name : NULL,
		       op->message);
	entry->status = status;
}

void entry_of(const struct op *op, struct journal_entry *entry)
{
	*entry = (struct journal_entry){.group = op->group->name,
					.sequence = op->future.sequence,
					.posted_at = op->posted_at,
					.signature = op->call.signature};
	annotate(op, entry, TUTTI_PENDING);
}

NOINLINE void journal_watch(struct op *op)
{
	struct world *world = op->group->world;
	struct journal_entry entry;

	entry_of(op, &entry);
	op->slice.called_at = loop_now(op_loop(op));
	world->journal.watcher->called(world, &op->slice, &entry);
}

void journal_note(struct op *op, struct journal_entry *entry, tutti_status status,
		  const char *message)
{
	struct world *world = op->group->world;

	annotate(op, entry, status);
	if (message) {
		entry->error = memory_strdup(message);
		world->journal.failed++;
		log_write(&world->net.settings.log, TUTTI_LOG_INFO, "rank %d: %s", world->net.rank,
			  message);
	}
	if (world->journal.watcher)
		world->journal.watcher->ended(world, &op->slice, entry, message);
}

/* A sample stands for the operations that were skipped before it. The gaps are irregular, so that
 * a periodic program cannot bias the sample. */
NOINLINE void journal_start_timing(struct journal *journal, struct op *op, bool sampled)
{
	op->timed_from = loop_now(&op->future.runtime->loop);
	if (!sampled)
		return;
	op->stands_for = journal->skipped;

	bool affordable = journal->timed < TIMED_FIRST || journal->last_ns > TIMED_SLOW;
	journal->skip = journal->skipped = affordable ? 0 : hash_mix(0, journal->ended) % TIMED_GAP;
}

/* Every operation has a rough `posted_at`, which is a little late. An untimed operation that is
 * known to have ended after that counts its time from `posted_at`. So a sample is scaled up only
 * for the time before `posted_at`. */
NOINLINE void journal_stop_timing(struct journal *journal, const struct op *op)
{
	int64_t now = loop_now(&op->future.runtime->loop);

	journal->elapsed_ns += now - (op->timed_from ? op->timed_from : op->posted_at);
	if (!op->timed_from)
		return;

	bool outlasted = op->future.runtime->events_polled_at > op->posted_at;
	int64_t unseen = (outlasted ? op->posted_at : now) - op->timed_from;
	journal->elapsed_ns += op->stands_for * MIN(unseen, COARSE_CLOCK_LAG);
	journal->last_ns = now - op->timed_from;
	journal->timed++;
}
