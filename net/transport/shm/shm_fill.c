/* Copies payloads into slots, and times plain stores against streaming stores. */
#include "net/transport/shm/shm_fill.h"

#include <stdatomic.h>

#define SHM_TRIAL_PERIOD 32 /* slots between two trials; a trial costs half a slot */
#define SHM_TRIAL_VOTES 3   /* the lead in trials that makes a link change its method */
/* Time of plain / streaming stores, in %: under 100 with a shared cache, else 200 to 300. */
#define SHM_STREAM_GAIN 150

static void fill(bool streams, char *to, struct span payload)
{
	if (streams)
		span_stream(span_of(to, payload.size), payload);
	else
		span_copy(span_of(to, payload.size), payload);
}

static void run_trial(struct filling *filling, const struct loop *loop, char *slot,
		      struct span payload)
{
	size_t half = payload.size / 2 / 64 * 64;
	bool first = filling->trials++ % 2; /* alternate, as the second half is prefetched better */
	int64_t took[2], start = loop_now(loop);

	filling->slots = 0;
	fill(first, slot, span_slice(payload, 0, half));
	atomic_thread_fence(memory_order_seq_cst); /* so that the time includes all the stores */
	took[first] = loop_now(loop) - start;
	fill(!first, slot + half, span_after(payload, half));
	atomic_thread_fence(memory_order_seq_cst);
	took[!first] = loop_now(loop) - start - took[first];

	if (filling->streams == (took[false] * 100 > took[true] * SHM_STREAM_GAIN)) {
		filling->votes -= filling->votes > 0;
	} else if (++filling->votes == SHM_TRIAL_VOTES) {
		filling->streams = !filling->streams;
		filling->votes = 0;
	}
}

void shm_fill(struct filling *filling, const struct loop *loop, char *slot, struct span payload)
{
	/* A short payload says little about long ones, so trials use only long payloads. After a
	 * trial that favours the other method, the next trials follow at once. */
	filling->longest =
		MAX(filling->longest - filling->longest / SHM_TRIAL_PERIOD, payload.size);
	if ((++filling->slots >= SHM_TRIAL_PERIOD || filling->votes) &&
	    payload.size > filling->longest / 2)
		run_trial(filling, loop, slot, payload);
	else
		fill(filling->streams, slot, payload);
}
