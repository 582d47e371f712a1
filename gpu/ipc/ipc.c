/* An operation on IPC takes these steps:
 *
 * 1. It negotiates, which compares the ranks' calls.
 * 2. It waits on the host for the user's streams, and takes a workspace. The ranks exchange the
 *    addresses of their workspaces, and map them.
 * 3. For each piece, the ranks put their inputs, run a barrier, get their outputs, and run another.
 * 4. They run one more barrier. A rank that fails reuses its workspace at once, so another may
 *    succeed only if it knows that every rank has seen the end of step 3.
 *
 * No kernel waits for another rank, so ranks can take turns on one GPU, and a failure needs no
 * abort on the device. No operation waits for another's workspace: up to the first barrier, any
 * rank can fall back to staging, which gives the same bits. */
#include "gpu/ipc/ipc.h"

#include "gpu/ipc/piece.h"
#include "gpu/ipc/workspace.h"
#include "gpu/negotiation.h"

#include <errno.h>

#define SLOT_ALIGNMENT 256

/* It is also the fence that unmaps the workspaces, after the group has been freed. */
struct ipc_group {
	struct fence unmapping;
	struct fences *fences;
	struct mapping *mappings; /* only the driver thread uses them */
	bool unusable;
};

/* What each rank tells the others in step 2. Its `bytes` are 0 if it has no workspace. */
struct offer {
	struct workspace_address address;
	uint64_t widest; /* of its blocks */
	uint64_t unusable;
};

struct ipc_op {
	struct device_op *work;
	struct ipc_group *group;
	int line;
	struct negotiation negotiation;
	struct pair_counts counts;
	struct proposal proposal;
	struct task fallback;
	struct waiter device;
	bool committed; /* outputs may have been written, so it can no longer fall back */

	/* The driver thread owns these while `device` is pending. */
	struct workspace *workspace;
	struct offer offers[KERNEL_INPUTS_MAX];
	struct piece piece;
	size_t widest;
	uint64_t unusable;   /* some rank cannot share or map memory */
	struct error reason; /* if that is this rank */
};

static struct ipc_op *ipc_of(struct fence *fence)
{
	return OWNER(fence, struct op_fence, fence)->work->ipc;
}

/* The next four functions run on the driver thread. */

static bool take_workspace(struct fence *fence)
{
	struct ipc_op *ipc = ipc_of(fence);
	const struct op *op = ipc->work->op;
	struct offer *own = &ipc->offers[op->group->rank];

	own->widest = MAX(op->in.widest, op->out.widest);
	own->unusable = !workspace_take(ipc->work->only, own->widest * piece_slots(op),
					&ipc->workspace, &ipc->reason);
	if (ipc->workspace)
		own->address = ipc->workspace->address;
	return true;
}

static bool use_stream(struct fence *fence)
{
	const struct device_op *work = ipc_of(fence)->work;
	struct stream *stream = &work->world->ipc_streams[work->only->number];

	if (!stream->handle && !stream_create(stream, work->only, &fence->failure))
		return false;
	fence->stream = *stream;
	return true;
}

static bool put_piece(struct fence *fence)
{
	struct ipc_op *ipc = ipc_of(fence);
	struct piece *piece = &ipc->piece;

	for (int rank = 0; !piece->from && !ipc->unusable && rank < piece->op->group->size;
	     rank++) {
		piece->workspaces[rank] = workspace_map(&ipc->group->mappings, ipc->workspace,
							&ipc->offers[rank].address, &ipc->reason);
		ipc->unusable = !piece->workspaces[rank];
	}
	return ipc->unusable ||
	       (use_stream(fence) && piece_put(piece, fence->stream, &fence->failure));
}

static bool get_piece(struct fence *fence)
{
	return use_stream(fence) &&
	       piece_get(&ipc_of(fence)->piece, fence->stream, &fence->failure);
}

/* If that fails the operation, the waiter stays pending. */
static void on_device(struct ipc_op *ipc, bool (*enqueue)(struct fence *), size_t gate_count)
{
	struct op_fence *fence = device_op_new_fence(ipc->work, sizeof(*fence));

	if (!fence) {
		ipc->device.pending++;
		return;
	}
	fence->fence.enqueue = enqueue;
	fence->fence.gates = ipc->work->ready;
	fence->fence.gate_count = gate_count;
	device_op_start_fence(fence, &ipc->device);
}

/* Returns false if some rank has no workspace. */
static bool cut_pieces(struct ipc_op *ipc)
{
	const struct op *op = ipc->work->op;
	size_t bytes = SIZE_MAX;

	for (const struct offer *at = ipc->offers; at < ipc->offers + op->group->size; at++) {
		bytes = MIN(bytes, at->address.bytes);
		ipc->widest = MAX(ipc->widest, at->widest);
		ipc->unusable |= at->unusable;
	}
	ipc->piece = (struct piece){op, .width = bytes / piece_slots(op) / SLOT_ALIGNMENT *
						 SLOT_ALIGNMENT};
	return ipc->piece.width;
}

/* The call's next resumption ends up in fall_back. */
static co_result decline(struct ipc_op *ipc)
{
	negotiation_fall_back(&ipc->work->op->call);
	return CO_WAITING;
}

static co_result fall_back(struct ipc_op *ipc)
{
	const struct op *op = ipc->work->op;
	struct error error;

	negotiation_abandon(ipc->work);
	if (ipc->committed) {
		error_set(&error, TUTTI_ABORTED,
			  "a rank has left during its exchange over CUDA IPC");
		device_op_fail(ipc->work, &error);
		return CO_WAITING;
	}
	ipc->work->negotiating = false;
	if (ipc->device.pending)
		return CO_DONE;
	if (ipc->unusable && !ipc->group->unusable && ipc->reason.status != TUTTI_OK)
		log_write(&op->group->world->net.settings.log, TUTTI_LOG_INFO,
			  "rank %d cannot use CUDA IPC on group '%s': %s",
			  op->group->world->net.rank, op->group->name, ipc->reason.text);
	ipc->group->unusable |= ipc->unusable != 0;
	workspace_return(&ipc->workspace);
	return CO_DONE;
}

