/* Data-parallel training. Every rank has the whole network and the whole data set, and computes the
 * gradient of its share of each batch. All apply the same sum, so their weights never differ.
 * Whenever the group changes, all ranks continue from the state of its rank 0. */
#include "example.h"
#include "network.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
	BATCH = 128,
	REPORTS_PER_EPOCH = 4,
	CRASH_STEP = 10,
};

static const float first_rate = 0.1F, momentum = 0.9F;

static long epochs = 4, image_count = TRAINING_IMAGES, seed = 1, crashing_rank = -1, bits = 32;
static const char *folder = FASHION_FOLDER;

static const struct flag flags[] = {
	{"--epochs", "passes over the images", &epochs, 1, 1000, NULL},
	{"--images", "how many of them to learn from", &image_count, BATCH, TRAINING_IMAGES, NULL},
	{"--seed", "for the first weights and the order of images", &seed, 0, INT32_MAX, NULL},
	{"--crash", "a rank that kills itself early on", &crashing_rank, -1, INT32_MAX, NULL},
	{"--bits", "32, 16 or 8, for each gradient between hosts", &bits, 8, 32, NULL},
	{"--data", "the data set's folder", .text = &folder},
	{0},
};

/* All that a rank needs to take part. It changes only after a step has succeeded on this rank. */
struct state {
	bool valid;
	long step, finished_epochs;
	float weights[WEIGHTS], velocity[WEIGHTS];
};

struct trainer {
	tutti_group *group;
	struct state state, copy;
	struct images training, test;
	int batches;                /* in an epoch */
	int order[TRAINING_IMAGES]; /* of the images in the epoch `ordered_epoch` */
	long ordered_epoch;
	bool doomed;
	double start;
	struct pass pass;
	float gradient[WEIGHTS];
	float residual[WEIGHTS]; /* what compression has left out of the gradients so far */
	float loss;              /* summed over the batches since the last report */
	int unreported;
};

static bool leads(const struct trainer *t)
{
	return tutti_rank(t->group) == 0;
}

/* Where this rank's share of `total` things begins, or with `next` 1, where it ends. */
static int share(const struct trainer *t, int total, int next)
{
	return share_start(total, tutti_rank(t->group) + next, tutti_size(t->group));
}

static tutti_status sum_gradients(struct trainer *t, const int *batch, float *loss)
{
	tutti_future *sums[LAYERS + 1];
	int start = share(t, BATCH, 0);

	network_forward(t->state.weights, &t->pass, &t->training, batch + start,
			share(t, BATCH, 1) - start);
	sums[LAYERS] =
		tutti_allreduce(t->group, &t->pass.loss, loss, 1, TUTTI_F32, TUTTI_SUM, NULL);

	/* Each layer's sum travels while the next layer's gradient is computed. */
	for (int layer = LAYERS - 1; layer >= 0; layer--) {
		float *part = t->gradient + layers[layer].start;

		network_backward(t->state.weights, &t->pass, layer, t->gradient);
		sums[layer] = tutti_allreduce(
			t->group, part, part, (size_t)layers[layer].count, TUTTI_F32, TUTTI_SUM,
			TUTTI_OPTIONS(.residual = t->residual + layers[layer].start));
	}
	if (t->doomed && t->state.step == CRASH_STEP)
		raise(SIGKILL);

	tutti_future *all = tutti_all(t->group, sums, LAYERS + 1);
	for (int i = 0; i <= LAYERS; i++)
		tutti_release(sums[i]);
	return tutti_await(all);
}

static void descend(struct state *state, const float *gradient, float rate)
{
	for (int i = 0; i < WEIGHTS; i++) {
		state->velocity[i] = momentum * state->velocity[i] + gradient[i] / BATCH;
		state->weights[i] -= rate * state->velocity[i];
	}
	state->step++;
}

/* Every rank draws the same order. */
static void shuffle(int *order, int count, uint64_t draws)
{
	for (int i = 0; i < count; i++) {
		int other = (int)random_below(&draws, (uint32_t)i + 1);

		order[i] = order[other];
		order[other] = i;
	}
}

static void report_loss(struct trainer *t, long epoch, int batch, float loss)
{
	t->loss += loss / BATCH;
	t->unreported++;
	if (batch * REPORTS_PER_EPOCH % t->batches >= REPORTS_PER_EPOCH)
		return;
	if (leads(t))
		say("epoch %ld, batch %d of %d: loss %.3f", epoch, batch, t->batches,
		    t->loss / (float)t->unreported);
	t->loss = 0;
	t->unreported = 0;
}

