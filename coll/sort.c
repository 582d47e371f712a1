/* Implements both forms of the sort with one bottom-up merge. */
#include "coll/sort.h"

#include <sys/param.h>

/* Continues the current merge, and returns the remaining budget. If any remains, the merge is
 * finished and `start` has moved past it. */
static size_t merge(struct sorter *sorter, size_t left_count, size_t right_count, size_t budget)
{
	const struct pair *left = sorter->pairs + sorter->start, *right = left + left_count;
	struct pair *out = sorter->spare + sorter->start;
	size_t i = sorter->left, j = sorter->right;

	for (; budget && i + j < left_count + right_count; budget--) {
		bool takes_right =
			i == left_count || (j < right_count && right[j].key < left[i].key);

		out[i + j] = *(takes_right ? &right[j] : &left[i]);
		j += takes_right;
		i += !takes_right;
	}
	sorter->start += budget ? i + j : 0;
	sorter->left = budget ? 0 : i;
	sorter->right = budget ? 0 : j;
	return budget;
}

bool sorter_step(struct sorter *sorter, size_t budget)
{
	sorter->width = MAX(sorter->width, 1);
	while (sorter->width < sorter->count) {
		size_t rest = sorter->count - sorter->start, left = MIN(sorter->width, rest);
		size_t right = MIN(sorter->width, rest - left);

		if (!(budget = merge(sorter, left, right, budget)))
			return false;
		if (sorter->start == sorter->count)
			*sorter = (struct sorter){sorter->spare, sorter->pairs, sorter->count,
						  .width = 2 * sorter->width};
	}
	return true;
}

static size_t run_length(const struct pair *pairs, size_t count)
{
	size_t length = MIN(count, 1);

	while (length < count && pairs[length - 1].key <= pairs[length].key)
		length++;
	return length;
}

/* Merges the runs that are already sorted, since lists of buffers are mostly in order. */
struct pair *sort_pairs(struct pair *pairs, size_t count)
{
	struct sorter sorter = {.pairs = pairs, .spare = pairs + count};

	while (run_length(sorter.pairs, count) < count) {
		while (sorter.start < count) {
			const struct pair *rest = sorter.pairs + sorter.start;
			size_t left = run_length(rest, count - sorter.start);
			size_t right = run_length(rest + left, count - sorter.start - left);

			merge(&sorter, left, right, SIZE_MAX);
		}
		sorter = (struct sorter){.pairs = sorter.spare, .spare = sorter.pairs};
	}
	return sorter.pairs;
}
