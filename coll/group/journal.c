/* Fills in, recalls and describes the entries of the journal. */
#include "coll/group/journal.h"

#include "coll/kinds.h"
#include "runtime/base/span.h"

#include <inttypes.h>
#include <string.h>

void entry_annotate(struct journal_entry *entry, const tutti_future *future, const char *name,
		    const tutti_message *message)
{
	entry->noted = true;
	entry->described = message || (entry->sequence && entry->signature.kind);
	entry->kind = future->kind;
	entry->status = TUTTI_OK;
	entry->name[0] = '\0';
	if (name)
		memcpy(entry->name, name, strlen(name) + 1);
	if (entry->error)
		memory_free(entry->error);
	entry->error = NULL;
	if (!message)
		return;

	bool received = future->kind == TUTTI_KIND_RECV && future->source >= 0;
	entry->peer = received ? future->source : message->peer;
	entry->tag = message->tag;
	entry->signature = (struct signature){.count = received ? future->count : message->count,
					      .type = message->type};
}

void journal_forget(struct journal *journal, const char *group)
{
	for (struct journal_entry *at = journal->entries; at < journal->entries + JOURNAL_ENTRIES;
	     at++) {
		if (at->group != group)
			continue;
		memcpy(at->group_name, group, sizeof(at->group_name));
		at->group = NULL;
	}
}

void journal_free(struct journal *journal)
{
	for (size_t i = 0; i < JOURNAL_ENTRIES; i++)
		memory_free(journal->entries[i].error);
}

bool journal_recall(const struct journal *journal, uint64_t back, struct journal_entry *entry)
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

static bool is_message(const struct journal_entry *entry)
{
	return entry->described &&
	       (entry->kind == TUTTI_KIND_SEND || entry->kind == TUTTI_KIND_RECV);
}

static void describe_arguments(const struct journal_entry *entry, struct error *text)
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

void entry_describe(const struct journal_entry *entry, struct error *text)
{
	struct error arguments = {.text = ""};

	error_append(text, "%s", tutti_kind_name(entry->kind));
	if (entry->sequence)
		error_append(text, " #%" PRIu64, entry->sequence);
	if (entry->name[0])
		error_append(text, " '%s'", entry->name);
	if (is_message(entry) && entry->peer == TUTTI_ANY_SOURCE)
		error_append(text, " from any rank with tag %" PRIu64, entry->tag);
	else if (is_message(entry) && entry->peer == TUTTI_NULL_PEER)
		error_append(text, " (null peer) with tag %" PRIu64, entry->tag);
	else if (is_message(entry))
		error_append(text, " %s rank %d with tag %" PRIu64,
			     entry->kind == TUTTI_KIND_SEND ? "to" : "from", entry->peer,
			     entry->tag);
	error_append(text, " on group '%s'", entry->group ? entry->group : entry->group_name);
	describe_arguments(entry, &arguments);
	if (arguments.text[0])
		error_append(text, " (%s)", arguments.text);
}