static co_result run(struct device_op *work)
{
	struct ipc_op *ipc = work->ipc;
	struct op *op = work->op;

	if (!ipc)
		return CO_DONE;
	if (!op->call.signature.negotiation)
		return fall_back(ipc);

	struct negotiation *negotiation = &ipc->negotiation;
	CO_BEGIN(ipc);
	CO_CALL(ipc, negotiation_open(negotiation, ipc->counts, &ipc->proposal));
	on_device(ipc, take_workspace, work->ready_count);
	CO_AWAIT(ipc, !ipc->device.pending);
	CO_CALL(ipc, negotiation_or(negotiation, ipc->offers,
				    (size_t)op->group->size * sizeof(*ipc->offers)));
	if (!cut_pieces(ipc))
		return decline(ipc);
	for (; ipc->piece.from < ipc->widest; ipc->piece.from += ipc->piece.width) {
		on_device(ipc, put_piece, 0);
		CO_AWAIT(ipc, !ipc->device.pending);
		CO_CALL(ipc, negotiation_or(negotiation, &ipc->unusable,
					    ipc->committed ? 0 : sizeof(ipc->unusable)));
		if (ipc->unusable)
			return decline(ipc);
		ipc->committed = true;
		work->negotiating = false;
		op->backend = TUTTI_BACKEND_IPC;
		on_device(ipc, get_piece, 0);
		CO_AWAIT(ipc, !ipc->device.pending);
		CO_CALL(ipc, negotiation_or(negotiation, NULL, 0));
	}
	CO_CALL(ipc, negotiation_or(negotiation, NULL, 0));
	CO_END(ipc);
}

static void on_fallback(struct task *task)
{
	device_op_wake(OWNER(task, struct ipc_op, fallback)->work);
}

static void on_passed(struct task *task)
{
	device_op_wake(OWNER(task, struct ipc_op, device.task)->work);
}

static bool is_supported(const struct device_op *work)
{
	const struct op *op = work->op;
	const tutti_group *group = op->group;
	const struct shape *shape = &shapes[op->future.kind];
	bool has_kernel = op->plan.reduction <= TUTTI_BXOR && op->plan.reduction != TUTTI_AVG &&
			  !op->plan.precise;

	return (group->backend == TUTTI_BACKEND_AUTO || group->backend == TUTTI_BACKEND_IPC) &&
	       group->one_host && group->size > 1 && group->size <= KERNEL_INPUTS_MAX &&
	       work->only && !work->captured.handle && shape->dense &&
	       op->future.kind <= TUTTI_KIND_ALLTOALL && (!shape->reduces || has_kernel) &&
	       !op->plan.forced && !op->plan.codec && !op->local_count &&
	       (!op->plan.pairwise ||
		block_size(&op->in, group->rank) == block_size(&op->out, group->rank));
}

static bool prepare(struct device_op *work, bool local, void *stream, struct error *error)
{
	struct op *op = work->op;
	struct ipc_group **group = &op->group->device->ipc;

	(void)stream;
	if (local || work->negotiating || (*group && (*group)->unusable) || !is_supported(work))
		return true;

	struct ipc_op *ipc = op_alloc(op, 1, sizeof(*ipc));
	struct pair_counts counts = {0};
	if (!*group)
		*group = memory_zalloc(1, sizeof(**group));
	if (!ipc || !*group || (op->plan.pairwise && !pair_counts_init(&counts, op))) {
		error_system(error, ENOMEM, "cannot plan the launch");
		return false;
	}
	*ipc = (struct ipc_op){
		work, *group, .negotiation = {.work = work}, .counts = counts,
		.proposal = {.ipc = true, .lacks_nccl = op->group->device->lacks_nccl}};
	task_init(&ipc->fallback, on_fallback);
	task_init(&ipc->device.task, on_passed);
	op->call.fallback = &ipc->fallback;
	work->negotiating = true;
	work->ipc = ipc;
	return true;
}

static void stop(struct device_op *work)
{
	if (!work->ipc)
		return;
	task_cancel(&work->ipc->fallback);
	task_cancel(&work->ipc->device.task);
	work->negotiating = false;
}

static void release(struct device_op *work)
{
	if (work->ipc)
		workspace_return(&work->ipc->workspace);
}

static bool unmap(struct fence *fence)
{
	workspaces_unmap(OWNER(fence, struct ipc_group, unmapping)->mappings);
	return true;
}

static void on_unmapped(struct task *task)
{
	struct ipc_group *group = OWNER(task, struct ipc_group, unmapping.task);

	fence_stop(group->fences, &group->unmapping);
	memory_free(group);
}

static void close_group(tutti_group *owner)
{
	struct ipc_group *group = owner->device->ipc;

	if (!group)
		return;
	group->fences = &owner->world->device->fences;
	group->unmapping.enqueue = unmap;
	fence_start(group->fences, &group->unmapping, on_unmapped);
}

static void close_world(struct device_world *world)
{
	for (int number = 0; number < DEVICES_MAX; number++)
		stream_destroy(&world->ipc_streams[number]);
}

const struct device_backend ipc_backend = {.id = TUTTI_BACKEND_IPC,
					   .prepare = prepare,
					   .run = run,
					   .stop = stop,
					   .release = release,
					   .close_group = close_group,
					   .close_world = close_world};
