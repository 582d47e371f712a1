/* Runs an algorithm over an operation's windows, and gives it messages and memory. */
#include "coll/op/lane.h"

#include "coll/op/average.h"
#include "coll/op/kinds.h"
#include "coll/op/staging.h"
#include "coll/op/thresholds.h"

#include <errno.h>

static struct pool *pool_of(const struct lane *lane)
{
	return &lane->op->future.runtime->pool;
}

void *chunk_take(struct pool *pool, struct chunk **chunks, size_t bytes)
{
	struct chunk *chunk = bytes > SIZE_MAX / 2 ? NULL : pool_take(pool, sizeof(*chunk) + bytes);

	if (!chunk)
		return NULL;
	chunk->next = *chunks;
	chunk->bytes = sizeof(*chunk) + bytes;
	*chunks = chunk;
	return chunk->data;
}

NOINLINE bool lane_scratch(struct lane *lane, struct span *scratch, size_t bytes)
{
	*scratch = span_of(chunk_take(pool_of(lane), &lane->scratch, bytes), bytes);
	if (!scratch->data)
		call_fail_here(&lane->op->call, CAUSE_SYSTEM, ENOMEM);
	return scratch->data;
}

bool lane_pack(struct lane *lane, struct blocks *packed, const struct blocks *like, int first,
	       int count, size_t scale)
{
	size_t each = block(like, first).size * scale, total = each * (size_t)count;
	struct span table;

	*packed = blocks_even(span_of(NULL, 0), each);
	if (like->offsets) {
		if (!lane_scratch(lane, &table, ((size_t)count + 1) * sizeof(size_t)))
			return false;

		size_t *offsets = (size_t *)(void *)table.data;
		offsets[0] = 0;
		for (int i = 0; i < count; i++)
			offsets[i + 1] =
				offsets[i] + block(like, (first + i) % lane->size).size * scale;
		total = offsets[count];
		packed->offsets = offsets;
		packed->widest = packed->most = MIN(like->widest, like->most) * scale;
	}
	return lane_scratch(lane, &packed->all, total);
}

NOINLINE bool lane_is_zero_copy(const struct lane *lane, struct span data)
{
	const struct op *op = lane->op;
	uint64_t offset;

	return op->group->one_host && op->divisor == 1 &&
	       heap_locate(&op->group->world->net.heap, data, &offset);
}

NOINLINE void lane_recv_reduce_later(struct lane *lane, int from, struct span out, struct span own)
{
	struct span incoming;

	if (!lane_scratch(lane, &incoming, out.size))
		return;
	lane->defers = true;
	lane->deferred.out = out;
	lane->deferred.left = from < lane->rank ? incoming : own;
	lane->deferred.right = from < lane->rank ? own : incoming;
	lane_recv(lane, from, incoming);
}

bool lane_settle(struct lane *lane)
{
	lane->defers = false;
	return lane_combine(lane, lane->deferred.out, lane->deferred.left, lane->deferred.right);
}

/* How many bytes of each block a window has. It follows from values that all ranks share. */
static size_t window_bytes(const struct op *op, enum window_shape shape, size_t extent)
{
	size_t size = (size_t)op->group->size, element = MAX(op->element, 1);
	size_t bytes = op->group->one_host ? WINDOW_HOST_BYTES : WINDOW_NETWORK_BYTES;

	/* Ranks of a host share caches, and were a tenth quicker with pieces of half the size. */
	if (shape == WINDOW_SPLIT)
		bytes = MIN(bytes * size / (op->group->one_host ? 2 : 1), WINDOW_MOST_BYTES);
	else if (shape == WINDOW_PACKED)
		bytes = MIN(bytes, WINDOW_MOST_BYTES / size);
	/* Where data flows one way, the reader idles until the first window is written. */
	if (op->group->one_host && shapes[op->future.kind].rooted)
		while (bytes > WINDOW_LEAST_BYTES && extent < LANES * bytes)
			bytes /= 2;
	bytes /= op->precise ? 2 : 1;
	if (op->divisor > 1 && op->type > TUTTI_F64) /* the windows of integers are always wide */
		bytes /= wide_scale(op->type);
	return MAX(bytes - bytes % element, element);
}

