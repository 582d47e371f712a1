/* The state of a world, and of the groups in it. */
#ifndef COLL_GROUP_WORLD_H
#define COLL_GROUP_WORLD_H

#include "coll/backend.h"
#include "coll/group/hosts.h"
#include "coll/group/journal.h"
#include "coll/group/series.h"
#include "coll/group/topology.h"
#include "runtime/future/future.h"

#include <sched.h>
#include <tutti/tutti.h>

struct tutti_group {
	struct world *world;
	tutti_runtime *runtime;
	struct context *context;
	int rank, size;
	struct hosts *hosts;
	struct topology *topology, *host_topology; /* over all ranks, and over those of this host */
	bool one_host;                   /* all its ranks share memory; the same on every rank */
	struct cached_plan *plans;       /* NULL until the first plain collective */
	struct measurement *measurement; /* these three are for coll/run/measured.c */
	bool one_machine;
	uint8_t long_path_bits;
	bool yielding;                 /* see group_lock */
	tutti_compression compression; /* see tutti_group_set_compression; 0 for none */
	bool needs_quorum;
	bool launches_unchecked; /* see tutti_group_check_launches */
	_Atomic tutti_backend backend;
	struct device_group *device; /* the backend's state, or NULL */
	unsigned references;         /* the user's, and one for each pending operation */
	uint32_t query;              /* the status server's last straggler query, or 0 */
	int64_t timeout_ms;
	struct list collectives; /* pending, in call order */
	struct list link;        /* in the world's list */
	char name[TUTTI_NAME_MAX + 1];
	char description[TUTTI_DESCRIPTION_MAX + 1];
	struct table join_counts; /* of struct join_count */
	/* For metrics: its name if the user gave one, or its parent's label. */
	char label[TUTTI_NAME_MAX + 1];
	struct series *series; /* of that label; NULL until it is needed */
	struct kind_metrics metrics[KINDS];
};

/* How many groups tutti_group_join has made from one parent with one list and name. */
struct join_count {
	struct table_entry entry;
	uint64_t count;
};

enum {
	/* Past this many, the two oldest failures are merged into one that covers the memory of
	 * both. */
	FAILURES_MAX = 256
};

struct interval {
	uintptr_t start, end;
};

struct failure {
	tutti_future *future;
	struct interval hull;
	struct interval *intervals; /* the exact ranges, or NULL if only `hull` is known */
	size_t interval_count;
	struct strides *strides; /* if not NULL, they replace the intervals */
	/* Other failures were merged into this one, so it is reported even if the program has seen
	 * its future. */
	bool stands_for_more;
};

struct failures {
	size_t count;
	struct failure all[FAILURES_MAX]; /* oldest first */
};

struct user_op {
	tutti_reduction reduction;
	char name[TUTTI_NAME_MAX + 1];
};

enum {
	USER_OPS = TUTTI_LAST_USER_OP - TUTTI_FIRST_USER_OP + 1
};

enum world_state {
	WORLD_JOINING,
	WORLD_OPEN,   /* the only state that accepts operations */
	WORLD_FAILED, /* init has failed, and `net` is freed */
	WORLD_LEAVING,
};

struct world {
	tutti_runtime *runtime;
	enum world_state state;
	struct net net;
	/* The futures of init and finalize. Both are allocated by init, so that finalize cannot run
	 * out of memory. The second is in no list until finalize starts. */
	struct world_future *init, *finalize;

	tutti_group *group;
	/* This rank's share of the last-level cache, in bytes. Larger results are written with
	 * non-temporal stores. */
	size_t cache_share;
	struct list groups;
	struct failures failures;
	const struct backend *backend;
	struct device_world *device; /* the backend's state, or NULL */
	struct status_server *status_server;
	struct journal journal;
	struct user_op *user_ops[USER_OPS];
	struct metrics metrics;
};

/* Returns a group that has no ranks yet, or NULL if memory has run out. */
tutti_group *group_new(struct world *world, const char *name, int64_t timeout_ms);
/* Gives the group its ranks, and one use of the context. Returns false if memory has run out. */
bool group_set_context(tutti_group *group, struct context *context);
void group_free(tutti_group *group);

/* Returns the failed future for an operation on a world that is not open. */
static inline tutti_future *world_refusal(const struct world *world)
{
	return future_constant(world->state == WORLD_LEAVING ? FAILURE_CLOSED : FAILURE_NOT_JOINED);
}

/* Takes the runtime's lock for a call that may need the group's next sequence number. The fast path
 * releases the lock to yield after it has sent frames with that number, so other calls wait for it.
 */
static inline void group_lock(tutti_group *group)
{
	for (runtime_lock(group->runtime); UNLIKELY(group->yielding);
	     runtime_lock(group->runtime)) {
		runtime_unlock(group->runtime);
		sched_yield();
	}
}

static inline void group_drop(tutti_group *group)
{
	if (--group->references == 0)
		group_free(group);
}

#endif
