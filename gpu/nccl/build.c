/* Creates a group's communicator, as part of the negotiation of the first operation that needs one.
 * Until the last exchange, any rank may still decline, and then all ranks fall back to staging.
 *
 * The group owns the communicator from the start of NCCL's init. So the init goes on if the
 * operation times out, and a later one waits only for the rest of it. */
#include "gpu/nccl/launch_state.h"

#include <errno.h>
#include <stdlib.h>

/* Identifies a GPU. NCCL treats ranks with different NCCL_HOSTID values as different hosts, which
 * may then share a GPU. */
static uint64_t identity_of(const struct device *device)
{
	const char *host = getenv("NCCL_HOSTID");
	uint64_t halves[2];

	memcpy(halves, &device->uuid, sizeof(halves));
	return hash_text(hash_mix(hash_mix(0, halves[0]), halves[1]), host ? host : "");
}

static void look_for_sharing(struct nccl_launch *launch)
{
	size_t size = (size_t)op_in(launch)->group->size;
	struct pair *pairs = op_alloc(op_in(launch), 2 * size, sizeof(*pairs));

	if (!pairs)
		return;
	for (size_t rank = 0; rank < size; rank++)
		pairs[rank] = (struct pair){launch->identities[rank], rank};
	pairs = sort_pairs(pairs, size);
	for (size_t i = size - 1; i > 0; i--)
		if (pairs[i - 1].key == pairs[i].key)
			error_set(&launch->unusable, TUTTI_UNSUPPORTED,
				  "ranks %d and %d share a GPU", (int)pairs[i - 1].value,
				  (int)pairs[i].value);
}

/* If some rank had no buffer and guessed its device, the failure may not apply to later calls, so
 * the group does not remember it. */
static void remember_unusable(struct nccl_launch *launch)
{
	op_in(launch)->group->device->lacks_nccl |= !launch->proposal.guesses;
	if (!launch->proposal.guesses)
		launch->group->unusable = launch->unusable;
	else
		error_append(&launch->unusable,
			     " (a rank without buffers takes its current device)");
}

/* Whether the communicator's job has succeeded. If it has failed, the launch logs that at `level`
 * and falls back. */
static bool job_succeeded(struct nccl_launch *launch, tutti_log_level level)
{
	const struct communicator *communicator = launch->communicator;
	struct op *op = op_in(launch);

	if (communicator_is_busy(communicator)) {
		device_op_wake_after(launch->work, NCCL_POLL_LONGEST);
		return false;
	}
	if (communicator->failure.status == TUTTI_OK)
		return true;
	launch->unusable = communicator->failure;
	if (!communicator->excluded) /* after a failed shrink, the next call makes an init */
		remember_unusable(launch);
	log_write(&op->group->world->net.settings.log, level,
		  "rank %d cannot use NCCL on group '%s': %s", op->group->world->net.rank,
		  op->group->name, communicator->failure.text);
	negotiation_fall_back(&op->call);
	return false;
}

static void consider_parent(struct nccl_launch *launch, struct communicator **candidate)
{
	if (launch->parent || !*candidate || (*candidate)->device != launch->device ||
	    !communicator_can_shrink_to(*candidate, op_in(launch)->group))
		return;
	launch->parent = *candidate;
	*candidate = NULL;
}

/* Takes the communicator of a group that has lost a rank, and so has no more use for it. A loss
 * during a kernel has aborted that communicator, and the ranks then make an init. */
static void find_parent(struct nccl_launch *launch)
{
	struct device_world *world = launch->work->world;

	consider_parent(launch, &world->orphan);
	communicator_drop(&world->orphan);
	LIST_EACH(at, &op_in(launch)->group->world->groups) {
		const tutti_group *group = OWNER(at, tutti_group, link);

		if (group->device && group->device->nccl && group->context->lost)
			consider_parent(launch, &group->device->nccl->communicator);
	}
}

co_result launch_build(struct substep *co, struct nccl_launch *launch)
{
	struct op *op = op_in(launch);
	size_t size = (size_t)op->group->size, bytes = (size + 2) * sizeof(*launch->identities);
	struct error error;

	CO_BEGIN(co);
	communicator_drop(&launch->communicator);
	communicator_drop(&launch->group->communicator);
	if (!(launch->identities = op_alloc(op, 1, bytes)))
		return CO_WAITING;
	memset(launch->identities, 0, bytes);
	launch->identities[op->group->rank] = identity_of(launch->device);
	find_parent(launch);
	launch->identities[size] = launch->parent ? launch->parent->origin : 0;
	launch->identities[size + 1] = ~launch->identities[size];
	CO_CALL(co, negotiation_or(&launch->negotiation, launch->identities, bytes));
	if (launch->identities[size] & launch->identities[size + 1])
		communicator_drop(&launch->parent);
	look_for_sharing(launch);
	if (launch->unusable.status != TUTTI_OK) {
		remember_unusable(launch);
		/* This barrier lets every rank record the reason before any falls back. */
		CO_CALL(co, negotiation_or(&launch->negotiation, NULL, 0));
		negotiation_fall_back(&op->call);
		return CO_WAITING;
	}
	if (!call_failed(&op->call) &&
	    !(launch->communicator = communicator_new(op->group, launch->device, &error)))
		device_op_fail(launch->work, &error);
	if (!launch->communicator)
		return CO_WAITING;
	CO_AWAIT(co, job_succeeded(launch, TUTTI_LOG_INFO));
	CO_CALL(co, negotiation_or(&launch->negotiation, &launch->communicator->id,
				   sizeof(ncclUniqueId)));
	if (launch->parent && !communicator_inherit(launch->communicator, launch->parent)) {
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
		return CO_WAITING;
	}
	communicator_drop(&launch->parent);
	launch->communicator->origin =
		hash_mix(context_id(op->group->context), op->call.sequence) | 1;
	communicator_run(launch->communicator, communicator_init, launch->communicator);
	launch->communicator->history = hash_mix(0, op->call.sequence) | 1;
	launch->communicator->users++;
	launch->group->communicator = launch->communicator;
	CO_END(co);
}

co_result launch_connect(struct substep *co, struct nccl_launch *launch)
{
	CO_BEGIN(co);
	launch->connecting = true;
	CO_AWAIT(co, job_succeeded(launch, TUTTI_LOG_WARNING));
	CO_CALL(co, negotiation_or(&launch->negotiation, NULL, 0));
	launch->connecting = false;
	launch->communicator->connected = true;
	CO_END(co);
}
