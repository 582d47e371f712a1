/* An exact search, and the top-k reduction. */
#include "nearest.h"

#include "example.h"

/* A total order, so the answer is the same however the images are shared out. */
static bool is_nearer(const struct neighbour *a, const struct neighbour *b)
{
	return a->distance != b->distance ? a->distance < b->distance : a->index < b->index;
}

static void consider(struct answer *answer, struct neighbour candidate)
{
	int place = answer->count;

	if (answer->count < answer->k)
		answer->count++;
	for (; place > 0 && is_nearer(&candidate, &answer->nearest[place - 1]); place--)
		if (place < answer->count)
			answer->nearest[place] = answer->nearest[place - 1];
	if (place < answer->count)
		answer->nearest[place] = candidate;
}

static int32_t distance_between(const uint8_t *a, const uint8_t *b)
{
	int32_t sum = 0;

	for (int i = 0; i < PIXELS; i++)
		sum += (a[i] - b[i]) * (a[i] - b[i]);
	return sum;
}

void nearest_scan(const struct images *shard, const struct query *query, struct answer *answer)
{
	*answer = (struct answer){.k = query->k, .searched = shard->count};
	for (int i = 0; i < shard->count; i++) {
		int32_t distance = distance_between(query->pixels, shard->pixels[i]);

		consider(answer, (struct neighbour){distance, shard->first + i, shard->labels[i]});
	}
}

static void merge(void *left, const void *right, size_t count, tutti_type type, void *unused)
{
	struct answer *into = left;
	const struct answer *from = right;

	(void)type, (void)unused;
	for (; count--; into++, from++) {
		into->searched += from->searched;
		for (int i = 0; i < from->count; i++)
			consider(into, from->nearest[i]);
	}
}

tutti_op nearest_register(tutti_group *world)
{
	tutti_op op;

	check(tutti_op_register(world,
				TUTTI_REDUCTION(.name = "top_k", .combine = merge, .commutative = 1,
						.record_size = sizeof(struct answer)),
				&op));
	return op;
}
