/* The journal is a world's flight recorder: the last operations that have ended, and the totals of
 * all. It is always on, so the common case only copies a few words into it. */
#ifndef COLL_GROUP_JOURNAL_H
#define COLL_GROUP_JOURNAL_H

#include "net/wire/frame.h"
#include "runtime/future/future.h"

#include <tutti/messages.h>

struct world;

enum {
	JOURNAL_ENTRIES = 64
};

/* What is told of an operation. */
struct journal_entry {
	const char *group; /* its name; NULL once the group is freed, and `group_name` has a copy */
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

/* An operation that is being watched. */
struct slice {
	int64_t called_at;
	unsigned row; /* for the watcher's own use; it starts as 0 */
};

/* The log and the trace see every operation through this. One that ends on the fast path is only
 * reported as ended. `error` is NULL on success. */
struct watcher {
	void (*called)(struct world *, struct slice *, const struct journal_entry *);
	void (*ended)(struct world *, const struct slice *, const struct journal_entry *,
		      const char *error);
};

struct journal {
	const struct watcher *watcher; /* or NULL */
	uint64_t ended, failed;
	int64_t elapsed_ns;
	uint32_t skip, skipped; /* small operations until the next is timed, and since the last */
	uint64_t timed;
	int64_t last_ns;     /* what the last of those took */
	struct trace *trace; /* or NULL */
	struct journal_entry entries[JOURNAL_ENTRIES];
};

/* Enters an operation that has ended. That is all for an unnamed collective that has succeeded. */
static inline struct journal_entry *journal_add(struct journal *journal, const char *group,
						uint64_t sequence,
						const struct signature *signature,
						int64_t posted_at)
{
	struct journal_entry *entry = &journal->entries[journal->ended++ % JOURNAL_ENTRIES];

	entry->group = group;
	entry->sequence = sequence;
	entry->posted_at = posted_at;
	entry->signature = *signature;
	entry->noted = false;
	return entry;
}

/* Fills in the rest of an entry, as for a success. `name` and `message` may be NULL. */
void entry_annotate(struct journal_entry *entry, const tutti_future *future, const char *name,
		    const tutti_message *message);

/* The group with this `name` field is about to be freed. */
void journal_forget(struct journal *journal, const char *group);
void journal_free(struct journal *journal);

/* The operation that ended `back` before the last, or false if that is not known. */
bool journal_recall(const struct journal *journal, uint64_t back, struct journal_entry *entry);

/* Appends "allreduce #12 'gradients' on group 'world' (1024 f32, sum)". */
void entry_describe(const struct journal_entry *entry, struct error *text);

#endif
