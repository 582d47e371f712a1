/* Keeps the journal, passes operations on to the log and the trace, and words its entries. */
#include "diag/journal.h"

#include "coll/api/collectives.h"
#include "coll/op/lane.h"
#include "diag/trace.h"
#include "runtime/loop/loop.h"

#include <inttypes.h>

#define TIMED_FIRST 1024              /* operations that are all timed, for short programs */
#define TIMED_SLOW (50 * MICROSECOND) /* after one that takes this long, none is skipped */
#define TIMED_GAP 128                 /* up to this many are skipped between two samples */

static void note_message(struct entry *entry, const tutti_message *message,
			 const tutti_future *future)
{
	bool received = future->kind == TUTTI_KIND_RECV && future->source >= 0;

	entry->peer = received ? future->source : message->peer;
	entry->tag = message->tag;
	entry->signature = (struct signature){.count = received ? future->count : message->count,
					      .type = message->type};
}

static void annotate(const struct op *op, struct entry *entry)
{
	const tutti_message *message = op->message;
	bool named = op->future.name == op->name;

	entry->noted = true;
	entry->described = message || (op->future.sequence && op->call.signature.kind);
	entry->kind = op->future.kind;
	entry->status = TUTTI_PENDING;
	entry->name[0] = '\0';
	if (named)
		memcpy(entry->name, op->name, strlen(op->name) + 1);
	if (message)
		note_message(entry, message, &op->future);
}

void entry_of(const struct op *op, struct entry *entry)
{
	*entry = (struct entry){.group = op->group,
				.sequence = op->future.sequence,
				.posted_at = op->posted_at,
				.signature = op->call.signature};
	annotate(op, entry);
}

/* `took` is negative as it is called. */
static void log_step(const struct net *net, const struct entry *entry, int64_t took)
{
	struct error text;

	if (!log_wants(&net->settings.log, TUTTI_LOG_DEBUG))
		return;
	error_set(&text, TUTTI_OK, "rank %d %s ", net->rank, took < 0 ? "calls" : "has finished");
	entry_describe(entry, &text);
	if (took >= 0)
		error_append(&text, " in %" PRId64 " us", took / MICROSECOND);
	log_write(&net->settings.log, TUTTI_LOG_DEBUG, "%s", text.text);
}

COLD void journal_watch(struct op *op)
{
	struct world *world = op->group->world;
	struct entry entry;

	entry_of(op, &entry);
	log_step(&world->net, &entry, -1);
	op->slice = chunk_take(&world->runtime->pool, &op->memory, sizeof(*op->slice));
	if (!op->slice)
		return;
	*op->slice = (struct slice){.called_at = loop_now(world->net.loop)};
	if (world->journal.trace)
		trace_call(world->journal.trace, op->slice, &entry);
}

COLD static void watch_end(struct op *op, const struct entry *entry, const char *message)
{
	struct world *world = op->group->world;
	int64_t now = loop_now(world->net.loop);

	if (!message)
		log_step(&world->net, entry, now - op->slice->called_at);
	if (world->journal.trace)
		trace_end(world->journal.trace, op->slice, entry, message, now);
}

void journal_note(struct op *op, struct entry *entry, tutti_status status, const char *message)
{
	struct world *world = op->group->world;

	annotate(op, entry);
	entry->status = status;
	if (entry->error)
		memory_free(entry->error);
	entry->error = message ? memory_strdup(message) : NULL;
	if (message) {
		world->journal.failed++;
		log_write(&world->net.settings.log, TUTTI_LOG_INFO, "rank %d: %s", world->net.rank,
			  message);
	}
	if (op->slice)
		watch_end(op, entry, message);
}

void journal_note_message(struct entry *entry, const tutti_message *message,
			  const tutti_future *future)
{
	entry->noted = entry->described = true;
	entry->kind = future->kind;
	entry->status = TUTTI_OK;
	entry->name[0] = '\0';
	if (entry->error)
		memory_free(entry->error);
	entry->error = NULL;
	note_message(entry, message, future);
}

/* A sample stands for the operations that were skipped before it. The gaps are irregular, so that
 * no rhythm of the program's can keep step with them. */
NOINLINE void journal_start_timing(struct journal *journal, struct op *op, bool sampled)
{
	op->timed_from = loop_now(&op->future.runtime->loop);
	if (!sampled)
		return;
	op->stands_for = journal->skipped;

	bool affordable = journal->timed < TIMED_FIRST || journal->last_ns > TIMED_SLOW;
	journal->skip = journal->skipped = affordable ? 0 : hash_mix(0, journal->ended) % TIMED_GAP;
}

/* Every operation has a rough `posted_at`, which is a little late. One that is seen to outlast it
 * counts its time from there, so a sample makes up only for the time before. */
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

void journal_forget(struct journal *journal, const tutti_group *group)
{
	for (struct entry *at = journal->entries; at < journal->entries + JOURNAL_ENTRIES; at++) {
		if (at->group != group)
			continue;
		memcpy(at->group_name, group->name, sizeof(at->group_name));
		at->group = NULL;
	}
}

void journal_free(struct journal *journal)
{
	for (size_t i = 0; i < JOURNAL_ENTRIES; i++)
		memory_free(journal->entries[i].error);
}

bool journal_recall(const struct journal *journal, uint64_t back, struct entry *entry)
{
	if (back >= MIN(journal->ended, JOURNAL_ENTRIES))
		return false;
	*entry = journal->entries[(journal->ended - 1 - back) % JOURNAL_ENTRIES];
	if (!entry->noted) {
		entry->described = true;
		entry->kind = entry->signature.kind;
		entry->status = TUTTI_OK;
		entry->error = NULL;
		entry->name[0] = '\0';
	}
	return true;
}

static bool is_message(const struct entry *entry)
{
	return entry->described &&
	       (entry->kind == TUTTI_KIND_SEND || entry->kind == TUTTI_KIND_RECV);
}

static void describe_arguments(const struct entry *entry, struct error *text)
{
	const struct signature *signature = &entry->signature;
	bool dense = entry->described && dense_shape(entry->kind);

	if (!dense && !is_message(entry))
		return;
	if (!signature->pairwise)
		error_append(text, "%" PRIu64 " ", signature->count);
	error_append(
		text, "%s",
		tutti_type_name(signature->type == SIGNED_OTHER ? TUTTI_RECORD : signature->type));
	if (dense && shapes[entry->kind].reduces)
		error_append(text, ", %s",
			     signature->op == SIGNED_OTHER ? "user's op"
							   : tutti_op_name(signature->op));
	if (dense && shapes[entry->kind].rooted)
		error_append(text, ", root %u", signature->root);
}

void entry_describe(const struct entry *entry, struct error *text)
{
	struct error arguments = {.text = ""};

	error_append(text, "%s", tutti_kind_name(entry->kind));
	if (entry->sequence)
		error_append(text, " #%" PRIu64, entry->sequence);
	if (entry->name[0])
		error_append(text, " '%s'", entry->name);
	if (is_message(entry) && entry->peer == TUTTI_ANY_SOURCE)
		error_append(text, " from any rank with tag %" PRIu64, entry->tag);
	else if (is_message(entry))
		error_append(text, " %s rank %d with tag %" PRIu64,
			     entry->kind == TUTTI_KIND_SEND ? "to" : "from", entry->peer,
			     entry->tag);
	error_append(text, " on group '%s'", entry->group ? entry->group->name : entry->group_name);
	describe_arguments(entry, &arguments);
	if (arguments.text[0])
		error_append(text, " (%s)", arguments.text);
}
