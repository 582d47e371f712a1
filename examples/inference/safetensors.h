/* A file in the safetensors format: a 64-bit length, a JSON header of that length, and the data. */
#ifndef SAFETENSORS_H
#define SAFETENSORS_H

#include "files.h"
#include "kernels.h"

struct safetensors {
	struct file file;
	json_t *header;
	size_t start; /* of the data */
};

/* Maps model.safetensors. It dies if the file is damaged. */
struct safetensors safetensors_open(const char *folder);
void safetensors_close(struct safetensors *tensors);

/* Returns a matrix, or a vector if `rows` is 0. It dies unless the file has float32 data of that
 * shape under that name. */
weight *safetensors_find(const struct safetensors *tensors, const char *name, int rows,
			 int columns);

#endif
