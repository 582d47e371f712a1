/* Negotiations: how the ranks of a collective find out whether all of them want to run it another
 * way, at no cost to those that do not.
 *
 * A rank that does opens its call with `negotiation` in the signature, and exchanges messages in
 * which it sends at least to the next rank. A rank without the bit answers any such frame with a
 * probe, and a rank with it concedes at the first frame without: it clears the bit, tells its
 * neighbours, and goes on as they do. So an exchange that needs a word from everybody ends only if
 * all have the bit. */
#ifndef GPU_NCCL_NEGOTIATION_H
#define GPU_NCCL_NEGOTIATION_H

#include "net/p2p/context.h"

/* The steps of a negotiation's messages start here, far from the first steps of an algorithm. */
#define NEGOTIATION_STEP 0x80000000U

/* Schedules call->conceded. Harmless without the bit. */
void negotiation_concede(struct call *call);
/* Cancels the messages of a call that has conceded, before it posts others. */
void negotiation_withdraw(struct call *call);

extern const struct negotiator nccl_negotiator;

#endif
