/* Checks the file size limit (`ulimit -f`). A write past it raises SIGXFSZ, which would end the
 * program, so the library checks before it writes or grows a file. */
#ifndef RUNTIME_BASE_FILE_LIMIT_H
#define RUNTIME_BASE_FILE_LIMIT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

static inline bool file_may_grow_to(uint64_t bytes)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

#endif