/* Steps are numbered through the whole operation, and may wrap: windows that far apart are never in
 * flight together. No algorithm takes more steps than twice round the ring, and an average takes
 * one before those. */
static uint32_t steps_per_window(const struct op *op)
{
	return 2 * (uint32_t)op->group->size + 2;
}

static inline bool begin_window(struct lane *lane)
{
	struct op *op = lane->op;
	size_t index = op->next_window++;

	lane->busy = true;
	lane->root = op->root;
	lane->from = index * op->window;
	lane->step = op->first_step + (uint32_t)index * steps_per_window(op);
	look_through(&lane->in, &op->in, lane->from, op->window);
	look_through(&lane->out, &op->out, lane->from, op->window);
	return !op->staged || staging_before(lane);
}

static inline void end_window(struct lane *lane)
{
	if (lane->op->staged)
		staging_after(lane);
	chunks_return(pool_of(lane), &lane->scratch);
	lane->busy = false;
}

static inline void retire(struct op *op)
{
	if (--op->busy_lanes)
		return;
	op->first_step = (op->first_step + (uint32_t)op->windows * steps_per_window(op)) | 1;
	op->algorithm = NULL;
	op_proceed(op);
}

HOT void lane_run(struct task *task)
{
	struct lane *lane = OWNER(task, struct lane, waiter.task);
	struct op *op = lane->op;
	struct net *net = &op->group->world->net;

	if (call_failed(&op->call))
		return;
	if (!op->algorithm) {
		op_proceed(op);
		return;
	}
	if (lane->busy || op->next_window < op->windows) {
		if (!lane->busy && !begin_window(lane))
			return;
		lane->waiter.pending++;
		op->call.post_flags |= lane->size > 2 ? POST_MORE : 0;

		co_result result = UNLIKELY(op->divisor > 1) ? average_run(lane)
							     : op->algorithm->run(lane->co, lane);
		op->call.post_flags = 0;
		net_push(net);
		lane->waiter.pending--;
		if (result == CO_WAITING)
			return;
		end_window(lane);
	}
	if (op->next_window < op->windows) /* after others have had their turn */
		task_schedule(op_loop(op), task);
	else
		retire(op);
}

NOINLINE static void start_more_lanes(struct op *op)
{
	if (!op->more_lanes) {
		op->more_lanes = op_alloc(op, LANES - 1, sizeof(struct lane));
		for (int i = 0; op->more_lanes && i < LANES - 1; i++)
			lane_init(&op->more_lanes[i], op);
	}
	for (; op->more_lanes && op->busy_lanes < MIN(op->windows, LANES); op->busy_lanes++)
		task_schedule(op_loop(op), &op->more_lanes[op->busy_lanes - 1].waiter.task);
}

void lanes_start(struct op *op, const struct algorithm *algorithm, bool at_once)
{
	size_t extent = MAX(op->in.widest, op->out.widest);
	bool tiny = extent <= WINDOW_MOST_BYTES / 2 / WORLD_SIZE_MAX && !op->pairwise;

	op->algorithm = algorithm;
	/* No division if it is tiny. */
	op->window = tiny ? extent : window_bytes(op, algorithm->shape, extent);
	op->windows = extent <= op->window ? 1 : (extent - 1) / op->window + 1;
	op->next_window = 0;
	op->busy_lanes = 1;
	if (!at_once)
		op_yield(op);
	if (op->windows > 1) {
		/* An output that is also the input has just been read, and so is in the cache. */
		op->streams = !op->staged && op->in.all.data != op->out.all.data &&
			      op->in.all.size + op->out.all.size >= op->group->world->cache_share;
		start_more_lanes(op);
	}
	if (at_once)
		lane_run(&op->lane.waiter.task);
}

static inline void lane_stop(struct lane *lane)
{
	task_cancel(&lane->waiter.task);
	chunks_return(pool_of(lane), &lane->scratch);
}

void lanes_stop(struct op *op)
{
	lane_stop(&op->lane);
	for (int i = 0; op->more_lanes && i < LANES - 1; i++)
		lane_stop(&op->more_lanes[i]);
}
