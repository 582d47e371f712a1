/* The barrier algorithms. They do not wait for earlier collectives, because the barrier operation
 * starts only after those are done. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* After the step at distance d, each rank knows that the 2d - 1 ranks before it have arrived. */
static co_result dissemination(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	for (co->step = 1; co->step < chunk->size; co->step *= 2) {
		chunk_send(chunk, chunk_peer(chunk, co->step), span_of(NULL, 0));
		chunk_recv(chunk, chunk_peer(chunk, -co->step), span_of(NULL, 0));
		CO_STEP(co, chunk);
	}
	CO_END(co);
}

static co_result direct(struct co *co, struct chunk *chunk)
{
	CO_BEGIN(co);
	for (int distance = 1; distance < chunk->size; distance++)
		chunk_send(chunk, chunk_peer(chunk, distance), span_of(NULL, 0));
	for (int distance = 1; distance < chunk->size; distance++)
		chunk_recv(chunk, chunk_peer(chunk, -distance), span_of(NULL, 0));
	CO_FLUSH(co, chunk);
	CO_END(co);
}

const struct algorithm barrier_direct = {"direct", .run = direct, .direct_ranks = DIRECT_RANKS};
const struct algorithm barrier_dissemination = {"dissemination", .run = dissemination};
