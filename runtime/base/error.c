/* Formats errors, and keeps each thread's last error. */
#include "runtime/base/error.h"

#include "runtime/base/list.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct error last;

PRINTF(2, 0) static void append(struct error *error, const char *format, va_list args)
{
	size_t used = strlen(error->text);

	(void)vsnprintf(error->text + used, sizeof(error->text) - used, format, args);
	for (char *c = error->text + used; *c; c++)
		if ((unsigned char)*c < ' ' || *c == '\x7f')
			*c = '?';
}

tutti_status error_vset(struct error *error, tutti_status status, const char *format, va_list args)
{
	struct error fresh = {.status = status}; /* an argument may be the old text */

	append(&fresh, format, args);
	*error = fresh;
	return status;
}

tutti_status error_set(struct error *error, tutti_status status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error_vset(error, status, format, args);
	va_end(args);
	return status;
}

tutti_status error_system(struct error *error, int code, const char *format, ...)
{
	char meaning[128];
	va_list args;

	va_start(args, format);
	error_vset(error, code == ENOMEM ? TUTTI_NO_MEMORY : TUTTI_SYSTEM, format, args);
	va_end(args);
	error_append(error, ": %s", strerror_r(code, meaning, sizeof(meaning)));
	return error->status;
}

void error_append(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	append(error, format, args);
	va_end(args);
}

struct error *error_last(void)
{
	return &last;
}

const char *tutti_last_error(void)
{
	return last.text;
}

const char *tutti_status_name(tutti_status status)
{
	static const char *const names[] = {
		"ok",       "pending",   "invalid",   "timeout",     "aborted",
		"mismatch", "peer lost", "no memory", "unsupported", "system",
	};

	return (size_t)status < LENGTH(names) ? names[status] : "unknown";
}
