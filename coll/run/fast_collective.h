/* The fast path (see fast_path.h) of collectives that are a single exchange within one host. */
#ifndef COLL_RUN_FAST_COLLECTIVE_H
#define COLL_RUN_FAST_COLLECTIVE_H

#include "coll/run/planner.h"

/* For a plan that is `fast`. If it gets as far as sending, `*sent` has a bit for this rank and one
 * for each rank that has been sent its block. */
tutti_future *fast_collective(tutti_group *group, const struct cached_plan *plan, const void *in,
			      void *out, const tutti_options *options, bool devices,
			      unsigned *sent);

/* The same for an uneven form, which uses the plan of an even call with its largest count. A side
 * that is not cut into blocks ignores its counts. The arguments need not have been checked. */
tutti_future *fast_uneven(tutti_group *group, struct plan_key key, const void *in,
			  const size_t *in_counts, void *out, const size_t *out_counts,
			  const tutti_options *options, bool devices, unsigned *sent);

#endif
