/* Lets the ranks of a group agree, once, on what their links have measured. Algorithms are chosen
 * from that, so all ranks must begin to use it with the same collective.
 *
 * The exchange has a context of its own, where no abort or timeout reaches it. It fails only if a
 * member is lost, has left or has released the group, and the group then has no use anyway. */
#ifndef COLL_GROUP_MEASUREMENT_H
#define COLL_GROUP_MEASUREMENT_H

#include "net/p2p/context.h"

struct measurement;

/* Whether the context's members are on more than one machine. It is the same on all of them. */
bool measurement_applies(const struct context *context);

/* Starts the exchange. A task calls `done` at its end. NULL if memory has run out. */
struct measurement *measurement_start(struct context *context, void (*done)(void *arg), void *arg);

bool measurement_is_pending(const struct measurement *measurement);
/* NULL unless the exchange has failed. */
const struct error_info *measurement_error(const struct measurement *measurement);
/* The longest round trip of any link, and the largest bandwidth-delay product of any rank. */
struct link_path measurement_result(const struct measurement *measurement);

/* Tells the members that still wait for this rank to stop. `measurement` is NULL if it has never
 * started. */
void measurement_free(struct measurement *measurement, struct context *context);

#endif
