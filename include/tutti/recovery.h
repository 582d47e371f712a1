/* Recovering from a failure, and admitting new processes to a running job. */
#ifndef TUTTI_RECOVERY_H
#define TUTTI_RECOVERY_H

#include <tutti/base.h>

#define TUTTI_REASON_MAX 383 /* the most bytes of a reason that are kept */
#define TUTTI_HOST_MAX 47    /* the most bytes of a host's name that are kept */

/* Calls that any one rank makes. `reason` may be NULL. A long one is cut short. */

/* Makes every pending and later collective and message of the group fail on all ranks, with
 * TUTTI_ABORTED and a message that has this rank and `reason`. Messages that have not been received
 * yet are dropped. Agree, shrink and recover still work, and other groups are not affected. */
TUTTI_API tutti_status tutti_group_revoke(tutti_group *group, const char *reason);

/* Makes `rank` count as lost on all ranks and in all groups, whether or not it is running. If it
 * runs, its operations fail with a message that has `reason`. If it is stopped, it is not known to
 * be dead, so the others go on only if they are a majority. A rank may evict itself. */
TUTTI_API tutti_status tutti_group_evict(tutti_group *group, int rank, const char *reason);

/* Returns a future that succeeds once the group should be recovered or grown: a member is lost or
 * has finalized, a process is waiting to join, or some rank has revoked or grown the group. It has
 * no timeout, and finalize aborts it. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_changed(tutti_group *group);

/* Calls that make a new group. They set `*out` as tutti_group_create does, and the new group keeps
 * the old one's name unless `options.name` is set. They are ordered with tutti_agree and
 * tutti_group_shrink, and need the same majority. Each admits at most 32 processes, and no more
 * than there are survivors. If more are waiting, tutti_group_changed succeeds on the new group. */

/* Creates a group of the members in their order, followed by the processes that are waiting to
 * join, if any. Every member calls it. It fails with TUTTI_PEER_LOST if a member is lost. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_grow(tutti_group *group, tutti_group **out,
							 const tutti_options *options);

/* Revokes the group, and creates a group of the survivors in their old order, followed by the
 * processes that are waiting to join. Every survivor calls it. An agree, shrink or grow that
 * another rank has called in its place fails with TUTTI_ABORTED, and this call waits for that rank.
 *
 * When the timeout ends, the ranks that have not called it or do not answer are evicted, and the
 * timeout starts again. It fails with TUTTI_TIMEOUT if the other ranks would be no majority, and
 * with TUTTI_PEER_LOST if the job has gone on without this rank or cannot go on. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_recover(tutti_group *group, tutti_group **out,
							    const tutti_options *options);

/* Queries. */

/* Returns true if this process was admitted to a running job, and so did not start it. It returns
 * false if `group` is NULL. */
TUTTI_API bool tutti_joined_late(const tutti_group *group);

/* Returns how many ranks a failed future's message blames, which is at most 8, and writes up to
 * `capacity` of them to `ranks`. They are numbered as in the operation's group. It returns 0 for a
 * future that is NULL, is pending or has succeeded. */
TUTTI_API size_t tutti_future_culprits(const tutti_future *future, int *ranks, size_t capacity);

/* Whether a member is still in the job. */
typedef enum tutti_member_state {
	TUTTI_MEMBER_ALIVE = 0, /* as far as this rank knows */
	TUTTI_MEMBER_LOST = 1,
	TUTTI_MEMBER_EVICTED = 2,
	TUTTI_MEMBER_FINALIZED = 3,
} tutti_member_state;

/* What this rank knows about a member of a group. */
typedef struct tutti_member_info {
	size_t size; /* sizeof(tutti_member_info); the caller sets it */
	tutti_member_state state;
	int pid;
	char host[TUTTI_HOST_MAX + 1];
	char reason[TUTTI_REASON_MAX + 1]; /* why it is lost or evicted, or "" */
} tutti_member_info;

/* Describes `rank` of the group, without communication. */
TUTTI_API tutti_status tutti_group_member(const tutti_group *group, int rank,
					  tutti_member_info *member);

#endif
