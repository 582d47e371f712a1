/* The files in a model's folder. These functions die if a file cannot be read. */
#ifndef FILES_H
#define FILES_H

#include <jansson.h>

struct file {
	const char *bytes;
	size_t size;
};

struct file file_map(const char *folder, const char *name);
void file_unmap(struct file *file);

/* Parses a file that holds one JSON object. The caller owns the result. */
json_t *file_json(const char *folder, const char *name);

#endif
