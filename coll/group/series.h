/* The counters behind the metrics. Each group counts its own operations, by kind. A series adds up
 * the groups that have one label, and outlives them, so that no exported counter ever falls. */
#ifndef COLL_GROUP_SERIES_H
#define COLL_GROUP_SERIES_H

#include "coll/kinds.h"

#include <tutti/observe.h>

enum {
	SERIES_MAX = 256 /* further labels share the series `other`, whose label is empty */
};

struct kind_metrics {
	uint64_t ended, bytes, failed;
	/* Only a sample of small operations is timed: see coll/run/accounting.h. */
	uint32_t skip;    /* operations until the next sample */
	uint32_t untimed; /* those that have ended, and are not in the histogram yet */
	uint64_t samples;
	bool slow;         /* the last sample was, so the next operation is timed too */
	int64_t sample_ns; /* the duration of the last one that can stand for others */
	int64_t elapsed_ns;
	/* Operations that end inside their calls are left out, and count as taking no time. */
	uint64_t latency[TUTTI_LATENCY_BUCKETS];
};

struct series {
	struct series *next;
	char label[TUTTI_NAME_MAX + 1];
	tutti_metrics released[KINDS]; /* of the groups that are gone */
	tutti_metrics all[KINDS];      /* as of the last metrics_collect */
};

struct metrics {
	struct series *first; /* oldest first */
	unsigned count;
	struct series other;
};

#endif
