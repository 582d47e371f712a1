/* The journal is a world's flight recorder. It keeps the last operations that have ended, and
 * totals for all operations. It is always on, so in the common case it only copies a few words. */
#ifndef COLL_GROUP_JOURNAL_H
#define COLL_GROUP_JOURNAL_H

#include "net/wire/frame.h"
#include "runtime/future/future.h"

#include <tutti/messages.h>

struct world;

enum {
	JOURNAL_ENTRIES = 64
};

/* The record of one operation. */
struct journal_entry {
	/* The group's name. It becomes NULL when the group is freed, and `group_name` then has a
	 * copy. */
	const char *group;
	uint64_t sequence;
	int64_t posted_at; /* 0 if it ended inside its call */
	struct signature signature;
	/* If this is false, the operation was an unnamed collective that succeeded, and the fields
	 * below are stale. */
	bool noted;

	bool described; /* its arguments were valid, and are in `signature` */
	tutti_kind kind;
	tutti_status status;
	int peer; /* this and `tag` apply to a send or a recv */
	uint64_t tag;
	char *error; /* the journal's own copy, or NULL */
	char name[TUTTI_NAME_MAX + 1];
	char group_name[TUTTI_NAME_MAX + 1];
};

/* What the watcher keeps for one pending operation. */
struct slice {
	int64_t called_at;
	unsigned row; /* for the watcher's own use; it starts as 0 */
};

/* The callbacks through which the log and the trace see every operation. An operation that ends on
 * the fast path gets only `ended`. `error` is NULL on success. */
struct watcher {
	void (*called)(struct world *, struct slice *, const struct journal_entry *);
	void (*ended)(struct world *, const struct slice *, const struct journal_entry *,
		      const char *error);
};

struct journal {
	const struct watcher *watcher; /* or NULL */
	uint64_t ended, failed;
	int64_t elapsed_ns;
	struct trace *trace; /* or NULL */
	struct journal_entry entries[JOURNAL_ENTRIES];
};

/* Records an operation that has ended. Unless it is an unnamed collective that has succeeded, call
 * entry_annotate next. */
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

/* Call this before freeing a group, with a pointer to the group's `name` field. */
void journal_forget(struct journal *journal, const char *group);
void journal_free(struct journal *journal);

/* Gets the operation that ended `back` places before the last one. Returns false if the journal
 * does not have it. */
bool journal_recall(const struct journal *journal, uint64_t back, struct journal_entry *entry);

/* Appends "allreduce #12 'gradients' on group 'world' (1024 f32, sum)". */
void entry_describe(const struct journal_entry *entry, struct error *text);

#endif
