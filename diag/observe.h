/* What a world does so that it can be seen: the log, the trace, the counters and the status server.
 */
#ifndef DIAG_OBSERVE_H
#define DIAG_OBSERVE_H

#include "coll/run/run.h"
#include "diag/status_server.h"
#include "runtime/base/text.h"

/* Before the world joins, so that a bad directory is refused at once. */
tutti_status observe_check(const struct settings *settings, struct error *error);
/* Once it has joined. */
tutti_status observe_start(struct world *world, struct error *error);
/* After its groups are freed, whether or not it has started. */
void observe_stop(struct world *world);

/* dump.c */

/* Whom a pending operation waits for. With the `round` of a straggler query it can tell who has not
 * called a collective. Without one, it names the peers whose data is outstanding. */
void awaited_by(const struct op *op, uint32_t round, struct error_info *awaited);
/* Appends the operation, its age and whom it waits for. */
void describe_pending(const struct op *op, const struct error_info *awaited, struct error *text);
void describe_ended(const struct world *world, const struct journal_entry *entry,
		    struct error *text);
size_t count_pending(const struct world *world);
void dump_world(const struct world *world, struct text *text);

/* standing.c */

void answer_inquiry(struct inquiry *inquiry);

#endif
