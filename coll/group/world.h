/* A world, and the groups in it. */
#ifndef COLL_GROUP_WORLD_H
#define COLL_GROUP_WORLD_H

#include "coll/backend.h"
#include "coll/group/hosts.h"
#include "coll/group/journal.h"
#include "runtime/future/future.h"

#include <tutti/tutti.h>

struct tutti_group {
	struct world *world;
	tutti_runtime *runtime;
	struct context *context;
	int rank, size;
	struct hosts *hosts;
	bool one_host;             /* all its ranks share memory, which they all know */
	struct cached_plan *plans; /* NULL until the first plain collective */
	bool needs_quorum;
	bool launches_unchecked; /* see tutti_group_check_launches */
	_Atomic tutti_backend backend;
	struct device_group *device; /* a back end's, or NULL */
	unsigned references;         /* the user's, and one for each pending operation */
	uint32_t query;              /* the round that the doctor's last enquiry called, or 0 */
	int64_t timeout_ms;
	struct list collectives; /* pending, in call order */
	struct list joins;       /* its entries in the world's `join_counts` */
	struct list link;        /* in the world's list */
	char name[TUTTI_NAME_MAX + 1];
	char description[TUTTI_DESCRIPTION_MAX + 1];
};

/* How many groups tutti_group_join has made from one parent with one list and name. */
struct join_count {
	struct table_entry entry;
	struct list link;
	uint64_t count;
};

enum {
	/* Past this many, further ones are reported as the first, for all memory between them. */
	FAILURES_MAX = 256
};

struct interval {
	uintptr_t start, end;
};

struct failure {
	tutti_future *future;
	struct interval hull;
	struct interval *intervals; /* the exact ones, or NULL if `hull` has to do */
	size_t interval_count;
	bool stands_for_more; /* so it is reported even if its own future has been seen */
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
	WORLD_OPEN,   /* only now does it take operations */
	WORLD_FAILED, /* to join, and its net is freed */
	WORLD_LEAVING,
};

struct world {
	tutti_runtime *runtime;
	enum world_state state;
	struct net net;
	/* The futures of init and finalize. The second is made with the first, so that finalize
	 * cannot run out of memory, and is in no list until it starts. */
	struct world_future *init, *finalize;

	tutti_group *group;
	size_t cache_share; /* of this rank, in bytes. Results of more go past the cache. */
	struct list groups;
	struct table join_counts;
	struct failures failures;
	const struct backend *backend;
	struct device_world *device; /* a back end's, or NULL */
	struct status_server *status_server;
	struct journal journal;
	struct user_op *user_ops[USER_OPS];
};

/* A group without ranks, or NULL. */
tutti_group *group_new_empty(struct world *world, const char *name, int64_t timeout_ms);
/* Both take over one use of the context, unless memory has run out. */
bool group_set_context(tutti_group *group, struct context *context);
tutti_group *group_new(struct world *world, struct context *context, const char *name,
		       int64_t timeout_ms);
void group_free(tutti_group *group);

/* What a world that is not open answers. */
static inline tutti_future *world_refusal(const struct world *world)
{
	return future_constant(world->state == WORLD_LEAVING ? FAILURE_CLOSED : FAILURE_NOT_JOINED);
}

static inline void group_drop(tutti_group *group)
{
	if (--group->references == 0)
		group_free(group);
}

#endif
