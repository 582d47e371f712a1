/* The KVS of PMI-1, which MPICH's mpiexec and Slurm's pmi2 plug-in serve on the socket PMI_FD.
 *
 * The launcher treats an exit without "finalize" as a crash, and hangs up after "finalize", so a
 * process has only one PMI session. If MPI has opened that session, this file borrows the socket
 * and leaves it open. Under mpiexec, it also leaves the session open for an MPI that has yet to
 * start. The descriptor is never closed, so that its number is never reused. */
#include "net/bootstrap/kvs/kvs.h"
#include "net/bootstrap/kvs/loaded_mpi.h"
#include "runtime/base/coroutine.h"
#include "runtime/config/parse.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define ADVICE "; set MASTER_ADDR and MASTER_PORT to meet without it"

enum {
	PMI_LINE_SIZE = 1024, /* Slurm takes one read of that size for one command */
	PMI_NAME_SIZE = 257,
	PMI_ROUNDS_MAX = 65536,
	PMI_EXIT_MS = 1000 /* how long the exit waits for the launcher to answer "finalize" */
};

struct pmi {
	struct kvs kvs;
	struct watch watch;
	bool borrowed;       /* the session was open already */
	bool kept;           /* this init opens the session, and leaves it open for MPI */
	const char *awaited; /* the start of the reply to the last request */
	char reply[2 * PMI_LINE_SIZE];
	size_t received;
	char kvsname[PMI_NAME_SIZE];
	int round; /* keys cannot be overwritten, so each init on the socket has its own */
	int line;
};

/* Returns PMI_FD if it is a socket that is still connected, or else -1. */
static int find_socket(void)
{
	int fd = (int)parse_number(getenv("PMI_FD"), 0, INT_MAX);
	char byte;

	if (fd < 0 || find_loaded_mpi().finalized)
		return -1;
	return recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN ? fd : -1;
}

bool pmi_is_unused(void)
{
	return !find_loaded_mpi().started && find_socket() >= 0;
}

/* Asking for the kvsname would use up the only session. The address of mpiexec's control port
 * identifies the job as well, and the proxy at the other end of PMI_FD has it as an argument. */
void pmi_name_job(char name[JOB_NAME_SIZE])
{
	static const char option[] = "--control-port";
	int fd = (int)parse_number(getenv("PMI_FD"), 0, INT_MAX);
	char path[32], arguments[PMI_LINE_SIZE] = "";
	struct ucred proxy;

	name[0] = '\0';
	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &proxy, &(socklen_t){sizeof(proxy)}))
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
		error_system(&pmi->kvs.error, errno, "cannot write to the launcher on PMI_FD");
}

static bool has_reply(const struct pmi *pmi)
{
	return !pmi->kvs.error.status && strchr(pmi->reply, '\n');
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
	error_set(&pmi->kvs.error, TUTTI_SYSTEM,
		  "wanted '%s' from the launcher on PMI_FD, and got '%.*s'" ADVICE, pmi->awaited,
		  (int)strcspn(pmi->reply, "\n"), pmi->reply);
}

static bool has_good_reply(struct pmi *pmi)
{
	if (has_reply(pmi) && !has_succeeded(pmi))
		refuse_reply(pmi);
	return has_reply(pmi);
}

static bool has_kvsname(struct pmi *pmi)
{
	size_t size;
	const char *name = field(pmi, " kvsname=", &size);

	if (!has_good_reply(pmi))
		return false;
	if (size && size < sizeof(pmi->kvsname))
		memcpy(pmi->kvsname, name, size);
	else
		refuse_reply(pmi);
	return has_reply(pmi);
}

static void request_id(struct pmi *pmi)
{
	request(pmi, "cmd=get_result", "cmd=get kvsname=%s key=tutti-%d\n", pmi->kvsname,
		pmi->round);
}

/* Returns true if this round's key exists and the next must be tried. Before the barrier, rank 0
 * looks for the first free key; after it, the other ranks keep the value of the last key. */
static bool passes_round(struct pmi *pmi)
{
	size_t size;
	const char *text = field(pmi, " value=", &size);

	if (!has_succeeded(pmi))
		return false;
	if (!pmi->kvs.is_root)
		kvs_set_text(&pmi->kvs, text, size);
	return ++pmi->round < (pmi->borrowed ? PMI_ROUNDS_MAX : 1);
}

