/* A rank's status server and the doctor, each against a counterpart that makes no sense. Every
 * socket here belongs to the process that connects to it. */
#include "tests/process.h"
#include "tests/tools/doctor_visit.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(doctor_status_server, .timeout = 240);

struct name {
	struct sockaddr_un address;
	socklen_t size;
};

/* Among this process's descriptors. Its size is 0 if there is none. */
static struct name own_server(void)
{
	for (int fd = 0; fd < 1024; fd++) {
		struct name name = {.size = sizeof(name.address)};

		if (getsockname(fd, (struct sockaddr *)&name.address, &name.size) == 0 &&
		    strncmp(name.address.sun_path + 1, "tutti-desk-", 11) == 0)
			return name;
	}
	return (struct name){0};
}

static int visit(struct name server, const void *packet, size_t bytes)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	CHECK_EQ(connect(fd, (struct sockaddr *)&server.address, server.size), 0);
	if (packet)
		send(fd, packet, bytes, MSG_NOSIGNAL);
	return fd;
}

/* Waits for the server to answer or to hang up. */
static bool is_answered(int fd)
{
	char byte;
	bool answered = recv(fd, &byte, 1, 0) > 0;

	close(fd);
	return answered;
}

static void nonsense(tutti_group *world)
{
	static char large[100000] = "dump 1 ";
	struct name server = own_server();
	int silent[100], sockets = process_descriptors("socket:");

	CHECK(is_answered(visit(server, "dump 1", 6)));
	CHECK(!is_answered(visit(server, "jump 1", 6)));
	CHECK(!is_answered(visit(server, "", 0)));
	CHECK(!is_answered(visit(server, large, sizeof(large))));
	close(visit(server, "standing 1", 10));

	for (int i = 0; i < 100; i++)
		silent[i] = visit(server, NULL, 0);
	CHECK(is_answered(visit(server, "standing 1", 10)));
	CHECK(process_descriptors("socket:") <= sockets + 100 + 8);
	CHECK_AWAIT(tutti_barrier(world, NULL));
	AWAIT_REPORT(LONG_TIMEOUT, "last to end: barrier #1");

	/* The newest are dropped only when their time is up. */
	for (int i = 0; i < (full_run() ? 100 : 90); i++)
		CHECK(!is_answered(silent[i]));
}

Test(doctor_status_server, garbage_and_silence_are_dropped_and_the_job_goes_on)
{
	RUN(1, nonsense, .modes = BOTH_LOOPS);
}

static void ask_as_another_version(tutti_group *world)
{
	char answer[32] = "";
	int fd = visit(own_server(), "dump 77", 7);

	(void)world;
	CHECK(recv(fd, answer, sizeof(answer) - 1, 0) > 0);
	CHECK(strcmp(answer, "version 1\n") == 0);
	close(fd);
}

Test(doctor_status_server, a_doctor_of_another_version_is_told_the_servers)
{
	RUN(1, ask_as_another_version);
}

static void other_user(tutti_group *world)
{
	struct name server = own_server();
	int status = -1;
	pid_t child = fork();

	(void)world;
	if (child == 0)
		_exit(setuid(65534) ? 2 : is_answered(visit(server, "dump 1", 6)));
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static bool can_change_user(void)
{
	int status = 1;
	pid_t child = fork();

	if (child == 0)
		_exit(geteuid() == 65534 || setuid(65534));
	return waitpid(child, &status, 0) == child && status == 0;
}

Test(doctor_status_server, another_user_gets_no_answer)
{
	if (!can_change_user())
		cr_skip_test("this process cannot become another user");
	RUN(1, other_user);
}

static const char *const canned[] = {
	"\xff\033[2J",
	"self 1 1\nwork\nwait 2 1\npeer 2 0 0 1 h\nwait 99999999999999999999999 1\nwait -1 1\n",
	"self 1 1 0 \nwork \033[2J\npeer 1 9 0 1 h\nwait 1 2\nwait 1 1\nwait 0 1",
	"version 77\n",
};

static void *serve_canned(void *listener)
{
	for (size_t i = 0; i < sizeof(canned) / sizeof(*canned); i++) {
		int fd = accept(*(int *)listener, NULL, NULL);
		char question[32];

		CHECK(recv(fd, question, sizeof(question), 0) > 0);
		CHECK(send(fd, canned[i], strlen(canned[i]), 0) > 0);
		close(fd);
	}
	return NULL;
}

static void false_server(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int length = sprintf(address.sun_path + 1, "tutti-desk-%u-%d-2-0-%d", geteuid(), getpid(),
			     getpid());
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	char pid[16];
	const char *const arguments[] = {LONG_TIMEOUT, pid, NULL};
	pthread_t server;

	snprintf(pid, sizeof(pid), "%d", getpid());
	CHECK_EQ(bind(listener, (struct sockaddr *)&address, (socklen_t)length + 3), 0);
	CHECK_EQ(listen(listener, 1), 0);
	CHECK_EQ(pthread_create(&server, NULL, serve_canned, &listener), 0);
	CHECK_CONTAINS(doctor_says(arguments), "No rank on this host answers.\n");
	CHECK_CONTAINS(doctor_says(arguments), "No rank on this host answers.\n");
	CHECK_CONTAINS(
		doctor_says(arguments),
		"      ?[2J\n  rank 1 is not on this host\nThe others are waiting for rank 1,");
	CHECK_CONTAINS(doctor_says(arguments), "of version 77, and this one has version 1;");
	pthread_join(server, NULL);
}

Test(doctor_status_server, the_doctor_skips_lines_that_make_no_sense_and_names_another_version)
{
	RUN(1, .raw = false_server);
}
