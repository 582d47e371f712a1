/* Groups of ranks, their shared memory and their pending work. Groups are independent of each
 * other, and share their world's runtime and links. */
#ifndef TUTTI_GROUP_H
#define TUTTI_GROUP_H

#include <tutti/base.h>

/* Ranks. */

/* This rank's number in the group, from 0. TUTTI_NO_RANK for NULL, and until init has succeeded. */
TUTTI_API int tutti_rank(const tutti_group *group);

/* The number of ranks, lost ones included. -1 for NULL, and 0 until init has succeeded. */
TUTTI_API int tutti_size(const tutti_group *group);

/* The number in `to` of the rank that is `rank` in `from`. TUTTI_NO_RANK if it is not in both, if
 * they belong to different worlds, and for NULL. */
TUTTI_API int tutti_group_translate(const tutti_group *from, int rank, const tutti_group *to);

/* Making groups. `*out` is set when the future is done: to the new group, which is the caller's
 * until tutti_group_release, or to NULL on a rank that is no member and after a failure.
 * `options.name` names the group. It starts with its parent's timeout and other settings. */

/* A collective of `parent`: every rank passes the same list of different ranks, whose order is the
 * new rank order. */
TUTTI_API tutti_future *tutti_group_create(tutti_group *parent, const int *ranks, size_t n,
					   tutti_group **out, const tutti_options *options);

#define TUTTI_NO_COLOR (-1) /* as a color: join no group */

/* A collective of `parent`: ranks of one color form a group, ordered by key and then by their old
 * rank. A color is 0 or more, or TUTTI_NO_COLOR. */
TUTTI_API tutti_future *tutti_group_split(tutti_group *parent, int color, int key,
					  tutti_group **out, const tutti_options *options);

/* Like tutti_group_create, but only the listed ranks call it, and it sends nothing. Calls match by
 * list and `options.name`, and those that share both match in call order. TUTTI_INVALID on a rank
 * that is not listed. */
TUTTI_API tutti_future *tutti_group_join(tutti_group *parent, const int *ranks, size_t n,
					 tutti_group **out, const tutti_options *options);

/* Gives up a subgroup, on this rank only. Its pending work goes on. The world is ignored. */
TUTTI_API void tutti_group_release(tutti_group *group);

/* Surviving a loss. Every rank that is still there calls agree and shrink in the same order, and
 * all that get an answer get the same one, even if more ranks are lost meanwhile. They are outside
 * the order of the group's collectives, work after a mismatch too, and do not take `options.after`.
 * They end with TUTTI_PEER_LOST only if the others count this rank as lost, or for want of a
 * majority. */

/* Makes a group of the survivors, in their old order, and sets `*out` as tutti_group_create does. A
 * rank that is lost while it runs may still be among them. If it is aborted or times out on one
 * rank, it fails on the others too, and every rank on which it has failed can call it again. */
TUTTI_API tutti_future *tutti_group_shrink(tutti_group *group, tutti_group **out,
					   const tutti_options *options);

/* Sets `*flag` to the AND of the survivors' flags, when the future succeeds. An abort or a timeout
 * ends only this rank's wait: its flag still counts. */
TUTTI_API tutti_future *tutti_agree(tutti_group *group, bool *flag, const tutti_options *options);

/* By default agree and shrink need a majority, so that at most one side of a partition goes on:
 * more than half of the group's ranks, or exactly half with the lowest rank among them. Ranks that
 * are known to have died or finalized are left out of that count. A side on which every rank has
 * passed false goes on without a majority. */
TUTTI_API tutti_status tutti_group_require_majority(tutti_group *group, bool required);

/* Names and timeouts. Each rank has its own. */

/* The name, which appears in every error about the group and lives as long as it. "" for NULL. */
TUTTI_API const char *tutti_group_name(const tutti_group *group);

#define TUTTI_DESCRIPTION_MAX 127 /* bytes in a group's description */

/* The description, which lives until it is set again. "" at first, and for NULL. */
TUTTI_API const char *tutti_group_description(const tutti_group *group);

/* Sets a text that follows the group's name in errors. TUTTI_INVALID if it is too long. */
TUTTI_API tutti_status tutti_group_set_description(tutti_group *group, const char *description);

/* The default timeout of collectives and sends, in milliseconds, or TUTTI_FOREVER. 0 for NULL. */
TUTTI_API int64_t tutti_group_timeout(const tutti_group *group);

/* Sets that timeout for later calls. `ms` is positive, or TUTTI_FOREVER. */
TUTTI_API tutti_status tutti_group_set_timeout(tutti_group *group, int64_t ms);

/* Memory. `group` is any group of the world. */

/* Zeroed, page-aligned memory that peers on this host read in place, which saves a copy. Any
 * operation of the same world takes it, on some ranks or on all. It lives until tutti_free or
 * tutti_finalize. A forked child gets its own copy, which fork makes at once. NULL on failure, with
 * tutti_last_error set. */
TUTTI_API void *tutti_alloc(tutti_group *group, size_t bytes);

/* Frees memory from tutti_alloc, which no pending operation may be using. NULL is ignored, and so
 * is any other pointer, with a warning in the log. */
TUTTI_API void tutti_free(tutti_group *group, void *memory);

/* The number of pending operations, on any group of the world, that read or write any of the
 * `bytes` at `memory`. If `memory` is NULL, all pending operations. 0 for a NULL group. */
TUTTI_API size_t tutti_pending(const tutti_group *group, const void *memory, size_t bytes);

/* tutti_all of the operations that tutti_pending would count now, and of the earlier ones on that
 * memory whose failure the program has not been told of yet. */
TUTTI_API tutti_future *tutti_quiesce(tutti_group *group, const void *memory, size_t bytes);

#endif
