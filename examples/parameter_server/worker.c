/* A worker: pull, compute, push, and again. It has nothing else to do, so it simply waits. */
#include "protocol.h"

enum {
	PATIENCE_MS = 5000 /* for the word to stop, once a message has failed */
};

static struct parcel weights, gradient;

static void compute_gradient(const struct images *share, uint64_t *draws)
{
	static struct pass pass;
	int chosen[BATCH];

	for (int i = 0; i < BATCH; i++)
		chosen[i] = (int)random_below(draws, (uint32_t)share->count);
	network_forward(weights.values, &pass, share, chosen, BATCH);
	for (int layer = LAYERS - 1; layer >= 0; layer--)
		network_backward(weights.values, &pass, layer, gradient.values);
	gradient.version = weights.version;
	gradient.loss = pass.loss / BATCH;
}

static bool pull(tutti_group *world)
{
	return tutti_await(tutti_send(world, NULL, 0, TUTTI_U8, SERVER, TAG_PULL, NULL)) ==
		       TUTTI_OK &&
	       tutti_await(tutti_recv(world, &weights, sizeof(weights), TUTTI_U8, SERVER,
				      TAG_WEIGHTS, NULL)) == TUTTI_OK;
}

static bool push(tutti_group *world)
{
	return tutti_await(tutti_send(world, &gradient, sizeof(gradient), TUTTI_U8, SERVER,
				      TAG_PUSH, NULL)) == TUTTI_OK;
}

void work(tutti_group *world, const struct images *share)
{
	tutti_future *stop = tutti_recv(world, NULL, 0, TUTTI_U8, SERVER, TAG_STOP, NULL);
	uint64_t draws = (uint64_t)tutti_rank(world);
	long pushed = 0;

	for (; tutti_test(stop) == TUTTI_PENDING && pull(world); pushed++) {
		compute_gradient(share, &draws);
		if (!push(world))
			break;
	}

	/* Messages fail when the server leaves, which is in order if it has said so. */
	check(tutti_wait(stop, PATIENCE_MS));
	tutti_release(stop);
	say("worker %d ends after %ld gradients", tutti_rank(world), pushed);
	check(tutti_finalize(world));
}
