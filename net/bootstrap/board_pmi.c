/* The board of PMI-1, which MPICH's mpiexec and Slurm's pmi2 plug-in serve on the socket PMI_FD.
 *
 * The launcher takes an exit without "finalize" for a crash, and hangs up after one, so a process
 * has one conversation. If that is MPI's, this board borrows the socket and leaves it open. The
 * descriptor is never closed, so that its number cannot come to mean something else. */
#include "net/bootstrap/board.h"
#include "runtime/base/coroutine.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define ADVICE "; set MASTER_ADDR and MASTER_PORT to meet without it"

enum {
	PMI_LINE_SIZE = 1024, /* Slurm takes one read of that size for one command */
	PMI_NAME_SIZE = 257,
	PMI_ROUNDS_MAX = 65536
};

struct pmi {
	struct board board;
	struct watch watch;
	bool borrowed;
	const char *awaited; /* the start of the reply to the last request */
	char reply[2 * PMI_LINE_SIZE];
	size_t received;
	char space[PMI_NAME_SIZE];
	int round; /* keys cannot be overwritten, so each init on the socket has its own */
	int line;
};

static bool mpi_says(const char *question)
{
	int (*ask)(int *) = (int (*)(int *))dlsym(RTLD_DEFAULT, question);
	int answer = 0;

	return ask && ask(&answer) == 0 && answer;
}

