/* Works out the depth of a pipeline from the hosts and from the links' bandwidth-delay product. */
#include "coll/run/pipeline.h"

#include "coll/op/chunk.h"
#include "coll/op/thresholds.h"

#define CARRIER_DEPTH 2 /* chunks for each rank that takes turns to carry them */
#define CARRIERS_DEPTH_MAX 16
/* A message that needs a rendezvous takes one and a half round trips, and twice that lets a link
 * show that it can carry more. The rest keeps a link busy while one of its connections pauses, as
 * BBR makes each do for 200 ms in every 10 s. */
#define ROUND_TRIPS 8
#define IN_FLIGHT_BYTES_MAX (128 * MIB) /* this bounds the scratch memory of an operation */
#define DEPTH_MAX 512                   /* a collective's messages are matched by a linear search */

/* How many chunks pass before a rank of this host carries one again. */
static size_t turns_of(const struct op *op)
{
	const struct hosts *hosts = op->group->hosts;

	return op->plan.algorithm->choose_phase
		       ? (size_t)(hosts->starts[hosts->own + 1] - hosts->starts[hosts->own]) /
				 op->plan.shares
		       : 1;
}

/* The least that a chunk has on the busiest link, at any time. */
static size_t message_bytes(const struct op *op)
{
	const struct plan *plan = &op->plan;
	size_t bytes = plan->chunk_bytes;

	if (plan->algorithm->shape == CHUNK_SPLIT)
		bytes /= (size_t)(plan->algorithm->choose_phase
					  ? op->group->hosts->count * plan->shares
					  : op->group->size);
	return MAX(plan->codec ? codec_size(plan->codec, bytes) : bytes, 1);
}

size_t pipeline_depth(const struct op *op)
{
	const struct plan *plan = &op->plan;
	const tutti_group *group = op->group;

	if (group->one_host || op->device) /* the stages of a device have room for no more */
		return PIPELINE_DEPTH;

	size_t turns = turns_of(op);
	size_t held = plan->chunk_bytes *
		      (plan->algorithm->shape == CHUNK_PACKED ? (size_t)group->size : 1);
	size_t for_links =
		ROUND_TRIPS * group->world->net.bandwidth_delay * turns / message_bytes(op);
	size_t wanted = MAX(for_links, MIN(CARRIER_DEPTH * turns, CARRIERS_DEPTH_MAX));
	return MAX(MIN(wanted, MIN(IN_FLIGHT_BYTES_MAX / held, DEPTH_MAX)), PIPELINE_DEPTH);
}
