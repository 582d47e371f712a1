/* A world, and the groups in it. */
#ifndef COLL_WORLD_H
#define COLL_WORLD_H

#include "coll/hosts.h"
#include "coll/observe/journal.h"
#include "net/desk.h"
#include "runtime/future.h"

#include <tutti/tutti.h>

struct tutti_group {
	struct world *world;
	tutti_runtime *runtime;
	struct channel *channel;
	int rank, size;
	struct hosts *hosts;
	bool one_host; /* all its ranks share memory, which they all know */
	bool needs_majority;
	unsigned references; /* the user's, and one for each pending operation */
	uint32_t roll;       /* the round that the doctor's last enquiry called, or 0 */
	int64_t timeout_ms;
	struct list collectives; /* pending, in call order */
	struct list link;        /* in the world's list */
	char name[TUTTI_NAME_MAX + 1];
	char description[TUTTI_DESCRIPTION_MAX + 1];
};

struct user_op {
	tutti_reduction reduction;
	char name[TUTTI_NAME_MAX + 1];
};

enum {
	USER_OPS = TUTTI_LAST_USER_OP - TUTTI_FIRST_USER_OP + 1
};

struct world {
	tutti_runtime *runtime;
	struct net net;
	tutti_future *passage; /* ends when the net has joined, or left */
	tutti_group *group;
	struct list groups;
	struct desk desk;
	struct journal journal;
	struct user_op *user_ops[USER_OPS];
};

/* Takes over one use of the channel. NULL if memory has run out. */
tutti_group *group_new(struct world *world, struct channel *channel, const char *name,
		       int64_t timeout_ms);
void group_free(tutti_group *group);

static inline void group_drop(tutti_group *group)
{
	if (--group->references == 0)
		group_free(group);
}

#endif
