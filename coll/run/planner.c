/* Chooses the algorithm and the chunks of a plan, and fills a group's cache of plans. */
#include "coll/run/planner.h"

#include "coll/algorithms/choice.h"
#include "coll/op/check.h"
#include "coll/op/compression.h"
#include "coll/op/thresholds.h"

_Static_assert(DIRECT_RANKS <= 8, "`sends` and `receives` have a bit for each rank");

NOINLINE uint32_t plan_digest(const struct plan *plan, const struct extras *extras)
{
	uint64_t hash = extras->count;

	for (const char *at = extras->label; at && *at; at++)
		hash = hash * 31 + (unsigned char)*at;
	for (size_t i = 0; i < extras->count; i++)
		hash = (hash ^ extras->values[i]) * 0x9e3779b97f4a7c15 + (hash >> 32);
	if (plan->user)
		hash = hash_text(
			hash_mix(hash, plan->element * 2 + !plan->user->reduction.commutative),
			plan->user->name);
	if (plan->forced)
		hash = hash_text(hash, plan->algorithm->name);
	if (plan->compression)
		hash = hash_mix(hash, plan->compression);
	return (uint32_t)hash_mix(hash, 0) | 1;
}

void plan_details(const struct plan *plan, const struct extras *extras, struct details *details)
{
	details->reduction = plan->user ? plan->user->name : NULL;
	details->algorithm = plan->forced ? plan->algorithm->name : NULL;
	details->compression = plan->compression ? codec_find(plan->compression)->name : NULL;
	details->element = plan->element;
	details->ordered = plan->user && !plan->user->reduction.commutative;
	details->label = extras->label;
	details->count = extras->count;
	for (size_t i = 0; i < MIN(extras->count, DETAILS_VALUES); i++)
		details->values[i] = extras->values[i];
}

/* The size of as many equal chunks as `extent` needs, in whole cache lines. A short last chunk
 * would cost as many steps as a full one. */
static size_t evened(size_t extent, size_t most)
{
	size_t chunks = (extent + most - 1) / most;

	return chunks > 1 ? ((extent + chunks - 1) / chunks + 63) / 64 * 64 : most;
}

/* How many bytes of each block a chunk has. It follows from values that all ranks share. */
static size_t chunk_bytes_for(const struct plan *plan, const tutti_group *group, tutti_kind kind,
			      size_t extent)
{
	size_t size = (size_t)group->size, element = MAX(plan->element, 1);
	/* A lone rank only copies, and has no transfer to overlap that with. */
	size_t bytes = group->one_host && size > 1 ? CHUNK_HOST_BYTES : CHUNK_NETWORK_BYTES;

	if (plan->codec) /* its messages keep about their size */
		bytes *= CODEC_BLOCK_BYTES / plan->codec->encoded_bytes;
	/* Ranks that share CPUs share their caches, so pieces of half the size are 10% faster. */
	if (plan->algorithm->shape == CHUNK_SPLIT)
		bytes = evened(extent, MIN(bytes * size / (group->topology->oversubscribed ? 2 : 1),
					   CHUNK_MOST_BYTES));
	else if (plan->algorithm->shape == CHUNK_PACKED)
		bytes = MIN(bytes, CHUNK_MOST_BYTES / size);
	/* Where data flows one way, the reader idles until the first chunk is written. */
	if (group->one_host && shapes[kind].rooted)
		while (bytes > CHUNK_LEAST_BYTES && extent < PIPELINE_DEPTH * bytes)
			bytes /= 2;
	bytes /= plan->precise ? 2 : 1;
	if (plan->divisor > 1 &&
	    plan->type > TUTTI_F64) /* the chunks of integers are always wide */
		bytes /= wide_scale(plan->type);
	if (plan->codec)
		return (bytes + CODEC_BLOCK_BYTES - 1) / CODEC_BLOCK_BYTES * CODEC_BLOCK_BYTES;
	return MAX(bytes - bytes % element, element);
}

/* The smallest host sets the pace of an allreduce, so more shares than it has ranks gain nothing.
 */
