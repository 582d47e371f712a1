/* A world's log, which goes to standard error or to the application's callback. */
#ifndef RUNTIME_BASE_LOG_H
#define RUNTIME_BASE_LOG_H

#include "runtime/base/error.h"

#include <tutti/observe.h>

struct log {
	tutti_log_level level; /* never TUTTI_LOG_DEFAULT */
	tutti_log_callback *callback;
	void *arg;
};

static inline bool log_wants(const struct log *log, tutti_log_level level)
{
	return level <= log->level;
}

/* Writes one line if `level` is enabled. The runtime's lock keeps calls of the callback apart. */
COLD void log_write(const struct log *log, tutti_log_level level, const char *format, ...)
	PRINTF(3, 4);

#endif
