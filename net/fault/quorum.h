/* The rule by which at most one side of a partition goes on. */
#ifndef NET_FAULT_QUORUM_H
#define NET_FAULT_QUORUM_H

#include "net/fault/agreement.h"

/* How many of the ranks that a tally counts as gone are not known to be dead. */
int quorum_silent(const struct context *context, const struct tally *tally);

/* Whether the ranks that are left outnumber the silent ones, or equal them and have the lowest rank
 * of both. */
bool quorum_holds(const struct context *context, const struct tally *tally);

/* Disowns the silent ranks. A rank has to do that before it counts towards a quorum. */
void quorum_disown_silent(struct context *context, const struct tally *tally);

/* Tells a peer which of the group's ranks this one knows to be dead. */
void quorum_tell_dead(const struct context *context, struct peer *to);

#endif
