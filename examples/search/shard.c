/* A rank behind the front. It only ever scans or waits, so it needs no event loop. The deadlines
 * are the front's, whose timeout ends a collective on every rank. */
#include "shard.h"

#include "example.h"

static tutti_status answer_one_query(struct shard *shard)
{
	struct query query;
	struct answer answer;
	tutti_status status = tutti_await(
		tutti_broadcast(shard->group, &query, sizeof(query), TUTTI_U8, FRONT, NULL));

	if (status == TUTTI_PEER_LOST)
		return status;

	/* Posted before the scan, the reduction tells whether anybody still wants the answer. */
	tutti_future *scanned = tutti_promise(shard->group);
	tutti_future *merged = tutti_reduce(shard->group, &answer, NULL, 1, TUTTI_RECORD,
					    shard->top_k, FRONT, TUTTI_OPTIONS(.after = scanned));
	if (status == TUTTI_OK && tutti_test(merged) == TUTTI_PENDING)
		nearest_scan(&shard->images, &query, &answer);
	tutti_complete(scanned, status, "a shard did not get the query");
	tutti_release(scanned);
	return tutti_await(merged);
}

void shard_serve(struct shard *shard)
{
	while (tutti_group_translate(shard->world, FRONT, shard->group) == FRONT) {
		tutti_status status = answer_one_query(shard);
		tutti_group *survivors;

		if (status == TUTTI_PEER_LOST) {
			check(tutti_await(tutti_group_shrink(shard->group, &survivors, NULL)));
			tutti_group_release(shard->group);
			shard->group = survivors;
		} else if (status != TUTTI_ABORTED && status != TUTTI_TIMEOUT) {
			check(status);
		}
	}
}
