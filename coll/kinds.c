/* The name and the buffers of each kind of operation. */
#include "coll/kinds.h"

#include "runtime/base/list.h"

#define DENSE(title, ...) \
	{ \
		.name = (title), .dense = true, __VA_ARGS__ \
	}

/* clang-format off */
const struct shape shapes[KINDS] = {
	[TUTTI_KIND_OTHER]             = {.name = "other"},
	[TUTTI_KIND_BARRIER]           = {.name = "barrier"},
	[TUTTI_KIND_ALLREDUCE]         = DENSE("allreduce", .reduces = true),
	[TUTTI_KIND_REDUCE]            = DENSE("reduce", .reduces = true, .rooted = true,
					       .out.root_only = true),
	[TUTTI_KIND_BROADCAST]         = DENSE("broadcast", .rooted = true),
	[TUTTI_KIND_ALLGATHER]         = DENSE("allgather", .out.cut = true),
	[TUTTI_KIND_GATHER]            = DENSE("gather", .rooted = true,
					       .out = {.cut = true, .root_only = true}),
	[TUTTI_KIND_SCATTER]           = DENSE("scatter", .rooted = true,
					       .in = {.cut = true, .root_only = true}),
	[TUTTI_KIND_REDUCE_SCATTER]    = DENSE("reduce_scatter", .reduces = true, .in.cut = true),
	[TUTTI_KIND_ALLTOALL]          = DENSE("alltoall", .in.cut = true, .out.cut = true),
	[TUTTI_KIND_ALLGATHER_DYNAMIC] = {.name = "allgather_dynamic"},
	[TUTTI_KIND_ALLREDUCE_SPARSE]  = {.name = "allreduce_sparse"},
	[TUTTI_KIND_GROUP_CREATE]      = {.name = "group_create"},
	[TUTTI_KIND_GROUP_SPLIT]       = {.name = "group_split"},
	[TUTTI_KIND_SEND]              = {.name = "send"},
	[TUTTI_KIND_RECV]              = {.name = "recv"},
	[TUTTI_KIND_BATCH]             = {.name = "batch"},
	[TUTTI_KIND_AGREE]             = {.name = "agree"},
	[TUTTI_KIND_GROUP_SHRINK]      = {.name = "group_shrink"},
	[TUTTI_KIND_SCAN]              = DENSE("scan", .reduces = true),
	[TUTTI_KIND_EXSCAN]            = DENSE("exscan", .reduces = true, .out.not_first = true),
	[TUTTI_KIND_GROUP_GROW]        = {.name = "group_grow"},
	[TUTTI_KIND_GROUP_RECOVER]     = {.name = "group_recover"},
};
/* clang-format on */

const struct shape *dense_shape(tutti_kind kind)
{
	return (size_t)kind < LENGTH(shapes) && shapes[kind].dense ? &shapes[kind] : NULL;
}

const char *tutti_kind_name(tutti_kind kind)
{
	return (size_t)kind < LENGTH(shapes) ? shapes[kind].name : "unknown";
}
