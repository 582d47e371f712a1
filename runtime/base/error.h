/* Errors. Each has a status, and a sentence that says what failed and what to try. */
#ifndef RUNTIME_BASE_ERROR_H
#define RUNTIME_BASE_ERROR_H

#include <stdarg.h>
#include <tutti/base.h>

#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define COLD __attribute__((cold, noinline))
/* The path of a small operation consists of a few HOT functions. Each has all its callees inlined,
 * except those that are marked COLD or NOINLINE. */
#define HOT __attribute__((hot, flatten, noinline))
#define NOINLINE __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
	ERROR_TEXT_SIZE = 1024
};

struct error {
	tutti_status status;
	char text[ERROR_TEXT_SIZE];
};

/* Fills in the error, and returns `status`. Control characters become '?', so that text from a user
 * or a peer stays one line of text. */
COLD tutti_status error_set(struct error *error, tutti_status status, const char *format, ...)
	PRINTF(3, 4);
COLD tutti_status error_vset(struct error *error, tutti_status status, const char *format,
			     va_list args) PRINTF(3, 0);

/* Sets the error of a failed system call. It appends a colon and the meaning of the errno
 * `code`. */
COLD tutti_status error_system(struct error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Adds to the end of the text. */
COLD void error_append(struct error *error, const char *format, ...) PRINTF(2, 3);

/* The calling thread's last error, whose text tutti_last_error returns. */
struct error *error_last(void);

#endif
