/* The fast path finishes a small operation inside its call, where that needs no waiting: no struct
 * op, timer or transfer is made. It posts the same frames as the plan's algorithm, and succeeds if
 * every frame that it needs is next in its link after a short spin. Otherwise it has consumed and
 * written nothing, and the caller submits the operation. So it never fails or reports an error.
 *
 * Both functions return a future that has succeeded, or NULL. They are called under the lock, and
 * `devices` is what backend_is_present has said. */
#ifndef COLL_RUN_FAST_PATH_H
#define COLL_RUN_FAST_PATH_H

#include "coll/run/planner.h"

/* For a plan that is `fast`. If it gets as far as sending, `*sent` has a bit for this rank and one
 * for each rank that has been sent its block. */
tutti_future *fast_collective(tutti_group *group, const struct cached_plan *plan, const void *in,
			      void *out, const tutti_options *options, bool devices,
			      unsigned *sent);

/* For a send or a recv. `*sent` becomes 1 if it has spun in vain. */
tutti_future *fast_message(tutti_group *group, const tutti_message *message,
			   const tutti_options *options, bool devices, unsigned *sent);

#endif
