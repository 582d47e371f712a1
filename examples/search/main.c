/* A sharded search server. Every rank holds a share of the images, and rank 0 also serves HTTP. */
#include "example.h"
#include "http.h"

#include <unistd.h>

static struct http_settings settings = {"127.0.0.1", 8080, TRAINING_IMAGES, NULL};
static const char *folder = FASHION_FOLDER;

static const struct flag flags[] = {
	{"--address", "to listen on", .text = &settings.address},
	{"--port", "to listen on, or 0 for any", &settings.port, 0, 65535, NULL},
	{"--images", "how many to search", &settings.total, 1, TRAINING_IMAGES, NULL},
	{"--data", "the data set's folder", .text = &folder},
	{0},
};

static void be_the_front(struct shard *shard)
{
	struct images test = images_load(folder, TEST_SET, 0, TEST_IMAGES);
	struct front front;

	settings.named = &test;
	front_open(&front, shard);
	http_serve(&front, &settings);
	check(tutti_finalize(shard->world));
	event_base_free(front.base);
	images_free(&test);
}

int main(int argc, char **argv)
{
	tutti_group *world;

	parse_flags(argc, argv, flags);
	check(tutti_init(NULL, &world));

	int rank = tutti_rank(world), ranks = tutti_size(world);
	int start = share_start((int)settings.total, rank, ranks);
	int end = share_start((int)settings.total, rank + 1, ranks);
	struct shard shard = {world, world, nearest_register(world),
			      images_load(folder, TRAINING_SET, start, end - start)};

	say("rank %d is process %d, with %d images", rank, (int)getpid(), end - start);
	check(tutti_await(tutti_barrier(world, NULL)));
	check(tutti_group_set_timeout(world, TUTTI_FOREVER)); /* the next query may take days */
	if (rank == FRONT) {
		be_the_front(&shard);
	} else {
		shard_serve(&shard);
		check(tutti_finalize(world));
	}
	images_free(&shard.images);
	return 0;
}
