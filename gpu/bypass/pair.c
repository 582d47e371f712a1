/* Each end opens a pair by itself, since its id follows from the parent's and the two ranks. */
#include "gpu/bypass/pair.h"

#include "coll/api/collectives.h"

#define PAIRS_MAX 8 /* in a world; NCCL takes some 100 MiB of device memory for each */
#define PAIR_SALT UINT64_C(0x7061697273) /* sets its id apart from those of subgroups */

struct rank_pair {
	struct rank_pair *next;
	int sender, receiver;
	tutti_group *group;
};

static tutti_group *open_pair(tutti_group *parent, int sender, int receiver)
{
	struct context *above = parent->context;
	uint64_t identity = hash_mix(hash_mix(PAIR_SALT, (uint64_t)sender), (uint64_t)receiver);
	int members[] = {context_member(above, sender), context_member(above, receiver)};
	tutti_group *group = group_new(parent->world, parent->name, TUTTI_FOREVER);
	struct context *context =
		group && device_group_of(group)
			? context_open(above->net, context_child(above, identity), members, 2,
				       parent->rank == receiver, above)
			: NULL;

	if (context && group_set_context(group, context)) {
		list_remove(&group->link); /* only its parent may free it */
		return group;
	}
	if (group)
		group_free(group);
	if (context)
		context_release(context);
	return NULL;
}

tutti_group *pair_find(tutti_group *parent, int sender, int receiver)
{
	struct device_world *world = parent->world->device;
	struct rank_pair *pair = parent->device->pairs;

	while (pair && (pair->sender != sender || pair->receiver != receiver))
		pair = pair->next;
	if (!pair && world->pair_count < PAIRS_MAX && (pair = memory_alloc(sizeof(*pair)))) {
		*pair = (struct rank_pair){parent->device->pairs, sender, receiver,
					   open_pair(parent, sender, receiver)};
		parent->device->pairs = pair;
		world->pair_count++;
	}
	if (!pair || !pair->group)
		return NULL;
	pair->group->backend =
		parent->backend == TUTTI_BACKEND_IPC ? TUTTI_BACKEND_IPC : TUTTI_BACKEND_AUTO;
	return pair->group;
}

static bool describe_broadcast(struct op *op, const struct request *request)
{
	const struct collective *call = (const struct collective *)request;

	op->devices = true;
	op->drains = false; /* finalize waits for the send that it serves */
	op->call.signature.count = call->count;
	op->out = blocks_even(span_of(call->out, call->count), call->count);
	return describe_elements(op, call);
}

tutti_future *pair_broadcast(tutti_group *pair, struct device *device, struct span buffer)
{
	struct collective call = {{.kind = TUTTI_KIND_BROADCAST, .describe = describe_broadcast},
				  .out = buffer.data,
				  .count = buffer.size,
				  .type = TUTTI_U8};
	tutti_future *future = future_new(pair->runtime, &op_class, sizeof(struct op),
					  shapes[TUTTI_KIND_BROADCAST].name);

	if (!future)
		return NULL;
	future->kind = TUTTI_KIND_BROADCAST;
	future_observe(future)->seen = true; /* the message goes on if it fails */
	pair->device->pair_device = device;
	op_submit_deferred(pair, &call.request, future, 0);
	return future;
}

void pairs_close(tutti_group *parent)
{
	for (struct rank_pair *pair; (pair = parent->device->pairs); memory_free(pair)) {
		parent->device->pairs = pair->next;
		parent->world->device->pair_count--;
		if (pair->group)
			group_drop(pair->group);
	}
}
