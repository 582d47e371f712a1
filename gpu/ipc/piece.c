/* Every dense collective follows from its row in coll/kinds.c. */
#include "gpu/ipc/piece.h"

static struct span part_of(const struct piece *piece, const struct blocks *side, int index)
{
	struct blocks seen;

	blocks_view(&seen, side, piece->from, piece->width);
	return block(&seen, index);
}

static bool copy(struct span buffer, char *slot, bool puts, struct stream stream,
		 struct error *error)
{
	for (struct span run; buffer.size;
	     buffer = span_after(buffer, run.size), slot += run.size) {
		run = span_run(buffer);
		if (!CUDA_ON(stream.device, error, cuMemcpyAsync,
			     (uintptr_t)(puts ? slot : run.data),
			     (uintptr_t)(puts ? run.data : slot), run.size, stream.handle))
			return false;
	}
	return true;
}

bool piece_put(const struct piece *piece, struct stream stream, struct error *error)
{
	const struct op *op = piece->op;
	bool broadcasts = op->future.kind == TUTTI_KIND_BROADCAST;
	int rank = op->group->rank;

	if (broadcasts ? rank != op->plan.root
		       : !side_is_needed(shapes[op->future.kind].in, rank, op->plan.root))
		return true;
	for (size_t slot = 0; slot < piece_slots(op); slot++)
		if (!copy(part_of(piece, broadcasts ? &op->out : &op->in, (int)slot),
			  piece->workspaces[rank] + slot * piece->width, true, stream, error))
			return false;
	return true;
}

static bool reduce(const struct piece *piece, size_t offset, struct stream stream,
		   struct error *error)
{
	const struct op *op = piece->op;
	struct kernel_arguments call = {.element = element_of(op->plan.type, op->plan.reduction),
					.inputs = (uint32_t)op->group->size};
	struct span run;

	for (struct span out = part_of(piece, &op->out, 0); out.size;
	     out = span_after(out, run.size), offset += run.size) {
		run = span_run(out);
		call.out = run.data;
		call.count = run.size / op->plan.element;
		for (uint32_t rank = 0; rank < call.inputs; rank++)
			call.in[rank] = piece->workspaces[rank] + offset;
		if (!kernel_launch(KERNEL_REDUCE, call, stream, error))
			return false;
	}
	return true;
}

bool piece_get(const struct piece *piece, struct stream stream, struct error *error)
{
	const struct op *op = piece->op;
	const struct shape *shape = &shapes[op->future.kind];
	int rank = op->group->rank, root = op->plan.root;
	size_t offset = shape->in.cut ? (size_t)rank * piece->width : 0;

	if (!side_is_needed(shape->out, rank, root) ||
	    (op->future.kind == TUTTI_KIND_BROADCAST && rank == root))
		return true;
	if (shape->reduces)
		return reduce(piece, offset, stream, error);
	for (int i = 0; i < (shape->out.cut ? op->group->size : 1); i++)
		if (!copy(part_of(piece, &op->out, i),
			  piece->workspaces[shape->out.cut ? i : root] + offset, false, stream,
			  error))
			return false;
	return true;
}
