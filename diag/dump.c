/* Implements tutti_dump, which lists the pending operations, the ranks that each waits for, and the
 * operations that have ended recently. */
#include "diag/dump.h"

#include "coll/run/accounting.h"
#include "coll/run/describe.h"
#include "net/fault/agreement.h"
#include "net/fault/stragglers.h"

#include <inttypes.h>

enum {
	PENDING_SHOWN = 60
};

_Static_assert((PENDING_SHOWN + JOURNAL_ENTRIES + 3) * (ERROR_TEXT_SIZE + 3) <= TUTTI_DUMP_MAX,
	       "every line fits");

/* If no peer has matched a send or receive yet, the peer counts as not having called it. */
static enum lateness lateness_of(const struct transfer *transfer)
{
	bool unanswered = transfer->state == RECEIVE_POSTED || transfer->state == SEND_OFFERED;

	return unanswered && message_tagged(&transfer->message) ? LATE_NOT_CALLED : LATE_SLOW;
}

static void awaited_by(const struct op *op, uint32_t round, struct error_info *awaited)
{
	awaited->late_count = 0;
	if (op_is_agreement(op)) {
		agreement_blame(op->group->context, round, awaited);
	} else if (op->call.sequence) {
		stragglers_blame(&op->call, round, awaited);
	} else {
		LIST_EACH(at, &op->call.transfers) {
			const struct transfer *transfer = OWNER(at, struct transfer, in_call);

			if (transfer->peer && awaited->late_count < LATE_NAMED)
				error_info_blame(awaited, transfer->peer->rank,
						 lateness_of(transfer));
		}
	}
}

static const char *lateness_words(const struct op *op, enum lateness how)
{
	static const char *const words[LATENESSES] = {
		[LATE_NOT_CALLED] = ", which has not called it",
		[LATE_UNKNOWN] = ", which has not called it, or does not answer",
		[LATE_SILENT] = ", which has called it, and does not answer",
		[LATE_SLOW] = "",
	};

	if (how != LATE_NOT_CALLED || op->call.sequence || op_is_agreement(op))
		return words[how];
	if (op->future.kind == TUTTI_KIND_SEND)
		return ", which has not received it";
	return op->future.kind == TUTTI_KIND_RECV ? ", which has not sent it" : "";
}

/* The age is given in hundredths of a second, because `posted_at` comes from a coarse clock. */
static void describe_age(const struct world *world, int64_t posted_at, struct error *text)
{
	int64_t age = MAX(loop_now(world->net.loop) - posted_at, 0) / (SECOND / 100);

	error_append(text, "%" PRId64 ".%02d s", age / 100, (int)(age % 100));
}

void describe_pending(const struct op *op, uint32_t round, struct error_info *awaited,
		      struct error *text)
{
	struct journal_entry entry;

	entry_of(op, &entry);
	entry_describe(&entry, text);
	error_append(text, " has been pending for ");
	describe_age(op->group->world, op->posted_at, text);
	if (op->gates)
		error_append(text, ", behind %s", describe_gate(op));
	awaited_by(op, round, awaited);
	for (uint32_t i = 0; i < MIN(awaited->late_count, LATE_NAMED); i++) {
		error_append(text, i ? "; for " : ", and waits for ");
		describe_rank(op->group, awaited->late[i].rank, text);
		error_append(text, "%s", lateness_words(op, awaited->late[i].how));
	}
	if (awaited->late_count > LATE_NAMED)
		error_append(text, "; and for %u more", awaited->late_count - LATE_NAMED);
}

void describe_ended(const struct world *world, const struct journal_entry *entry,
		    struct error *text)
{
	entry_describe(entry, text);
	if (entry->posted_at) {
		error_append(text, ", called ");
		describe_age(world, entry->posted_at, text);
		error_append(text, " ago");
	}
	error_append(text, ": %s", tutti_status_name(entry->status));
}

size_t count_pending(const struct world *world)
{
	size_t count = 0;

	runtime_start_deferred(world->runtime);
	LIST_EACH(at, &world->runtime->pending)
		count += op_of(OWNER(at, tutti_future, link)) != NULL;
	return count;
}

static void dump_pending(const struct world *world, size_t count, struct text *text)
{
	size_t shown = 0;

	if (count > PENDING_SHOWN)
		text_add(text, "Pending, the oldest %d:\n", PENDING_SHOWN);
	else if (count)
		text_add(text, "Pending, oldest first:\n");
	LIST_EACH(at, &world->runtime->pending) {
		const struct op *op = op_of(OWNER(at, tutti_future, link));

		if (!op)
			continue;
		if (shown++ == PENDING_SHOWN)
			break;

		struct error line = {.text = ""};
		struct error_info awaited;
		describe_pending(op, 0, &awaited, &line);
		text_add(text, "  %s\n", line.text);
	}
}

static void dump_ended(const struct world *world, struct text *text)
{
	struct journal_entry entry;

	if (world->journal.ended)
		text_add(text, "Ended, newest first:\n");
	for (uint64_t back = 0; journal_recall(&world->journal, back, &entry); back++) {
		struct error line = {.text = ""};

		describe_ended(world, &entry, &line);
		if (entry.error)
			error_append(&line, ": %s", entry.error);
		text_add(text, "  %s\n", line.text);
	}
}

tutti_group *current_group(const struct world *world)
{
	tutti_group *current = world->group;

	LIST_EACH(at, &world->groups) {
		tutti_group *group = OWNER(at, tutti_group, link);

		if (group->context && group->context->overlay == group->context)
			current = group;
	}
	return current;
}

void dump_world(const struct world *world, struct text *text)
{
	struct error who = {.text = ""};
	size_t pending = count_pending(world);

	describe_rank(current_group(world), world->net.rank, &who);
	text_add(text, "Operations of %s: %zu pending, %" PRIu64 " ended, %" PRIu64 " failed\n",
		 who.text, pending, world->journal.ended, world->journal.failed);
	dump_pending(world, pending, text);
	dump_ended(world, text);
}

size_t tutti_dump(const tutti_group *group, char *text, size_t capacity)
{
	struct text dump = {text, text ? capacity : 0, 0};

	if (!group) {
		text_add(&dump, "%s", "");
		error_set(error_last(), TUTTI_INVALID, "tutti_dump: group is NULL");
		return 0;
	}
	runtime_lock(group->runtime);
	if (group->size)
		dump_world(group->world, &dump);
	else
		text_add(&dump, "%s\n", tutti_future_error(world_refusal(group->world)));
	runtime_unlock(group->runtime);
	return dump.length;
}
