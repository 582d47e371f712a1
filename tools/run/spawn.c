/* Starts the ranks, each with its environment, its files and its cores. */
#include "tools/run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 126 /* these two statuses are the same as a shell's */
#define EXIT_NOT_FOUND 127
#define TOKEN_BYTES 16

/* Returns a free port, or -1. A socket that never listens stays bound to the port while this
 * process lives, so the kernel gives it to nobody else. Rank 0 can bind it too, through
 * SO_REUSEADDR. gVisor honours that option only if it is set before bind. */
static int reserve_port(int family)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = {.v6 = {.sin6_family = (sa_family_t)family}};
	socklen_t length = sizeof(address);
	int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	if (family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
	    bind(fd, &address.any, length) < 0 || getsockname(fd, &address.any, &length) < 0) {
		close(fd);
		return -1;
	}
	return ntohs(family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

static bool export_number(const char *name, int number)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", number);
	return setenv(name, text, 1) == 0;
}

static bool export_port(void)
{
	int port = reserve_port(AF_INET6);

	if (port < 0)
		port = reserve_port(AF_INET);
	return port >= 0 && export_number("MASTER_PORT", port);
}

/* The library takes a value of nothing but spaces and quotes as unset. */
static bool is_set(const char *name)
{
	const char *value = getenv(name);

	return value && value[strspn(value, " \t\n\v\f\r\"'")];
}

static bool export_token(void)
{
	uint8_t bytes[TOKEN_BYTES];
	char text[2 * TOKEN_BYTES + 1];

	if (is_set("TUTTI_TOKEN"))
		return true;
	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return false;
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(text + 2 * i, 3, "%02x", bytes[i]);
	return setenv("TUTTI_TOKEN", text, 1) == 0;
}

static bool export_job(const struct job *job)
{
	if (job->restarts && !is_set("TUTTI_ELASTIC") && setenv("TUTTI_ELASTIC", "on", 1) < 0)
		return false;
	/* Inherited from torchrun, this variable would claim that its agent serves our port. */
	return unsetenv("TORCHELASTIC_USE_AGENT_STORE") == 0 &&
	       export_number("WORLD_SIZE", job->size) &&
	       export_number("LOCAL_WORLD_SIZE", job->size) &&
	       setenv("MASTER_ADDR", "127.0.0.1", 1) == 0 && export_token();
}

static bool export_rank(const struct rank *rank)
{
	return export_number("RANK", rank->number) && export_number("LOCAL_RANK", rank->number) &&
	       (rank->notify_name[0] ? setenv("TUTTI_NOTIFY_SOCKET", rank->notify_name, 1)
				     : unsetenv("TUTTI_NOTIFY_SOCKET")) == 0;
}

static bool redirect(const struct job *job, int rank)
{
	const int *outputs = job->outputs[rank];

	return (rank == 0 || dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0) &&
	       (outputs[0] < 0 || dup2(outputs[0], STDOUT_FILENO) >= 0) &&
	       (outputs[1] < 0 || dup2(outputs[1], STDERR_FILENO) >= 0);
}

/* Turns a new child into a rank. Returns only on failure, with errno set. */
static void become_rank(const struct job *job, const struct cpus *cpus, const struct rank *rank,
			pid_t supervisor)
{
	cpu_set_t share;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != supervisor)
		_exit(EXIT_FAILURE);
	setpgid(0, job->process_group); /* which the supervisor leaves after the first start */
	if (cpus_share(cpus, rank->number, job->size, &share))
		sched_setaffinity(0, sizeof(share), &share); /* failure only costs speed */
	if (!export_rank(rank) || !redirect(job, rank->number))
		return;
	setrlimit(RLIMIT_NOFILE, &job->inherited_files);
	sigprocmask(SIG_SETMASK, &job->inherited_mask, NULL);
	execvp(job->argv[0], job->argv);
}

static int refuse(const struct job *job, const char *action)
{
	report(job, "cannot %s: %s", action, strerror(errno));
	return EXIT_FAILURE;
}

static int refuse_program(const struct job *job, int code)
{
	const char *program = job->argv[0];

	if (code != ENOENT || strchr(program, '/'))
		report(job, "cannot run '%.300s': %s", program, strerror(code));
	else if (access(program, X_OK) == 0)
		report(job, "cannot run '%.200s': not found in PATH; try './%.200s'", program,
		       program);
	else
		report(job, "cannot run '%.300s': not found in PATH", program);
	return code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* A rank that cannot exec writes its errno to `failures`. */
static int fork_ranks(const struct job *job, struct rank *ranks, int count, int failures)
{
	struct cpus cpus = {0};
	pid_t supervisor = getpid();

	if (!job->no_bind && job->size > 1)
		cpus_find(&cpus);
	for (struct rank *rank = ranks; rank < ranks + count; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			return refuse(job, "start all the ranks");
		rank->pid = pid;
		if (pid == 0) {
			become_rank(job, &cpus, rank, supervisor);
			_exit(write(failures, &(int){errno}, sizeof(int)) < 0 ? EXIT_FAILURE
									      : EXIT_CANNOT_RUN);
		}
	}
	return 0;
}

static int start_ranks(const struct job *job, struct rank *ranks, int count)
{
	int failures[2], code;

	if (pipe2(failures, O_CLOEXEC) < 0)
		return refuse(job, "start all the ranks");

	int status = fork_ranks(job, ranks, count, failures[1]);
	close(failures[1]);
	if (!status && read(failures[0], &code, sizeof(code)) == sizeof(code))
		status = refuse_program(job, code);
	close(failures[0]);
	return status;
}

/* The port and the token belong to the supervisor, so they outlive every rank. */
int spawn_ranks(const struct job *job, struct rank *ranks)
{
	if (!export_port())
		return refuse(job, "find a free port");

	bool prepared = export_job(job);
	for (int rank = 0; rank < job->size && job->restarts && prepared; rank++)
		prepared = notify_open(&ranks[rank]);
	return prepared ? start_ranks(job, ranks, job->size) : refuse(job, "prepare the job");
}

int respawn_rank(const struct job *job, struct rank *rank)
{
	int status = start_ranks(job, rank, 1);

	if (status && rank->pid) {
		waitpid(rank->pid, NULL, 0);
		rank->pid = 0;
	}
	return status;
}
