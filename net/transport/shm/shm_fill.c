/* Copies payloads into slots, and times plain stores against streaming stores. */
#include "net/transport/shm/shm_fill.h"

#include <stdatomic.h>

/* One trial starts streaming, and this many in a row end it: wrong plain stores cost far more. */
#define SHM_TRIAL_VOTES 2
/* The time of plain stores, in % of that of streaming ones. On Zen 4 it is 40 to 190 between cores
 * that share a cache, and 450 to 800 between others. */
#define SHM_STREAM_GAIN 250

static void fill(bool streams, char *to, struct span payload)
{
	if (streams)
		span_stream(span_of(to, payload.size), payload);
	else
		span_copy(span_of(to, payload.size), payload);
}

static void vote(struct filling *filling)
{
	bool streams = filling->trials[0].took * filling->trials[1].bytes * 100 >
		       filling->trials[1].took * filling->trials[0].bytes * SHM_STREAM_GAIN;

	memset(filling->trials, 0, sizeof(filling->trials));
	filling->votes = streams ? SHM_TRIAL_VOTES : filling->votes - (filling->votes > 0);
}

void shm_fill(struct filling *filling, const struct loop *loop, unsigned slot, size_t offset,
	      char *to, struct span payload)
{
	size_t timed = 0;

	if (shm_fill_is_trial(slot, offset)) {
		int64_t start = loop_now(loop);

		timed = MIN(payload.size, TRIAL_BYTES - offset);
		fill(slot, to, span_slice(payload, 0, timed));
		atomic_thread_fence(memory_order_seq_cst); /* so that the time has all the stores */
		filling->trials[slot].took += loop_now(loop) - start;
		filling->trials[slot].bytes += (int64_t)timed;
	}
	if (timed && slot == 1 && filling->trials[0].bytes)
		vote(filling);
	fill(shm_fill_streams(filling), to + timed, span_after(payload, timed));
}
