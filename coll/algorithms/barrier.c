/* The barrier algorithms. They do not wait for earlier collectives, because the barrier operation
 * starts only after those are done. */
#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

/* After the step at distance d, each rank knows that the 2d - 1 ranks before it have arrived. */
static co_result dissemination(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	for (co->step = 1; co->step < lane->size; co->step *= 2) {
		lane_send(lane, lane_peer(lane, co->step), span_of(NULL, 0));
		lane_recv(lane, lane_peer(lane, -co->step), span_of(NULL, 0));
		CO_STEP(co, lane);
	}
	CO_END(co);
}

static co_result direct(struct co *co, struct lane *lane)
{
	CO_BEGIN(co);
	for (int distance = 1; distance < lane->size; distance++)
		lane_send(lane, lane_peer(lane, distance), span_of(NULL, 0));
	for (int distance = 1; distance < lane->size; distance++)
		lane_recv(lane, lane_peer(lane, -distance), span_of(NULL, 0));
	CO_FLUSH(co, lane);
	CO_END(co);
}

const struct algorithm barrier_direct = {"direct", .run = direct, .direct_ranks = DIRECT_RANKS};
const struct algorithm barrier_dissemination = {"dissemination", .run = dissemination};