static co_result run_protocol(struct pmi *pmi)
{
	bool is_root = pmi->kvs.is_root;

	CO_BEGIN(pmi);
	if (!pmi->borrowed) {
		request(pmi, "cmd=response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
		CO_AWAIT(pmi, has_good_reply(pmi));
	}
	request(pmi, "cmd=my_kvsname", "cmd=get_my_kvsname\n");
	CO_AWAIT(pmi, has_kvsname(pmi));
	while (is_root && pmi->borrowed) {
		request_id(pmi);
		CO_AWAIT(pmi, has_reply(pmi));
		if (!passes_round(pmi))
			break;
	}
	if (is_root) {
		request(pmi, "cmd=put_result", "cmd=put kvsname=%s key=tutti-%d value=%s\n",
			pmi->kvsname, pmi->round, pmi->kvs.text[0] ? pmi->kvs.text : "none");
		CO_AWAIT(pmi, has_good_reply(pmi));
	}
	request(pmi, "cmd=barrier_out", "cmd=barrier_in\n");
	CO_AWAIT(pmi, has_good_reply(pmi));
	if (!is_root)
		do {
			request_id(pmi);
			CO_AWAIT(pmi, has_reply(pmi));
		} while (passes_round(pmi));
	if (!pmi->borrowed && !pmi->kept) {
		request(pmi, "cmd=finalize_ack", "cmd=finalize\n");
		CO_AWAIT(pmi, has_reply(pmi));
		shutdown(pmi->watch.fd, SHUT_RDWR); /* a later init sees that at once */
	}
	CO_END(pmi);
}

static void resume(struct pmi *pmi)
{
	if (run_protocol(pmi) == CO_DONE || pmi->kvs.error.status) {
		watch_stop(pmi->kvs.loop, &pmi->watch);
		kvs_report(&pmi->kvs);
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
		error_set(&pmi->kvs.error, TUTTI_PEER_LOST,
			  "the launcher has closed PMI_FD during init");
	} else {
		pmi->received += (size_t)got;
		pmi->reply[pmi->received] = '\0';
		if (has_reply(pmi) ? strncmp(pmi->reply, pmi->awaited, strlen(pmi->awaited)) != 0
				   : (size_t)got == room)
			refuse_reply(pmi);
	}
	resume(pmi);
}

/* An MPI that has started ends the session itself. */
static void end_kept_session(void)
{
	static const char line[] = "cmd=finalize\n";
	struct pollfd answer = {pmi_is_unused() ? find_socket() : -1, POLLIN, 0};
	char reply[PMI_LINE_SIZE];

	if (answer.fd >= 0 && send(answer.fd, line, strlen(line), MSG_NOSIGNAL) > 0 &&
	    poll(&answer, 1, PMI_EXIT_MS) > 0)
		(void)recv(answer.fd, reply, sizeof(reply), MSG_DONTWAIT);
}

static void open_pmi(struct kvs *kvs)
{
	struct pmi *pmi = OWNER(kvs, struct pmi, kvs);
	int fd = find_socket();
	int code = fd < 0 ? 0 : watch_start(kvs->loop, &pmi->watch, fd, POLLIN, on_readable);

	pmi->borrowed = find_loaded_mpi().started || session_is_kept();
	/* Slurm would refuse the second "init", which MPI sends. */
	pmi->kept =
		fd >= 0 && env_text("MPI_LOCALRANKID")[0] && session_keep_for_mpi(end_kept_session);
	if (fd < 0)
		error_set(&kvs->error, TUTTI_UNSUPPORTED,
			  "%s serves each process once, on PMI_FD, and an earlier tutti_init, "
			  "MPI_Finalize or a wrapper has used that up or closed it" ADVICE,
			  kvs->settings->launcher);
	else if (code)
		error_system(&kvs->error, code, "cannot watch PMI_FD");
	if (kvs->error.status)
		kvs_report(kvs);
	else
		resume(pmi);
}

static void close_pmi(struct kvs *kvs)
{
	watch_stop(kvs->loop, &OWNER(kvs, struct pmi, kvs)->watch);
}

static void explain_pmi(const struct kvs *kvs, struct error *error)
{
	const struct pmi *pmi = (const struct pmi *)kvs;

	if (strcmp(pmi->awaited, "cmd=barrier_out") == 0)
		error_append(error, "not all ranks of %s have called tutti_init",
			     kvs->settings->launcher);
	else
		error_append(error, "the launcher does not answer on PMI_FD" ADVICE);
}

const struct kvs_class kvs_pmi = {sizeof(struct pmi), ID_PRIVATE, .open = open_pmi,
				  .close = close_pmi, .explain = explain_pmi};
