/* Fashion-MNIST: small grey pictures of clothes, each with one of ten labels.
 *
 * The data is by Han Xiao, Kashif Rasul and Roland Vollgraf, copyright 2017 Zalando SE, under the
 * MIT licence: https://github.com/zalandoresearch/fashion-mnist */
#ifndef FASHION_H
#define FASHION_H

#include <stdint.h>

#define FASHION_FOLDER "/usr/share/datasets/fashion-mnist" /* Debian's dataset-fashion-mnist */

enum {
	PIXELS = 28 * 28,
	LABELS = 10,
	TRAINING_IMAGES = 60000,
	TEST_IMAGES = 10000,
};

enum fashion_set {
	TRAINING_SET,
	TEST_SET
};

/* A run of `count` images, from number `first` of their set on. */
struct images {
	int first, count;
	uint8_t (*pixels)[PIXELS];
	uint8_t *labels;
};

/* Dies if the files are missing or damaged. */
struct images images_load(const char *folder, enum fashion_set set, int first, int count);
void images_free(struct images *images);

const char *label_name(int label);

#endif
