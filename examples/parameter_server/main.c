/* A parameter server: rank 0 keeps the weights, and all other ranks compute gradients for it, each
 * at its own pace. */
#include "protocol.h"

#include <unistd.h>

static long updates = 4000, image_count = TRAINING_IMAGES;
static const char *folder = FASHION_FOLDER;

static const struct flag flags[] = {
	{"--updates", "gradients to apply", &updates, 1, INT32_MAX, NULL},
	{"--images", "how many to share among the workers", &image_count, 1024, TRAINING_IMAGES,
	 NULL},
	{"--data", "the data set's folder", .text = &folder},
	{0},
};

int main(int argc, char **argv)
{
	tutti_group *world;
	struct images images;

	parse_flags(argc, argv, flags);
	check(tutti_init(NULL, &world));

	int rank = tutti_rank(world), workers = tutti_size(world) - 1;
	if (workers < 1)
		die("a server needs workers: tutti run -n 4 %s", argv[0]);
	say("rank %d is process %d", rank, (int)getpid());
	if (rank == SERVER) {
		images = images_load(folder, TEST_SET, 0, TEST_IMAGES);
		serve(world, &images, updates);
	} else {
		int start = share_start((int)image_count, rank - 1, workers);

		images = images_load(folder, TRAINING_SET, start,
				     share_start((int)image_count, rank, workers) - start);
		work(world, &images);
	}
	images_free(&images);
	return 0;
}
