/* A world's journal: the last operations that have ended, and the totals of all. It is always on,
 * so the common case, in diag/observe.h, only copies a few words into it. */
#ifndef DIAG_JOURNAL_H
#define DIAG_JOURNAL_H

#include "net/wire/frame.h"
#include "runtime/base/error.h"

#include <tutti/messages.h>

struct op;

enum {
	JOURNAL_ENTRIES = 64
};

/* What is told of an operation. */
struct entry {
	const tutti_group *group; /* NULL once it is freed, and `group_name` stands in */
	uint64_t sequence;
	int64_t posted_at; /* 0 if it ended inside its call */
	struct signature signature;
	bool noted; /* without it the rest is stale: it was a collective, unnamed, and succeeded */

	bool described; /* its arguments were sound, and the signature has them */
	tutti_kind kind;
	tutti_status status;
	int peer; /* of a send or a recv, as is the tag */
	uint64_t tag;
	char *error; /* the journal's own copy, or NULL */
	char name[TUTTI_NAME_MAX + 1];
	char group_name[TUTTI_NAME_MAX + 1];
};

struct journal {
	bool watching; /* the log or the trace wants every operation */
	uint64_t ended, failed;
	int64_t elapsed_ns;
	uint32_t skip, skipped; /* small operations until the next is timed, and since the last */
	uint64_t timed;
	int64_t last_ns;     /* what the last of those took */
	struct trace *trace; /* or NULL */
	struct entry entries[JOURNAL_ENTRIES];
};

/* The rare cases of diag/observe.h. */
void journal_watch(struct op *op);
void journal_note(struct op *op, struct entry *entry, tutti_status status, const char *message);
/* For a send or a recv that has succeeded without a record. */
void journal_note_message(struct entry *entry, const tutti_message *message,
			  const tutti_future *future);
void journal_start_timing(struct journal *journal, struct op *op, bool sampled);
void journal_stop_timing(struct journal *journal, const struct op *op);

/* The group is about to be freed. */
void journal_forget(struct journal *journal, const tutti_group *group);
void journal_free(struct journal *journal);

/* The operation that ended `back` before the last, or false if that is not known. */
bool journal_recall(const struct journal *journal, uint64_t back, struct entry *entry);

/* Of an operation that has not ended. */
void entry_of(const struct op *op, struct entry *entry);

/* Appends "allreduce #12 'gradients' on group 'world' (1024 f32, sum)". */
void entry_describe(const struct entry *entry, struct error *text);

#endif
