/* Groups of ranks, shared memory, and pending work. Operations on different groups are independent,
 * but all groups share their world's runtime and connections. */
#ifndef TUTTI_GROUP_H
#define TUTTI_GROUP_H

#include <tutti/base.h>

/* Ranks. */

/* Returns this process's rank in the group, counted from 0. It returns TUTTI_NO_RANK if `group` is
 * NULL or init has not succeeded yet. */
TUTTI_API int tutti_rank(const tutti_group *group);

/* Returns the number of ranks in the group, including lost ones. It returns -1 if `group` is NULL,
 * and 0 if init has not succeeded yet. */
TUTTI_API int tutti_size(const tutti_group *group);

/* Converts `rank` from its number in `from` to its number in `to`. It returns TUTTI_NO_RANK if the
 * rank is not in both groups, if they belong to different worlds, or if either is NULL. */
TUTTI_API int tutti_group_translate(const tutti_group *from, int rank, const tutti_group *to);

/* Creating groups. When the future is done, `*out` is the new group, which the caller frees with
 * tutti_group_release. It is NULL on a rank that is not a member, and after a failure.
 * `options.name` names the group, which inherits its parent's timeout and other settings. */

/* Creates a group of the listed ranks, numbered in the order of the list. This is a collective of
 * `parent`, in which every rank passes the same list, without duplicates. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_create(tutti_group *parent, const int *ranks,
							   size_t n, tutti_group **out,
							   const tutti_options *options);

#define TUTTI_NO_COLOR (-1) /* the color of a rank that joins no group */

/* Creates one group for each color, in which the ranks are ordered by key and then by their rank in
 * `parent`. This is a collective of `parent`. A color is 0 or more, or TUTTI_NO_COLOR. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_split(tutti_group *parent, int color, int key,
							  tutti_group **out,
							  const tutti_options *options);

/* Creates a group like tutti_group_create, but only the listed ranks call it, and it needs no
 * communication. Calls on different ranks match if they have the same list and `options.name`, and
 * several such calls match in order. It fails with TUTTI_INVALID on a rank that is not listed. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_join(tutti_group *parent, const int *ranks,
							 size_t n, tutti_group **out,
							 const tutti_options *options);

/* Releases a subgroup, on this rank only. Its pending operations continue. Passing the world has no
 * effect. */
TUTTI_API void tutti_group_release(tutti_group *group);

/* Surviving a loss. Every surviving rank must call tutti_agree and tutti_group_shrink in the same
 * order. All ranks that get a result get the same result, even if more ranks are lost in the
 * meantime. These calls are not ordered with the group's collectives, also work after a mismatch,
 * and do not accept `options.after`. They fail with TUTTI_PEER_LOST only if the other ranks count
 * this rank as lost, or if there is no majority. */

/* Creates a group of the surviving ranks, in their old order, and sets `*out` as tutti_group_create
 * does. A rank that is lost during the call may still be in the new group. If the call is aborted
 * or times out on one rank, it fails on the others too, and every rank on which it failed can call
 * it again. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_group_shrink(tutti_group *group, tutti_group **out,
							   const tutti_options *options);

/* Sets `*flag` to the AND of the surviving ranks' flags when the future succeeds. After an abort or
 * a timeout, only this rank stops waiting, and its flag still counts. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_agree(tutti_group *group, bool *flag,
						    const tutti_options *options);

/* Sets whether agree and shrink need a majority. By default they do, so that at most one side of a
 * network partition continues. A majority is more than half of the group's ranks, or exactly half
 * including the lowest rank. Ranks that are known to have died or finalized are not counted. A side
 * continues without a majority only if all of its ranks have passed false. */
TUTTI_API tutti_status tutti_group_require_majority(tutti_group *group, bool required);

/* Names and timeouts. These settings are local to each rank. */

/* Returns the group's name, which appears in every error message about the group. The string is
 * valid as long as the group, and is "" if `group` is NULL. */
TUTTI_API const char *tutti_group_name(const tutti_group *group);

#define TUTTI_DESCRIPTION_MAX 127 /* the longest description of a group, in bytes */

/* Returns the group's description, which is valid until it is set again. It is "" if none was set
 * or `group` is NULL. */
TUTTI_API const char *tutti_group_description(const tutti_group *group);

/* Sets a description that follows the group's name in error messages. It returns TUTTI_INVALID if
 * the description is too long. */
TUTTI_API tutti_status tutti_group_set_description(tutti_group *group, const char *description);

/* Returns the default timeout of the group's collectives and sends, in milliseconds, or
 * TUTTI_FOREVER. It returns 0 if `group` is NULL. */
TUTTI_API int64_t tutti_group_timeout(const tutti_group *group);

/* Sets the default timeout of later collectives and sends. `ms` is positive, or TUTTI_FOREVER. */
TUTTI_API tutti_status tutti_group_set_timeout(tutti_group *group, int64_t ms);

/* Compression. */

/* Sets the compression of later calls that can be compressed, and whose options name none. Every
 * rank must set the same one, at the same place in the order of its collectives. That includes a
 * process that joins a running job. */
TUTTI_API tutti_status tutti_group_set_compression(tutti_group *group,
						   tutti_compression compression);

/* Memory. `group` may be any group of the world. */

/* Allocates zeroed, page-aligned memory that peers on this host can read directly, which saves a
 * copy. Any operation of the same world accepts it, whether or not the other ranks use such memory.
 * It is valid until tutti_free or tutti_finalize. A forked child gets a private copy, which is made
 * during the fork. On failure it returns NULL and sets tutti_last_error. */
TUTTI_API void *tutti_alloc(tutti_group *group, size_t bytes);

/* Frees memory from tutti_alloc. No pending operation may be using it. NULL is ignored, and any
 * other pointer that is not from tutti_alloc is ignored with a warning in the log. */
TUTTI_API void tutti_free(tutti_group *group, void *memory);

/* Returns the number of pending operations, on any group of the world, that read or write any of
 * the `bytes` at `memory`. If `memory` is NULL, it counts all pending operations. It returns 0 if
 * `group` is NULL. */
TUTTI_API size_t tutti_pending(const tutti_group *group, const void *memory, size_t bytes);

/* Returns a future that waits, like tutti_all, for the operations that tutti_pending would count
 * now. It also fails if an earlier operation on that memory has failed and the program has not seen
 * that failure yet. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_quiesce(tutti_group *group, const void *memory,
						      size_t bytes);

#endif
