/* The process's limit on the size of a file, as `ulimit -f` sets it. The kernel answers a write
 * past it with SIGXFSZ, which would end the program, so every writer in the library looks first. */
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
