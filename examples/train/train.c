/* Data-parallel training. Every rank has the whole network and the whole data set, and computes the
 * gradient of its share of each batch. All apply the same sum, so their weights never differ. */
#include "example.h"
#include "network.h"

#include <signal.h>
#include <stdlib.h>
#include <zlib.h>

enum {
	BATCH = 128,
	REPORTS_PER_EPOCH = 4,
	CRASH_STEP = 10,
};

static const float first_rate = 0.1F, momentum = 0.9F;

static long epochs = 4, image_count = TRAINING_IMAGES, seed = 1, crashing_rank = -1;
static const char *folder = FASHION_FOLDER;

static const struct flag flags[] = {
	{"--epochs", "passes over the images", &epochs, 1, 1000, NULL},
	{"--images", "how many of them to learn from", &image_count, BATCH, TRAINING_IMAGES, NULL},
	{"--seed", "for the first weights and the order of images", &seed, 0, INT32_MAX, NULL},
	{"--crash", "a rank that kills itself early on", &crashing_rank, -1, INT32_MAX, NULL},
	{"--data", "the data set's folder", .text = &folder},
	{0},
};

struct trainer {
	tutti_group *group; /* the ranks that are left */
	struct images training, test;
	int order[TRAINING_IMAGES];
	const int *batch; /* a place in that order */
	bool doomed;
	long step;
	struct pass pass;
	float weights[WEIGHTS], gradient[WEIGHTS], velocity[WEIGHTS];
	float loss;  /* of the last batch */
	int correct; /* on the test set */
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

/* Whether it succeeded here. Any failure but the loss of a rank ends the program. */
static bool survives(tutti_future *future)
{
	tutti_status status = tutti_await(future);

	if (status != TUTTI_PEER_LOST)
		check(status);
	return status == TUTTI_OK;
}

static bool sum_gradients(struct trainer *t)
{
	tutti_future *sums[LAYERS + 1];
	int start = share(t, BATCH, 0);
	bool ok = true;

	network_forward(t->weights, &t->pass, &t->training, t->batch + start,
			share(t, BATCH, 1) - start);
	sums[LAYERS] =
		tutti_allreduce(t->group, &t->pass.loss, &t->loss, 1, TUTTI_F32, TUTTI_SUM, NULL);

	/* Each layer's sum travels while the next layer's gradient is computed. */
	for (int layer = LAYERS - 1; layer >= 0; layer--) {
		float *part = t->gradient + layers[layer].start;

		network_backward(t->weights, &t->pass, layer, t->gradient);
		sums[layer] = tutti_allreduce(t->group, part, part, (size_t)layers[layer].count,
					      TUTTI_F32, TUTTI_SUM, NULL);
	}
	if (t->doomed && t->step == CRASH_STEP)
		raise(SIGKILL);
	for (int i = 0; i <= LAYERS; i++)
		ok &= survives(sums[i]);
	return ok;
}

static bool count_correct(struct trainer *t)
{
	t->correct = network_score(t->weights, &t->pass, &t->test, share(t, TEST_IMAGES, 0),
				   share(t, TEST_IMAGES, 1));
	return survives(
		tutti_allreduce(t->group, &t->correct, &t->correct, 1, TUTTI_I32, TUTTI_SUM, NULL));
}

/* When a rank dies, some of the others may have their sums and some not. So they agree on the
 * outcome before anyone uses it, and after a failure the survivors share out the work again. */
static void insist(struct trainer *t, bool (*attempt)(struct trainer *))
{
	for (;;) {
		bool ok = attempt(t);
		tutti_group *survivors;

		check(tutti_await(tutti_agree(t->group, &ok, NULL)));
		if (ok)
			return;
		check(tutti_await(tutti_group_shrink(t->group, &survivors, NULL)));
		tutti_group_release(t->group);
		t->group = survivors;
		if (leads(t))
			say("a rank is lost in step %ld; going on with %d", t->step,
			    tutti_size(survivors));
	}
}

static void descend(struct trainer *t, float rate)
{
	for (int i = 0; i < WEIGHTS; i++) {
		t->velocity[i] = momentum * t->velocity[i] + t->gradient[i] / BATCH;
		t->weights[i] -= rate * t->velocity[i];
	}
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

static void train_one_epoch(struct trainer *t, long epoch)
{
	int batches = t->training.count / BATCH, unreported = 0;
	float loss = 0;

	shuffle(t->order, t->training.count, (uint64_t)(seed * 1000 + epoch));
	for (int batch = 1; batch <= batches; batch++, t->step++) {
		t->batch = &t->order[(batch - 1) * BATCH];
		insist(t, sum_gradients);
		descend(t, first_rate * (1 - (float)t->step / (float)(epochs * batches)));

		loss += t->loss / BATCH;
		unreported++;
		if (batch * REPORTS_PER_EPOCH % batches >= REPORTS_PER_EPOCH)
			continue;
		if (leads(t))
			say("epoch %ld, batch %d of %d: loss %.3f", epoch, batch, batches,
			    loss / (float)unreported);
		loss = 0;
		unreported = 0;
	}
}

int main(int argc, char **argv)
{
	static struct trainer trainer;
	struct trainer *t = &trainer;
	double start = seconds_now();
	tutti_group *world;

	parse_flags(argc, argv, flags);
	check(tutti_init(NULL, &world));
	t->group = world;
	t->doomed = tutti_rank(world) == crashing_rank;
	t->training = images_load(folder, TRAINING_SET, 0, (int)image_count);
	t->test = images_load(folder, TEST_SET, 0, TEST_IMAGES);
	network_init(t->weights, (uint64_t)seed);

	for (long epoch = 1; epoch <= epochs; epoch++) {
		train_one_epoch(t, epoch);
		insist(t, count_correct);
		if (leads(t))
			say("epoch %ld: test accuracy %.2f%% after %.1f s", epoch,
			    100.0 * t->correct / TEST_IMAGES, seconds_now() - start);
	}
	say("rank %d: the weights' checksum is %08lx", tutti_rank(world),
	    crc32(0, (const Bytef *)t->weights, sizeof(t->weights)));

	images_free(&t->training);
	images_free(&t->test);
	return tutti_finalize(world);
}
