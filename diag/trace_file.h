/* A file of Chrome trace JSON that all ranks of a job write concurrently. It is valid JSON between
 * any two writes, so nothing has to be merged or repaired if a rank dies.
 *
 * Under a lock on the file, a rank reserves an extent by moving the closing brackets further back
 * and filling the gap with spaces. It then writes its events over those spaces. */
#ifndef DIAG_TRACE_FILE_H
#define DIAG_TRACE_FILE_H

#include "runtime/base/error.h"

#include <sys/types.h>

enum {
	TRACE_PAGE = 4096,      /* bytes in the longest event */
	TRACE_EXTENT_PAGES = 64 /* the file is locked once for about a thousand operations */
};

struct trace_file {
	int fd;
	off_t next, end; /* what is left of this rank's extent */
	size_t pages;    /* the size of its next extent */
	bool locked_out; /* the last wait for the lock timed out */
	size_t buffered; /* bytes before `next` that are only in `buffer` so far */
	char buffer[TRACE_EXTENT_PAGES * TRACE_PAGE];
};

/* Creates the directory and its parents, and checks that it is writable. Like the functions below,
 * it returns 0 or an errno. */
int trace_directory_make(const char *path);

/* Opens the file, and creates it unless another rank has. `file` must be all zeros. */
int trace_file_open(struct trace_file *file, const char *path);

/* Buffers an event, which begins with a comma, and sets *offset to its place in the file. Returns
 * EFBIG at the file's size limit, and EWOULDBLOCK for as long as a stopped rank holds the lock. */
int trace_file_append(struct trace_file *file, const char *event, size_t bytes, off_t *offset);
int trace_file_flush(struct trace_file *file);

/* Overwrites an event with another of the same length. */
int trace_file_replace(struct trace_file *file, off_t offset, const char *event, size_t bytes);

/* It may also be called after trace_file_open has failed. */
void trace_file_close(struct trace_file *file);

#endif
