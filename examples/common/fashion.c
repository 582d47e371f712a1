/* Reads the data set's gzipped IDX files. */
#include "fashion.h"

#include "example.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* A file starts with two zeros, 8 for bytes, its number of dimensions, and four bytes for each. */
static void *read_items(const char *folder, const char *set, const char *what, int dimensions,
			int item_bytes, int first, int count)
{
	char path[PATH_MAX], *items = allocate((size_t)count, (size_t)item_bytes);
	char magic[4];

	snprintf(path, sizeof(path), "%s/%s-%s-idx%d-ubyte.gz", folder, set, what, dimensions);

	gzFile file = gzopen(path, "rb");
	if (!file)
		die("cannot open %s: %s; install dataset-fashion-mnist, or give --data", path,
		    strerror(errno));
	if (gzread(file, magic, 4) != 4 || memcmp(magic, (char[]){0, 0, 8, dimensions}, 4) != 0 ||
	    gzseek(file, 4L * dimensions + (long)first * item_bytes, SEEK_CUR) < 0 ||
	    gzread(file, items, (unsigned)(count * item_bytes)) != count * item_bytes)
		die("%s is damaged", path);
	gzclose(file);
	return items;
}

struct images images_load(const char *folder, enum fashion_set set, int first, int count)
{
	const char *name = set == TRAINING_SET ? "train" : "t10k";
	struct images images = {
		.first = first,
		.count = count,
		.pixels = read_items(folder, name, "images", 3, PIXELS, first, count),
		.labels = read_items(folder, name, "labels", 1, 1, first, count),
	};

	for (int i = 0; i < count; i++)
		if (images.labels[i] >= LABELS)
			die("the labels in %s are damaged", folder);
	return images;
}

void images_free(struct images *images)
{
	free(images->pixels);
	free(images->labels);
}

const char *label_name(int label)
{
	static const char *const names[LABELS] = {"T-shirt/top", "Trouser",   "Pullover", "Dress",
						  "Coat",        "Sandal",    "Shirt",    "Sneaker",
						  "Bag",         "Ankle boot"};

	return names[label];
}
