/* A world's log: lines for people, on standard error or to the user's callback. */
#ifndef RUNTIME_BASE_LOG_H
#define RUNTIME_BASE_LOG_H

#include "runtime/base/error.h"

#include <tutti/observe.h>

struct log {
	tutti_log_level level; /* not DEFAULT */
	tutti_log_callback *callback;
	void *arg;
};

static inline bool log_wants(const struct log *log, tutti_log_level level)
{
	return level <= log->level;
}

/* Writes one line, if the log wants it. Called under the lock, which orders the callbacks. */
COLD void log_write(const struct log *log, tutti_log_level level, const char *format, ...)
	PRINTF(3, 4);

#endif
