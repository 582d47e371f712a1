/* Groups of ranks, their shared memory and their pending work. Groups are independent of each
 * other, and share their world's runtime and links. */
#ifndef TUTTI_GROUP_H
#define TUTTI_GROUP_H

#include <tutti/base.h>

#define TUTTI_NO_COLOR (-1)
#define TUTTI_DESCRIPTION_MAX 127 /* bytes */

/* This rank's number in the group, and the number of ranks; -1 for NULL. */
TUTTI_API int tutti_rank(const tutti_group *group);
TUTTI_API int tutti_size(const tutti_group *group);

/* Making groups. *out is set when the future is done: to the new group, or to NULL on a rank that
 * is no member and after a failure. options.name names the group, and it inherits the parent's
 * timeout. */

/* A collective of `parent`: every rank passes the same list, whose order is the new rank order. */
TUTTI_API tutti_future *tutti_group_create(tutti_group *parent, const int *ranks, size_t n,
					   tutti_group **out, const tutti_options *options);

/* A collective of `parent`: ranks of one color form a group, ordered by key and then by their old
 * rank. A color is 0 or more, or TUTTI_NO_COLOR to join none. */
TUTTI_API tutti_future *tutti_group_split(tutti_group *parent, int color, int key,
					  tutti_group **out, const tutti_options *options);

/* Only the listed ranks call it, and it sends nothing. Calls match by list and options.name, and
 * those that share both match in call order. */
TUTTI_API tutti_future *tutti_group_join(tutti_group *parent, const int *ranks, size_t n,
					 tutti_group **out, const tutti_options *options);

/* Surviving a loss. Every rank that is still there calls these two, in the same order, and all that
 * get an answer get the same one, even if more ranks are lost meanwhile. They are outside the order
 * of the group's collectives, work after a mismatch too, and do not take options.after. An abort or
 * a timeout ends only this rank's wait: its call still counts. */

/* The survivors, in their old order. A rank that is lost while it runs may still be among them. */
TUTTI_API tutti_future *tutti_group_shrink(tutti_group *group, tutti_group **out,
					   const tutti_options *options);

/* Sets *flag to the AND of the survivors' flags. */
TUTTI_API tutti_future *tutti_agree(tutti_group *group, bool *flag, const tutti_options *options);

/* If any rank requires it, those two fail with TUTTI_PEER_LOST unless more than half of the group's
 * ranks survive, so that only one side of a partition goes on. New groups inherit it. */
TUTTI_API tutti_status tutti_group_require_majority(tutti_group *group, bool required);

/* Gives up a subgroup. Its pending work goes on. NULL and the world are ignored. */
TUTTI_API void tutti_group_release(tutti_group *group);

/* The number in `to` of the rank that is `rank` in `from`, or TUTTI_NO_RANK. */
TUTTI_API int tutti_group_translate(const tutti_group *from, int rank, const tutti_group *to);

/* The name and the description appear in every error message about the group. The name lives as
 * long as the group, the description until it is set again. */
TUTTI_API const char *tutti_group_name(const tutti_group *group);
TUTTI_API const char *tutti_group_description(const tutti_group *group);
TUTTI_API tutti_status tutti_group_set_description(tutti_group *group, const char *description);

/* The default timeout of this rank's later collectives and sends: positive, or TUTTI_FOREVER. */
TUTTI_API int64_t tutti_group_timeout(const tutti_group *group);
TUTTI_API tutti_status tutti_group_set_timeout(tutti_group *group, int64_t ms);

/* Zeroed, page-aligned memory that peers on this host read in place, which saves a copy. Any
 * operation of the same world takes it, on some ranks or on all. NULL on failure. It lives until
 * tutti_free, which ignores NULL, or tutti_finalize. A forked child shares it. */
TUTTI_API void *tutti_alloc(tutti_group *group, size_t bytes);
TUTTI_API void tutti_free(tutti_group *group, void *memory);

/* The number of pending operations, on any group of this world, that read or write any of the
 * `bytes` at `memory`. With NULL, all pending operations. */
TUTTI_API size_t tutti_pending(const tutti_group *group, const void *memory, size_t bytes);

/* tutti_all of the operations that tutti_pending would count now. */
TUTTI_API tutti_future *tutti_quiesce(tutti_group *group, const void *memory, size_t bytes);

#endif
