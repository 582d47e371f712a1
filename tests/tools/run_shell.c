/* Command lines for the tests of the launcher. Every process of one inherits the writing end of a
 * witness pipe, so that the pipe's end proves that none is left. */
#include "tests/tools/run_shell.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct running {
	struct shell shell;
	bool started, reaped;
	struct pollfd outputs[2];
	size_t lengths[2];
	int witness;
	char folder[32];
} current;

static _Noreturn void become_shell(const char *line, const char *script, int witness)
{
	const char *command = TUTTI_COMMAND;
	char *path;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (asprintf(&path, "%.*s:%s", (int)(strrchr(command, '/') - command), command,
		     getenv("PATH")) >= 0 &&
	    !setenv("PATH", path, 1) && !setenv("SCRIPT", script ? script : "", 1) &&
	    !chdir(current.folder) && fcntl(witness, F_DUPFD, 10) >= 0)
		execl("/bin/sh", "sh", "-c", line, NULL);
	_exit(99);
}

/* Its three standard files are `theirs`, or else the terminal of that name. */
static struct shell *start(const char *line, const char *script, const int theirs[3],
			   const char *terminal)
{
	int witness[2];

	strcpy(current.folder, "/tmp/tutti-run-XXXXXX");
	cr_assert(mkdtemp(current.folder) && !pipe2(witness, O_CLOEXEC));
	current.shell.pid = fork();
	if (current.shell.pid == 0) {
		setsid();
		for (int fd = 0; fd < 3; fd++)
			dup2(theirs ? theirs[fd] : open(terminal, O_RDWR | O_CLOEXEC), fd);
		become_shell(line, script, witness[1]);
	}
	cr_assert(current.shell.pid > 0);
	close(witness[1]);
	current.witness = witness[0];
	current.shell.out = strdup("");
	current.shell.err = strdup("");
	current.started = true;
	return &current.shell;
}

struct shell *shell_start(const char *line, const char *script)
{
	int in[2], out[2], err[2];

	shell_clean();
	cr_assert(!pipe2(in, O_CLOEXEC) && !pipe2(out, O_CLOEXEC) && !pipe2(err, O_CLOEXEC));
	start(line, script, (int[]){in[0], out[1], err[1]}, "");
	close(in[0]);
	close(out[1]);
	close(err[1]);
	current.shell.input = in[1];
	current.outputs[0] = (struct pollfd){.fd = out[0], .events = POLLIN};
	current.outputs[1] = (struct pollfd){.fd = err[0], .events = POLLIN};
	return &current.shell;
}

struct shell *shell_start_on_terminal(const char *line, const char *script)
{
	shell_clean();

	int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	char name[64] = "";
	if (master < 0 || unlockpt(master) || ptsname_r(master, name, sizeof(name)))
		cr_skip_test("this machine has no pseudo-terminals");
	current.shell.input = fcntl(master, F_DUPFD_CLOEXEC, 0);
	current.outputs[0] = (struct pollfd){.fd = master, .events = POLLIN};
	current.outputs[1] = (struct pollfd){.fd = -1};
	return start(line, script, NULL, name);
}

static void read_into(char **text, int index)
{
	enum {
		CHUNK = 65536
	};
	struct pollfd *output = &current.outputs[index];
	size_t *length = &current.lengths[index];
	char *longer = realloc(*text, *length + CHUNK + 1);

	if (!longer)
		abort();
	*text = longer;

	ssize_t got = read(output->fd, longer + *length, CHUNK);
	if (got > 0) {
		*length += (size_t)got;
	} else {
		close(output->fd);
		output->fd = -1;
	}
	longer[*length] = '\0';
}

/* False at the end of both outputs. */
static bool read_more(void)
{
	if (current.outputs[0].fd < 0 && current.outputs[1].fd < 0)
		return false;
	poll(current.outputs, 2, -1);
	if (current.outputs[0].revents)
		read_into(&current.shell.out, 0);
	if (current.outputs[1].revents)
		read_into(&current.shell.err, 1);
	return true;
}

int occurrences(const char *text, const char *part)
{
	const char *end = text + strlen(text);
	size_t length = strlen(part);
	int count = 0;

	for (; (text = memmem(text, (size_t)(end - text), part, length)); text += length)
		count++;
	return count;
}

void shell_await(const char *text, int times)
{
	while (occurrences(current.shell.out, text) < times)
		if (!read_more())
			cr_assert_fail("it ended before '%s':\n%s%s", text, current.shell.out,
				       current.shell.err);
}

void shell_wait(void)
{
	int status = 0;

	cr_assert(waitpid(current.shell.pid, &status, 0) == current.shell.pid);
	current.shell.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
	current.reaped = true;
}

void shell_finish(void)
{
	while (read_more())
		continue;
	shell_wait();
}

bool shell_is_deserted(int ms)
{
	return poll(&(struct pollfd){.fd = current.witness}, 1, ms) == 1;
}

struct shell *shell_run(const char *line, const char *script)
{
	shell_start(line, script);
	shell_finish();
	cr_assert(shell_is_deserted(0), "a process outlived: %s", line);
	return &current.shell;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

void shell_clean(void)
{
	if (!current.started)
		return;
	if (!current.reaped) {
		kill(-current.shell.pid, SIGKILL);
		waitpid(current.shell.pid, NULL, 0);
	}
	for (int i = 0; i < 2; i++)
		if (current.outputs[i].fd >= 0)
			close(current.outputs[i].fd);
	close(current.shell.input);
	close(current.witness);
	free(current.shell.out);
	free(current.shell.err);
	nftw(current.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	current = (struct running){0};
}
