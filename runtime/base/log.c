/* Formats the log's lines, and delivers them. */
#include "runtime/base/log.h"

#include "runtime/base/units.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Standard error may be a closed pipe, or a file that has reached `ulimit -f`. This blocks and
 * discards the SIGPIPE or SIGXFSZ that would end the program. */
static void write_unsignalled(const char *line, size_t size)
{
	sigset_t signals, before;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	if (write(STDERR_FILENO, line, size) < 0 && (errno == EPIPE || errno == EFBIG)) {
		sigdelset(&signals, errno == EPIPE ? SIGXFSZ : SIGPIPE);
		sigtimedwait(&signals, NULL, &(struct timespec){0});
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* The time is in UTC, so that the lines of several hosts can be sorted together. */
static void append_time(struct error *line)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	int second = (int)(now.tv_sec % 86400);
	error_append(line, "%02d:%02d:%02d.%06ld ", second / 3600, second / 60 % 60, second % 60,
		     now.tv_nsec / MICROSECOND);
}

static void print(tutti_log_level level, const char *message)
{
	static const char *const names[] = {[TUTTI_LOG_WARNING] = "warning",
					    [TUTTI_LOG_INFO] = "info",
					    [TUTTI_LOG_DEBUG] = "debug"};
	struct error line = {.text = "tutti: "};

	if (level != TUTTI_LOG_WARNING)
		append_time(&line);
	error_append(&line, "%s: %s", names[level], message);

	size_t size = strlen(line.text);
	line.text[size] = '\n';
	write_unsignalled(line.text, size + 1);
}

void log_write(const struct log *log, tutti_log_level level, const char *format, ...)
{
	struct error message;
	va_list args;

	if (!log_wants(log, level))
		return;
	va_start(args, format);
	error_vset(&message, TUTTI_OK, format, args);
	va_end(args);
	if (log->callback)
		log->callback(level, message.text, log->arg);
	else
		print(level, message.text);
}
