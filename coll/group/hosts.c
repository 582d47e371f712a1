/* Sorts a group's ranks by host. */
#include "coll/group/hosts.h"

#include "coll/sort.h"

/* Returns sorted pairs of leader and rank. Sorting by host id would not do: the ids change from run
 * to run, and so would the order of sums. */
static const struct pair *by_leader(const struct context *context, struct pair *pairs)
{
	size_t size = (size_t)context->size;
	uint64_t host = 0, leader = 0;

	for (int rank = 0; rank < context->size; rank++)
		pairs[rank] =
			(struct pair){context->net->endpoints[context_member(context, rank)].host,
				      (uint64_t)rank};

	const struct pair *by_host = sort_pairs(pairs, size);
	for (size_t i = 0; i < size; i++) {
		if (!by_host[i].key || by_host[i].key != host)
			leader = by_host[i].value;
		host = by_host[i].key;
		pairs[i] = (struct pair){leader, by_host[i].value};
	}
	return sort_pairs(pairs, size);
}

struct hosts *hosts_new(const struct context *context)
{
	size_t size = (size_t)context->size;
	struct hosts *hosts = memory_zalloc(1, sizeof(*hosts) + (3 * size + 1) * sizeof(int));
	struct pair *pairs = hosts ? memory_zalloc(2 * size, sizeof(*pairs)) : NULL;

	if (!pairs) {
		memory_free(hosts);
		return NULL;
	}
	hosts->leaders = hosts->ranks + size;
	hosts->starts = hosts->leaders + size;

	const struct pair *order = by_leader(context, pairs);
	for (int i = 0; i < context->size; i++) {
		hosts->ranks[i] = (int)order[i].value;
		if (order[i].key == order[i].value) {
			hosts->leaders[hosts->count] = hosts->ranks[i];
			hosts->starts[hosts->count++] = i;
		}
	}
	hosts->starts[hosts->count] = context->size;
	hosts->own = hosts_find(hosts, context->rank, &hosts->place);
	memory_free(pairs);
	return hosts;
}

int hosts_find(const struct hosts *hosts, int rank, int *place)
{
	int host = 0, at = 0;

	while (hosts->ranks[at] != rank)
		host += ++at == hosts->starts[host + 1];
	*place = at - hosts->starts[host];
	return host;
}
