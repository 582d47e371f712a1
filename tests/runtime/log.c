/* Lines on standard error. */
#include "runtime/base/log.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

TestSuite(log_line, .timeout = 60);

static void warn_into(int fd, const char *text)
{
	int real = dup(STDERR_FILENO);

	dup2(fd, STDERR_FILENO);
	log_write(&(struct log){.level = TUTTI_LOG_WARNING}, TUTTI_LOG_WARNING, "%s", text);
	dup2(real, STDERR_FILENO);
	close(real);
}

Test(log_line, a_warning_is_one_line_however_long)
{
	char text[2 * ERROR_TEXT_SIZE] = "", line[sizeof(text)] = "";
	int ends[2];

	cr_assert_eq(pipe(ends), 0);
	warn_into(ends[1], "two\nlines");
	cr_assert_gt(read(ends[0], line, sizeof(line) - 1), 0);
	cr_assert_str_eq(line, "tutti: warning: two?lines\n");

	memset(text, 'x', sizeof(text) - 1);
	warn_into(ends[1], text);
	cr_assert_eq(read(ends[0], line, sizeof(line) - 1), ERROR_TEXT_SIZE);
	cr_assert_eq(strchr(line, '\n'), &line[ERROR_TEXT_SIZE - 1]);
}

Test(log_line, a_warning_to_a_closed_pipe_raises_no_sigpipe)
{
	sigset_t signals;
	int ends[2];

	cr_assert_neq(signal(SIGPIPE, SIG_DFL), SIG_ERR);
	cr_assert_eq(pipe(ends), 0);
	close(ends[0]);
	warn_into(ends[1], "nobody reads this");
	pthread_sigmask(SIG_BLOCK, NULL, &signals);
	cr_assert_not(sigismember(&signals, SIGPIPE));
}