static uint16_t shares_for(const struct hosts *hosts, size_t bytes)
{
	int shares = (int)MAX(bytes / SHARE_LEAST_BYTES, 1);

	for (int host = 0; host < hosts->count && shares > 1; host++)
		shares = MIN(shares, hosts->starts[host + 1] - hosts->starts[host]);
	return (uint16_t)shares;
}

void plan_choose(struct plan *plan, const tutti_group *group, tutti_kind kind, size_t extent)
{
	/* No chunk is smaller than this, so a tiny operation is spared the divisions. */
	bool tiny = extent <= CHUNK_MOST_BYTES / 2 / WORLD_SIZE_MAX && !plan->pairwise;

	if (!plan->forced)
		plan->algorithm = choose_algorithm(plan, group, kind, extent);
	plan->chunk_bytes = tiny ? extent : chunk_bytes_for(plan, group, kind, extent);
	plan->chunks = extent <= plan->chunk_bytes ? 1 : (extent - 1) / plan->chunk_bytes + 1;
	plan->shares = kind == TUTTI_KIND_ALLREDUCE && plan->algorithm->choose_phase
			       ? shares_for(group->hosts, MIN(extent, plan->chunk_bytes))
			       : 1;
}

/* Describes the one step of a direct algorithm, so that the fast path sends the same frames. */
static void plan_fast_path(struct cached_plan *cached, const tutti_group *group)
{
	const struct plan *plan = &cached->plan;
	const struct shape *shape = &shapes[cached->key.kind];
	size_t most = shape->reduces && group->size > 2 ? DIRECT_BYTES : FAST_PATH_BYTES;

	cached->fast = group->one_host && group->size > 1 &&
		       group->size <= plan->algorithm->direct_ranks && plan->chunks == 1 &&
		       cached->block_bytes <= most && !plan->staged && !plan->user &&
		       !(group->compression && compression_suits(plan, cached->key.kind));
	if (!cached->fast)
		return;

	uint8_t all = (uint8_t)((1U << group->size) - 1), root = (uint8_t)(1U << plan->root);
	uint8_t all_if_root = group->rank == plan->root ? all : 0;
	cached->sends = !shape->rooted ? all : shape->out.root_only ? root : all_if_root;
	cached->receives = !shape->rooted ? all : shape->out.root_only ? all_if_root : root;
	cached->in_stride = shape->in.cut ? cached->block_bytes : 0;
	cached->out_stride = shape->out.cut ? cached->block_bytes : 0;
}

static size_t side_bytes(const struct cached_plan *cached, const tutti_group *group,
			 struct side_shape side)
{
	size_t blocks = side.cut ? (size_t)group->size : 1;

	return side_is_needed(side, group->rank, cached->plan.root) ? cached->block_bytes * blocks
								    : 0;
}

void plans_forget(tutti_group *group)
{
	for (size_t slot = 0; group->plans && slot < 1U << PLAN_BITS; slot++)
		group->plans[slot].key.kind = TUTTI_KIND_OTHER;
}

NOINLINE const struct cached_plan *plan_make(tutti_group *group, size_t slot, struct plan_key key)
{
	struct plan plan = {.divisor = 1, .long_path_bits = group->long_path_bits};

	if (!check_elements(&plan, group, &key) ||
	    key.count > BUFFER_BYTES_MAX / WORLD_SIZE_MAX / plan.element)
		return NULL;
	if (!group->plans &&
	    !(group->plans = memory_zalloc(1U << PLAN_BITS, sizeof(*group->plans))))
		return NULL;

	struct cached_plan *cached = &group->plans[slot];
	cached->key = key;
	cached->plan = plan;
	cached->signature = plan_signature(&plan, key.kind, key.count);
	cached->block_bytes = key.count * plan.element;
	cached->in_bytes = side_bytes(cached, group, shapes[key.kind].in);
	cached->out_bytes = side_bytes(cached, group, shapes[key.kind].out);
	plan_choose(&cached->plan, group, key.kind, cached->block_bytes);
	plan_fast_path(cached, group);
	return cached;
}
