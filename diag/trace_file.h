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
	int error;       /* the errno that has stopped the trace, such as EFBIG at the size limit */
	int64_t lock_time; /* how long to wait for the lock; used up once a wait has timed out */
	size_t buffered;   /* bytes before `next` that are only in `buffer` so far */
	char buffer[TRACE_EXTENT_PAGES * TRACE_PAGE];
};

/* Creates the directory and its parents, and checks that it is writable. Returns 0 or an errno. */
int trace_directory_make(const char *path);

/* Opens the file, and creates it unless another rank has. `file` must be zero. Returns `error`. */
int trace_file_open(struct trace_file *file, const char *path);

/* Buffers an event, which begins with a comma, and returns its offset in the file. It drops the
 * event and returns 0 after an error, and for as long as a stopped rank holds the lock. */
off_t trace_file_append(struct trace_file *file, const char *event, size_t bytes);
void trace_file_flush(struct trace_file *file);

/* Overwrites an event with another of the same length. */
void trace_file_replace(struct trace_file *file, off_t offset, const char *event, size_t bytes);

/* It may also be called after trace_file_open has failed. */
void trace_file_close(struct trace_file *file);

#endif
