/* Moves one piece of a dense collective, which is the same range of every block. Each rank puts its
 * input into its own workspace, one slot for each block. It then copies or reduces its output from
 * the workspaces of all. These functions run on the driver thread. */
#ifndef GPU_IPC_PIECE_H
#define GPU_IPC_PIECE_H

#include "coll/op/op.h"
#include "gpu/kernels/kernels.h"

struct piece {
	const struct op *op;
	size_t from, width; /* in each block; `width` is also the size of a slot */
	char *workspaces[KERNEL_INPUTS_MAX];
};

static inline size_t piece_slots(const struct op *op)
{
	return shapes[op->future.kind].in.cut ? (size_t)op->group->size : 1;
}

bool piece_put(const struct piece *piece, struct stream stream, struct error *error);
bool piece_get(const struct piece *piece, struct stream stream, struct error *error);

#endif
