/* A step of data-parallel training, in outline. Each rank computes the gradient of one layer after
 * another, and starts to sum it over all ranks while it computes the next.
 *
 *	cc demo.c -o demo $(pkg-config --cflags --libs tutti)
 *	tutti run -n 4 ./demo
 */
#include <tutti/tutti.h>

#include <stdio.h>
#include <stdlib.h>

enum {
	LAYERS = 8,
	WEIGHTS = 1 << 20, /* in a layer */
};

static float gradients[LAYERS][WEIGHTS];

static void check(tutti_status status)
{
	if (status == TUTTI_OK)
		return;
	fprintf(stderr, "demo: %s\n", tutti_last_error());
	exit(EXIT_FAILURE);
}

/* A small whole number, so that sums are exact in any order. */
static float gradient(int rank, int layer, int weight)
{
	return (float)((31 * rank + 7 * layer + weight) % 101);
}

static void compute_layer(int rank, int layer)
{
	for (int weight = 0; weight < WEIGHTS; weight++)
		gradients[layer][weight] = gradient(rank, layer, weight);
}

static int64_t count_wrong_sums(int ranks, int layer)
{
	int64_t wrong = 0;

	for (int weight = 0; weight < WEIGHTS; weight++) {
		float sum = 0;

		for (int rank = 0; rank < ranks; rank++)
			sum += gradient(rank, layer, weight);
		wrong += gradients[layer][weight] != sum;
	}
	return wrong;
}

int main(void)
{
	tutti_group *world;
	tutti_future *sums[LAYERS];
	int64_t wrong = 0;

	check(tutti_init(NULL, &world));
	int rank = tutti_rank(world), ranks = tutti_size(world);

	/* Each call returns at once, and its sum goes on in the background. */
	for (int layer = 0; layer < LAYERS; layer++) {
		compute_layer(rank, layer);
		sums[layer] =
			tutti_allreduce(world, gradients[layer], gradients[layer], WEIGHTS,
					TUTTI_F32, TUTTI_SUM, TUTTI_OPTIONS(.timeout_ms = 60000));
	}

	/* A layer is ours again once its future is done. The later ones may still be in flight. */
	for (int layer = 0; layer < LAYERS; layer++) {
		check(tutti_await(sums[layer]));
		wrong += count_wrong_sums(ranks, layer);
	}
	printf("rank %d of %d: summed %d layers of %zu MiB, each while working on the next\n", rank,
	       ranks, LAYERS, sizeof(gradients[0]) >> 20);
	fflush(stdout);

	check(tutti_await(tutti_allreduce(world, &wrong, &wrong, 1, TUTTI_I64, TUTTI_SUM, NULL)));
	if (rank == 0)
		printf("checked %lld sums: %lld wrong\n", (long long)ranks * LAYERS * WEIGHTS,
		       (long long)wrong);
	check(tutti_finalize(world));
	return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
