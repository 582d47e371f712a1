/* Stands in for a rank under an MPI launcher: see tests/stand_ins.h. Its argument is the test's
 * socket.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int number_in(const char *name)
{
	const char *text = getenv(name);

	return text ? (int)strtol(text, NULL, 10) : -1;
}

static ssize_t hand_over(int test)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	int pmi = number_in("PMI_FD");
	char *variables = NULL;
	size_t size = 0;
	FILE *list = open_memstream(&variables, &size);

	for (char **at = environ; *at; at++)
		fwrite(*at, 1, strlen(*at) + 1, list);
	fclose(list);

	struct msghdr message = {.msg_iov = &(struct iovec){variables, size},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = pmi < 0 ? 0 : sizeof(control)};
	struct cmsghdr *rights = (struct cmsghdr *)(void *)control;
	*rights = (struct cmsghdr){CMSG_LEN(sizeof(pmi)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(rights), &pmi, sizeof(pmi));

	ssize_t sent = sendmsg(test, &message, 0);
	free(variables);
	return sent;
}

int main(int argc, char **argv)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int test = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	int rank = number_in(getenv("PMI_RANK") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK");

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[argc - 1]);
	if (connect(test, (struct sockaddr *)&address, sizeof(address)) ||
	    write(test, &rank, sizeof(rank)) < 0 || hand_over(test) < 0) {
		perror("stand_in");
		return EXIT_FAILURE;
	}
	return read(test, &rank, sizeof(rank)) != 0;
}
