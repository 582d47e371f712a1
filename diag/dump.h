/* Describes a world's pending and recent operations in words. Call with the runtime's lock held. */
#ifndef DIAG_DUMP_H
#define DIAG_DUMP_H

#include "coll/run/run.h"
#include "runtime/base/text.h"

/* Appends the operation, its age and the ranks that it waits for, which it also puts in `awaited`.
 * With the `round` of a straggler query, it can tell who has not called a collective. With 0, it
 * names the peers whose data is outstanding. */
void describe_pending(const struct op *op, uint32_t round, struct error_info *awaited,
		      struct error *text);
void describe_ended(const struct world *world, const struct journal_entry *entry,
		    struct error *text);
size_t count_pending(const struct world *world);
void dump_world(const struct world *world, struct text *text);

/* The group that stands for the job now: the newest that a grow or a recover has made, or else the
 * world. Its ranks mean the same to all its members, which world ranks may not. */
tutti_group *current_group(const struct world *world);

#endif
