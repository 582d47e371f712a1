/* A file of Chrome trace JSON that all ranks of a job write at once, and that is valid JSON between
 * any two writes. So there is nothing to merge or to flush, whoever dies.
 *
 * A rank takes a stretch of the file for itself, by moving the closing brackets back and filling
 * the gap with spaces, under a lock on the file. It then writes its events over those spaces. */
#ifndef DIAG_TRACE_FILE_H
#define DIAG_TRACE_FILE_H

#include "runtime/base/error.h"

#include <sys/types.h>

enum {
	TRACE_PAGE = 4096 /* bytes in the longest event */
};

struct trace_file {
	int fd;
	off_t next, end; /* what is left of this rank's stretch */
	size_t pages;    /* in its next one */
	bool locked_out; /* the last wait for the lock was in vain */
};

/* Makes the directory and its parents, and checks that files can be made in it. Returns 0 or an
 * errno, as the others do. */
int trace_directory_make(const char *path);

/* Creates the file, unless another rank has. */
int trace_file_open(struct trace_file *file, const char *path);

/* Finds the place for an event. EFBIG at the file's limit, and EWOULDBLOCK, which may pass, while a
 * stopped rank holds the lock. */
int trace_file_place(struct trace_file *file, size_t bytes, off_t *place);

/* An event begins with a comma. Another of the same length may be written over it. */
int trace_file_write(struct trace_file *file, off_t place, const char *event, size_t bytes);

void trace_file_close(struct trace_file *file);

#endif
