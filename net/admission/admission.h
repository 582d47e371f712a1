/* A member's side of admission. The member that a newcomer has reached is its sponsor. The sponsor
 * tells the others that a process is waiting, puts it into its vote in the next grow or recover,
 * and sends it a welcome once the new group exists. */
#ifndef NET_ADMISSION_ADMISSION_H
#define NET_ADMISSION_ADMISSION_H

#include "net/fault/agreement.h"

/* Starts to accept newcomers, if the job is elastic and that has not begun. Returns false if memory
 * has run out. */
bool admission_start(struct net *net);
/* Sends the waiting processes away, and stops listening. It may be called again. */
void admission_stop(struct net *net);

/* Adds the waiting processes to a vote, apart from those that are in another voter's. */
void admission_offer(const struct context *context, const struct voter *voter, struct tally *vote);
/* Call this when the voter's call has ended. `made` is the new group's context, or NULL. */
void admission_settle(struct net *net, const struct voter *voter, const struct context *made);

#endif
