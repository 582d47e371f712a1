/* Notes failed, named and watched operations in the journal, and samples their time. */
#include "coll/run/accounting.h"

#include "coll/group/metrics.h"

#define TIMED_FIRST 1024              /* operations of a group and kind that are all timed */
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

static void blame(const struct op *op, int member, int64_t ns)
{
	struct peer *peer = op->group->world->net.peers[member];

	if (peer)
		peer->wait_ns += ns;
}

/* The wait since the last message of a collective counts against the ranks that its timeout names.
 */
static void blame_stragglers(const struct op *op)
{
	const struct error_info *error_info = &op->call.error_info;
	int64_t since = op->call.waits_since ? op->call.waits_since : op->posted_at;
	int64_t ns = MAX(loop_now(op_loop(op)) - since, 0);

	for (uint32_t i = 0; i < MIN(error_info->late_count, LATE_NAMED); i++)
		blame(op, error_info->late[i].rank, ns);
}

void journal_note(struct op *op, struct journal_entry *entry, tutti_status status,
		  const char *message)
{
	struct world *world = op->group->world;

	annotate(op, entry, status);
	if (message) {
		entry->error = memory_strdup(message);
		world->journal.failed++;
		metrics_of(op)->failed++;
		if (op->call.sequence && op->posted_at &&
		    op->call.error_info.cause == CAUSE_TIMED_OUT)
			blame_stragglers(op);
		log_write(&world->net.settings.log, TUTTI_LOG_INFO, "rank %d: %s", world->net.rank,
			  message);
	}
	if (world->journal.watcher)
		world->journal.watcher->ended(world, &op->slice, entry, message);
}

NOINLINE size_t journal_bytes(const struct op *op)
{
	size_t read = 0, written = 0;

	if (op->future.kind == TUTTI_KIND_RECV)
		return op->future.count * op->plan.element;
	if (!op->ranges)
		return op->message || shapes[op->future.kind].dense
			       ? MAX(op->in.all.size, op->out.all.size)
			       : 0;
	for (const struct range *at = op->ranges; at < op->ranges + op->range_count; at++)
		*(at->written ? &written : &read) += at->end - at->start;
	return MAX(read, written);
}

/* The gaps between samples are irregular, so that a periodic program cannot bias them. */
NOINLINE void journal_start_timing(struct op *op, bool sampled)
{
	struct kind_metrics *metrics = metrics_of(op);

	op->timed_from = loop_now(op_loop(op));
	if (op->call.sequence)
		op->call.waits_since = op->timed_from;
	op->sampled = sampled;
	if (!sampled)
		return;

	bool affordable = metrics->samples < TIMED_FIRST || metrics->slow;
	metrics->skip = affordable ? 0 : hash_mix(0, metrics->ended) % TIMED_GAP;
}

/* Every operation has a rough `posted_at`, which is a little late. An untimed operation that is
 * known to have ended after that is timed from there. So a sample that has lasted as
 * long stands only for itself, and any other also for the untimed operations before it. */
NOINLINE void journal_stop_timing(const struct op *op, struct kind_metrics *metrics)
{
	int64_t ns = loop_now(op_loop(op)) - (op->timed_from ? op->timed_from : op->posted_at);
	bool outlasted = op->future.runtime->events_polled_at > op->posted_at;
	uint64_t count = 1;

	if (op->sampled && !outlasted && ns < COARSE_CLOCK_LAG) {
		count += metrics->untimed;
		metrics->untimed = 0;
		metrics->sample_ns = ns;
	}
	if (op->sampled) {
		metrics->slow = ns > TIMED_SLOW;
		metrics->samples++;
	}
	if (!op->timed_from && op->call.sequence && op->call.last_rank >= 0 &&
	    !call_failed(&op->call))
		blame(op, context_member(op->group->context, op->call.last_rank), ns);
	metrics_add_latency(op->group->world, metrics, ns, count);
}