/* -1 unless it is a socket that is still connected. */
static int find_socket(void)
{
	const char *text = getenv("PMI_FD");
	char *end, byte;
	long fd = strtol(text ? text : "", &end, 10);

	if (!text || end == text || *end || fd < 0 || fd > INT_MAX || mpi_says("MPI_Finalized"))
		return -1;

	ssize_t got = recv((int)fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
	return got < 0 && errno == EAGAIN ? (int)fd : -1;
}

bool pmi_is_unused(void)
{
	return !mpi_says("MPI_Initialized") && find_socket() >= 0;
}

/* Asking for the kvsname would use up the one conversation. mpiexec makes that name from its own
 * host and process, and the address of its control port identifies it as well. The proxy at the
 * other end of PMI_FD has it as an argument. */
void pmi_name_job(char name[JOB_NAME_SIZE])
{
	static const char option[] = "--control-port";
	const char *text = getenv("PMI_FD");
	char path[32], arguments[PMI_LINE_SIZE] = "";
	struct ucred proxy;

	name[0] = '\0';
	if (!text || getsockopt((int)strtol(text, NULL, 10), SOL_SOCKET, SO_PEERCRED, &proxy,
				&(socklen_t){sizeof(proxy)}))
		return;
	(void)snprintf(path, sizeof(path), "/proc/%d/cmdline", proxy.pid);

	FILE *file = fopen(path, "re");
	if (!file)
		return;

	size_t size = fread(arguments, 1, sizeof(arguments) - 1, file);
	const char *at = memmem(arguments, size, option, sizeof(option));
	if (at)
		(void)snprintf(name, JOB_NAME_SIZE, "mpiexec-%.120s", at + sizeof(option));
	(void)fclose(file);
}

/* A line fits the socket's empty buffer, so it goes in one piece. */
PRINTF(3, 4) static void request(struct pmi *pmi, const char *awaited, const char *format, ...)
{
	char line[PMI_LINE_SIZE];
	va_list args;

	va_start(args, format);
	int size = vsnprintf(line, sizeof(line), format, args);
	va_end(args);

	pmi->awaited = awaited;
	pmi->received = 0;
	pmi->reply[0] = '\0';
	if (send(pmi->watch.fd, line, (size_t)size, MSG_NOSIGNAL | MSG_DONTWAIT) != size)
		error_system(&pmi->board.error, errno, "cannot write to the launcher on PMI_FD");
}

static bool has_reply(const struct pmi *pmi)
{
	return !pmi->board.error.status && strchr(pmi->reply, '\n');
}

/* `name` is like " rc=". The value ends at a space or with the line; it is "" if missing. */
static const char *field(const struct pmi *pmi, const char *name, size_t *size)
{
	const char *at = strstr(pmi->reply, name);
	const char *value = at ? at + strlen(name) : "";

	*size = strcspn(value, " \n");
	return value;
}

static bool has_succeeded(const struct pmi *pmi)
{
	size_t size;
	const char *code = field(pmi, " rc=", &size);

	return size == 0 || (size == 1 && code[0] == '0');
}

static void refuse_reply(struct pmi *pmi)
{
	error_set(&pmi->board.error, TUTTI_SYSTEM,
		  "wanted '%s' from the launcher on PMI_FD, and got '%.*s'" ADVICE, pmi->awaited,
		  (int)strcspn(pmi->reply, "\n"), pmi->reply);
}

static bool has_good_reply(struct pmi *pmi)
{
	if (has_reply(pmi) && !has_succeeded(pmi))
		refuse_reply(pmi);
	return has_reply(pmi);
}

static bool has_space(struct pmi *pmi)
{
	size_t size;
	const char *name = field(pmi, " kvsname=", &size);

	if (!has_good_reply(pmi))
		return false;
	if (size && size < sizeof(pmi->space))
		memcpy(pmi->space, name, size);
	else
		refuse_reply(pmi);
	return has_reply(pmi);
}

static void request_notice(struct pmi *pmi)
{
	request(pmi, "cmd=get_result", "cmd=get kvsname=%s key=tutti-%d\n", pmi->space, pmi->round);
}

/* Rank 0 counts the earlier rounds before the barrier, and the others, after it, keep the last. */
static bool passes_round(struct pmi *pmi)
{
	size_t size;
	const char *text = field(pmi, " value=", &size);

	if (!has_succeeded(pmi))
		return false;
	if (!pmi->board.pins)
		board_set_text(&pmi->board, text, size);
	return ++pmi->round < (pmi->borrowed ? PMI_ROUNDS_MAX : 1);
}

static co_result converse(struct pmi *pmi)
{
	bool pins = pmi->board.pins;

	CO_BEGIN(pmi);
	if (!pmi->borrowed) {
		request(pmi, "cmd=response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
		CO_AWAIT(pmi, has_good_reply(pmi));
	}
	request(pmi, "cmd=my_kvsname", "cmd=get_my_kvsname\n");
	CO_AWAIT(pmi, has_space(pmi));
	while (pins && pmi->borrowed) {
		request_notice(pmi);
		CO_AWAIT(pmi, has_reply(pmi));
		if (!passes_round(pmi))
			break;
	}
	if (pins) {
		request(pmi, "cmd=put_result", "cmd=put kvsname=%s key=tutti-%d value=%s\n",
			pmi->space, pmi->round, pmi->board.text[0] ? pmi->board.text : "none");
		CO_AWAIT(pmi, has_good_reply(pmi));
	}
	request(pmi, "cmd=barrier_out", "cmd=barrier_in\n");
	CO_AWAIT(pmi, has_good_reply(pmi));
	if (!pins)
		do {
			request_notice(pmi);
			CO_AWAIT(pmi, has_reply(pmi));
		} while (passes_round(pmi));
	if (!pmi->borrowed) {
		request(pmi, "cmd=finalize_ack", "cmd=finalize\n");
		CO_AWAIT(pmi, has_reply(pmi));
		shutdown(pmi->watch.fd, SHUT_RDWR); /* a later init sees that at once */
	}
	CO_END(pmi);
}

static void go_on(struct pmi *pmi)
{
	if (converse(pmi) == CO_DONE || pmi->board.error.status) {
		watch_stop(pmi->board.loop, &pmi->watch);
		board_report(&pmi->board);
	}
}

static void on_readable(struct watch *watch, unsigned events)
{
	struct pmi *pmi = OWNER(watch, struct pmi, watch);
	size_t room = sizeof(pmi->reply) - 1 - pmi->received;
	ssize_t got = recv(watch->fd, pmi->reply + pmi->received, room, MSG_DONTWAIT);

	(void)events;
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (got <= 0) {
		error_set(&pmi->board.error, TUTTI_PEER_LOST,
			  "the launcher has closed PMI_FD during init");
	} else {
		pmi->received += (size_t)got;
		pmi->reply[pmi->received] = '\0';
		if (has_reply(pmi) ? strncmp(pmi->reply, pmi->awaited, strlen(pmi->awaited)) != 0
				   : (size_t)got == room)
			refuse_reply(pmi);
	}
	go_on(pmi);
}

static void open_pmi(struct board *board)
{
	struct pmi *pmi = OWNER(board, struct pmi, board);
	int fd = find_socket();
	int code = fd < 0 ? 0 : watch_start(board->loop, &pmi->watch, fd, POLLIN, on_readable);

	pmi->borrowed = mpi_says("MPI_Initialized");
	if (fd < 0)
		error_set(&board->error, TUTTI_UNSUPPORTED,
			  "%s serves each process once, on PMI_FD, and an earlier tutti_init, "
			  "MPI_Finalize or a wrapper has used that up or closed it" ADVICE,
			  board->settings->launcher);
	else if (code)
		error_system(&board->error, code, "cannot watch PMI_FD");
	if (board->error.status)
		board_report(board);
	else
		go_on(pmi);
}

static void close_pmi(struct board *board)
{
	watch_stop(board->loop, &OWNER(board, struct pmi, board)->watch);
}

static void explain_pmi(const struct board *board, struct error *error)
{
	const struct pmi *pmi = (const struct pmi *)board;

	if (strcmp(pmi->awaited, "cmd=barrier_out") == 0)
		error_append(error, "not all ranks of %s have called tutti_init",
			     board->settings->launcher);
	else
		error_append(error, "the launcher does not answer on PMI_FD" ADVICE);
}

const struct board_class board_pmi = {sizeof(struct pmi), CHANNEL_PRIVATE, .open = open_pmi,
				      .close = close_pmi, .explain = explain_pmi};
