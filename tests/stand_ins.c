/* Starts the launcher, and puts each rank in the place of its stand-in. */
#include "tests/stand_ins.h"

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define MPIRUN \
	"mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 " \
	"--mca mpi_yield_when_idle 1 --mca orte_tmpdir_base \"$1\""
#define MPIEXEC "mpiexec.mpich"
#define STAND_INS " -n \"$2\" \"$0\" \"$1/socket\" </dev/null"

static struct {
	pid_t launcher;
	char folder[32];
	int count, sockets[JOB_RANKS];
} stand_ins;

const char *mpi_under_test(void)
{
	const char *name = getenv("TUTTI_TEST_MPI");

	if (!name || !*name)
		return NULL;
	CHECK_THAT(!strcmp(name, "openmpi") || !strcmp(name, "mpich"),
		   "TUTTI_TEST_MPI must be openmpi or mpich");
	return name;
}

bool job_has_stand_ins(const struct job *job)
{
	return mpi_under_test() && job->ranks > 1 && !job->threads;
}

static void start_launcher(void)
{
	bool open_mpi = strcmp(mpi_under_test(), "openmpi") == 0;
	char count[16];

	snprintf(count, sizeof(count), "%d", stand_ins.count);
	stand_ins.launcher = fork();
	CHECK(stand_ins.launcher >= 0);
	if (stand_ins.launcher)
		return;
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	setenv("OMPI_MCA_btl", "self,vader", 0);
	setenv("UCX_TLS", "self,sm", 0);
	execl("/bin/sh", "sh", "-c",
	      open_mpi ? "exec " MPIRUN STAND_INS : "exec " MPIEXEC STAND_INS,
	      TUTTI_BUILD_DIR "/tests/launched/stand_in", stand_ins.folder, count, NULL);
	_exit(127);
}

void stand_ins_open(int ranks)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	stand_ins.count = ranks;
	CHECK(mkdtemp(strcpy(stand_ins.folder, "/tmp/tutti-mpi-XXXXXX")));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", stand_ins.folder);
	CHECK(!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
	      !listen(listener, JOB_RANKS));
	start_launcher();
	for (int i = 0, rank; i < ranks; i++) {
		while (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 100) != 1)
			CHECK_THAT(!waitpid(stand_ins.launcher, NULL, WNOHANG),
				   "the launcher has ended");

		int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		CHECK(read(fd, &rank, sizeof(rank)) == sizeof(rank) && rank >= 0 && rank < ranks);
		stand_ins.sockets[rank] = fd;
	}
	unlink(address.sun_path);
	close(listener);
}

bool stand_ins_close(bool finished)
{
	int status = -1;

	if (!finished)
		kill(stand_ins.launcher, SIGTERM);
	for (int rank = 0; rank < stand_ins.count; rank++)
		close(stand_ins.sockets[rank]);
	waitpid(stand_ins.launcher, &status, 0);
	rmdir(stand_ins.folder);
	return status == 0;
}

void stand_in_replace(int rank)
{
	static char variables[256 * 1024];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {.msg_iov = &(struct iovec){variables, sizeof(variables) - 1},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	char text[512];
	int pmi;

	CHECK(recvmsg(stand_ins.sockets[rank], &message, 0) > 0 &&
	      !(message.msg_flags & MSG_TRUNC));
	for (char *at = variables; *at; at += strlen(at) + 1)
		putenv(at);
	if (message.msg_controllen) {
		memcpy(&pmi, CMSG_DATA((struct cmsghdr *)(void *)control), sizeof(pmi));
		snprintf(text, sizeof(text), "%d", pmi);
		setenv("PMI_FD", text, 1);
	}
	/* The tests have the library's objects in their own file, and no plug-in beside that. */
	snprintf(text, sizeof(text), TUTTI_BUILD_DIR "/libtutti-%s.so", mpi_under_test());
	setenv("TUTTI_MPI_PLUGIN", text, 1);
	setenv("TUTTI_TRANSPORT", "mpi", 1);
}

/* A rank runs no exit handler. The symbol is there only if it has used the plug-in. */
void stand_in_leave(void)
{
	int (*finalize)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "MPI_Finalize");

	CHECK_THAT(finalize, "the job has not used MPI");
	CHECK_EQ(finalize(), 0);
}
