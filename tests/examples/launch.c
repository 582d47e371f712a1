/* Starts examples, and finds their ranks' processes. */
#include "tests/examples/launch.h"

#include "tools/proc.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct shell *running;

struct shell *example_start(int ranks, const char *command)
{
	char line[512];

	snprintf(line, sizeof(line), "exec tutti run --keep-going -n %d \"$SCRIPT\"/%s", ranks,
		 command);
	return running = shell_start(line, TUTTI_EXAMPLES_DIR);
}

struct shell *example_run(int ranks, const char *command)
{
	example_start(ranks, command);
	shell_finish();
	return running;
}

double number_after(const char *text, const char *label)
{
	const char *last = strstr(text, label);

	cr_assert(last, "no '%s' in:\n%s", label, text);
	for (const char *next; (next = strstr(last + 1, label));)
		last = next;
	return strtod(last + strlen(label), NULL);
}

pid_t example_process(int rank)
{
	char label[64];

	snprintf(label, sizeof(label), "rank %d is process ", rank);
	shell_await(label, 1);

	pid_t pid = (pid_t)number_after(running->out, label);
	cr_assert(pid > 1);
	return pid;
}

void example_stop(int rank)
{
	pid_t pid = example_process(rank);

	cr_assert_eq(kill(pid, SIGSTOP), 0);
	while (proc_state(pid, NULL) != 'T')
		usleep(1000);
}
