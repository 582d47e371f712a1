/* Makes plans. Programs repeat their calls, so a group keeps the plans of its recent plain
 * collectives, and a repeated call is not checked and planned again. */
#ifndef COLL_RUN_PLANNER_H
#define COLL_RUN_PLANNER_H

#include "coll/op/chunk.h"

enum {
	PLAN_BITS = 4 /* a group keeps up to 16 plans */
};

struct cached_plan {
	struct plan_key key;
	struct signature signature;
	size_t block_bytes;
	size_t in_bytes, out_bytes; /* of the buffers that this rank needs */

	/* For the fast path, if the algorithm is a single exchange within one host. */
	bool fast;
	uint8_t sends, receives;      /* a bit for each rank, this one included */
	size_t in_stride, out_stride; /* between the blocks of two ranks; 0 if all have the same */

	struct plan plan;
};

/* Sets the algorithm and the chunks, for blocks of up to `extent` bytes. */
void plan_choose(struct plan *plan, const tutti_group *group, tutti_kind kind, size_t extent);

/* Empties the group's cache of plans. */
void plans_forget(tutti_group *group);

const struct cached_plan *plan_make(tutti_group *group, size_t slot, struct plan_key key);

/* The plan of a plain collective, which is valid until the group's next call. NULL if the arguments
 * are bad or the count is huge, or if memory has run out. */
static inline const struct cached_plan *plan_find(tutti_group *group, struct plan_key key)
{
	uint64_t rest = (((uint64_t)key.root * 32 + key.kind) * 16 + key.type) * 8 + key.op;
	size_t slot = (key.count + (rest << 32)) * 0x9e3779b97f4a7c15 >> (64 - PLAN_BITS);
	const struct plan_key *held = group->plans ? &group->plans[slot].key : NULL;

	if (UNLIKELY(!held || held->count != key.count || held->kind != key.kind ||
		     held->type != key.type || held->op != key.op || held->root != key.root))
		return plan_make(group, slot, key);
	return &group->plans[slot];
}

/* The hash of what a signature has no room for, and the same in full for a mismatch report. */
uint32_t plan_digest(const struct plan *plan, const struct extras *extras);
void plan_details(const struct plan *plan, const struct extras *extras, struct details *details);

/* What the other ranks' calls must agree with. */
static inline struct signature plan_signature(const struct plan *plan, tutti_kind kind,
					      uint64_t count)
{
	bool has_digest = plan->extras.label || plan->user || plan->forced || plan->compression;

	return (struct signature){.count = count,
				  .digest = has_digest ? plan_digest(plan, &plan->extras) : 0,
				  .root = (uint16_t)plan->root,
				  .kind = kind,
				  .precise = plan->precise,
				  .pairwise = plan->pairwise,
				  .type = MIN((int)plan->type, SIGNED_OTHER),
				  .op = MIN((int)plan->reduction, SIGNED_OTHER)};
}

#endif
