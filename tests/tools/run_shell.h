/* Runs a shell command line for a test of the launcher. It starts in an empty folder, in a process
 * group of its own, with `tutti` in its PATH. A test has one at a time, and ends with shell_clean.
 */
#ifndef TESTS_TOOLS_RUN_SHELL_H
#define TESTS_TOOLS_RUN_SHELL_H

#include <criterion/criterion.h>
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

struct shell {
	pid_t pid;
	int input;       /* writes to its stdin */
	char *out, *err; /* what has been read so far */
	int status;      /* once finished: the exit status, or minus the signal that killed it */
};

/* `script`, which may be NULL, is there as $SCRIPT, to save a level of quoting. */
struct shell *shell_start(const char *line, const char *script);
/* The same, as the session leader of a new terminal. All output arrives in `out`. */
struct shell *shell_start_on_terminal(const char *line, const char *script);

/* Reads until its stdout has `text` that many times. */
void shell_await(const char *text, int times);
/* Waits for it to end, reading nothing. */
void shell_wait(void);
/* Reads to the end of its output, and waits for it to end. */
void shell_finish(void);
/* Whether all processes that it started are gone, or go within `ms`. */
bool shell_is_deserted(int ms);
void shell_clean(void);

/* Starts and finishes a command line, and checks that it leaves no process. */
struct shell *shell_run(const char *line, const char *script);

int occurrences(const char *text, const char *part);

#define assert_has(text, part) cr_assert(strstr(text, part), "no '%s' in:\n%s", part, text)
#define assert_status(shell, want) \
	cr_assert((shell)->status == (want), "status %d, and:\n%s", (shell)->status, (shell)->err)

/* The command line that runs $SCRIPT as each rank of a job. */
#define JOB(options) "ulimit -c 0; exec tutti run " options " sh -c \"$SCRIPT\""

/* For scripts: waits until a file exists. */
#define UNTIL_EXISTS(file) "until [ -e " file " ]; do sleep 0.01; done; "

#endif