static tutti_status train_one_batch(struct trainer *t, long epoch)
{
	int batch = (int)(t->state.step % t->batches);
	float loss, progress = (float)t->state.step / (float)(epochs * t->batches);

	if (t->ordered_epoch != epoch)
		shuffle(t->order, t->training.count, (uint64_t)(seed * 1000 + epoch));
	t->ordered_epoch = epoch;

	tutti_status status = sum_gradients(t, &t->order[batch * BATCH], &loss);
	if (status != TUTTI_OK)
		return status;
	descend(&t->state, t->gradient, first_rate * (1 - progress));
	report_loss(t, epoch, batch + 1, loss);
	return TUTTI_OK;
}

static tutti_status finish_epoch(struct trainer *t, long epoch)
{
	int correct = network_score(t->state.weights, &t->pass, &t->test, share(t, TEST_IMAGES, 0),
				    share(t, TEST_IMAGES, 1));
	tutti_status status = tutti_await(
		tutti_allreduce(t->group, &correct, &correct, 1, TUTTI_I32, TUTTI_SUM, NULL));

	if (status != TUTTI_OK)
		return status;
	t->state.finished_epochs = epoch;
	if (leads(t))
		say("epoch %ld: test accuracy %.2f%% after %.1f s", epoch,
		    100.0 * correct / TEST_IMAGES, seconds_now() - t->start);
	say("rank %d: after epoch %ld the weights' checksum is %08lx", tutti_rank(t->group), epoch,
	    crc32(0, (const Bytef *)t->state.weights, sizeof(t->state.weights)));
	return TUTTI_OK;
}

static bool is_finished(const struct trainer *t)
{
	return t->state.finished_epochs >= epochs;
}

/* Returns when it has finished, when a call fails, or when the group has changed. */
static tutti_status work(struct trainer *t)
{
	tutti_future *changed = tutti_group_changed(t->group);
	tutti_status status = TUTTI_OK;

	if (leads(t))
		say("step %ld: the group's size is %d", t->state.step, tutti_size(t->group));
	while (status == TUTTI_OK && !is_finished(t) && tutti_test(changed) == TUTTI_PENDING) {
		long epoch = t->state.finished_epochs + 1;

		status = t->state.step < epoch * t->batches ? train_one_batch(t, epoch)
							    : finish_epoch(t, epoch);
	}
	tutti_abort(changed);
	tutti_release(changed);
	return status;
}

/* When a rank dies, some of the others may have applied the step and some not. The broadcast puts
 * that right, and gives a new process its weights. */
static void train(struct trainer *t)
{
	for (tutti_group *next;; t->group = next) {
		t->copy = t->state; /* A broadcast that fails leaves its output undefined. */

		tutti_status status = tutti_await(
			tutti_broadcast(t->group, &t->copy, sizeof(t->copy), TUTTI_U8, 0, NULL));
		if (status == TUTTI_OK) {
			if (!t->copy.valid)
				die("every process that had the weights is gone");
			t->state = t->copy;
			status = work(t);
		}
		if (status == TUTTI_OK && is_finished(t) &&
		    tutti_await(tutti_barrier(t->group, NULL)) == TUTTI_OK)
			return;

		bool bug = status == TUTTI_MISMATCH || status == TUTTI_INVALID;
		if (bug || tutti_await(tutti_group_recover(t->group, &next, NULL)) != TUTTI_OK)
			die("%s", tutti_last_error());
		tutti_group_release(t->group);
		memset(t->residual, 0, sizeof(t->residual)); /* a failure leaves it undefined */
	}
}

int main(int argc, char **argv)
{
	static struct trainer trainer;
	struct trainer *t = &trainer;
	tutti_group *world;

	parse_flags(argc, argv, flags);
	if (bits != 32 && bits != 16 && bits != 8)
		die("--bits must be 32, 16 or 8");
	t->start = seconds_now();
	/* This comes before init, so that a running job does not have to wait for it. */
	t->training = images_load(folder, TRAINING_SET, 0, (int)image_count);
	t->test = images_load(folder, TEST_SET, 0, TEST_IMAGES);
	t->batches = t->training.count / BATCH;
	network_init(t->state.weights, (uint64_t)seed);

	check(tutti_init(NULL, &world));
	if (bits < 32)
		check(tutti_group_set_compression(world, bits == 16 ? TUTTI_COMPRESSION_BF16
								    : TUTTI_COMPRESSION_INT8));
	t->group = world;
	t->state.valid = !tutti_joined_late(world);
	t->doomed = t->state.valid && tutti_rank(world) == crashing_rank;
	train(t);

	images_free(&t->training);
	images_free(&t->test);
	return tutti_finalize(world);
}
