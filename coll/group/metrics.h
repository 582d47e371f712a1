/* Adds up the counters of series.h. */
#ifndef COLL_GROUP_METRICS_H
#define COLL_GROUP_METRICS_H

#include "coll/group/world.h"

/* Enters `count` operations that took `ns` each in the histogram, and in the world's total. */
void metrics_add_latency(struct world *world, struct kind_metrics *kind, int64_t ns,
			 uint64_t count);

/* Adds the group's metrics of one kind to `sum`. */
void metrics_add(tutti_metrics *sum, tutti_group *group, tutti_kind which);

/* Brings `all` of every series up to date. */
void metrics_collect(struct world *world);

/* Call this before freeing a group. */
void metrics_retire(tutti_group *group);
void metrics_free(struct metrics *metrics);

#endif
