/* Makes and joins network namespaces. */
#include "tests/net/hosts.h"

#include "tests/stand_ins.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

void host_ip(const char *const *arguments)
{
	int status = 0;
	pid_t pid;

	if (posix_spawnp(&pid, "ip", NULL, NULL, (char *const *)arguments, environ))
		cr_skip_test("the ip command of iproute2 is missing");
	while (waitpid(pid, &status, 0) < 0)
		cr_assert_eq(errno, EINTR);
	if (status)
		cr_skip_test("this kernel refuses 'ip %s %s'", arguments[1], arguments[2]);
}

int host_new(void)
{
	if (mpi_under_test())
		cr_skip_test("a rank in another network namespace cannot reach the MPI launcher");
	if (unshare(CLONE_NEWNET | CLONE_NEWNS) ||
	    mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL))
		cr_skip_test("namespaces cannot be made here (%s); try under 'unshare -r'",
			     strerror(errno));
	HOST_IP("link", "set", "lo", "up");
	setenv("HOME", TUTTI_BUILD_DIR, 1); /* the hosts share it, and so a key file */

	int host = open("/proc/thread-self/ns/net", O_RDONLY); /* `ip` inherits it */
	cr_assert_geq(host, 0);
	return host;
}

bool host_enter(int host)
{
	return setns(host, CLONE_NEWNET) == 0;
}

bool host_set_wire(bool up)
{
	struct ifreq wire = {.ifr_name = "wire", .ifr_flags = up ? IFF_UP : 0};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (fd < 0)
		return false;

	bool set = ioctl(fd, SIOCSIFFLAGS, &wire) == 0;
	close(fd);
	return set;
}

void hosts_new_pair(int hosts[2])
{
	char first[32];

	hosts[0] = host_new();
	hosts[1] = host_new();
	(void)snprintf(first, sizeof(first), "/proc/self/fd/%d", hosts[0]);
	HOST_IP("link", "add", "name", "wire", "type", "veth", "peer", "name", "wire", "netns",
		first);
	for (int i = 1; i >= 0; i--) {
		cr_assert(host_enter(hosts[i]));
		HOST_IP("address", "add", i ? "10.1.0.2/24" : "10.1.0.1/24", "dev", "wire");
		HOST_IP("link", "set", "wire", "up");
	}
}

static bool cover_file(const char *path, const char *text)
{
	char name[] = "/tmp/tutti-test-XXXXXX";
	int fd = mkstemp(name);

	if (fd < 0)
		return false;

	bool covered = dprintf(fd, "%s\n", text) > 0 && mount(name, path, NULL, MS_BIND, NULL) == 0;
	unlink(name);
	close(fd);
	return covered;
}

bool host_set_names(const char *hosts_file)
{
	return unshare(CLONE_NEWNS) == 0 &&
	       mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	       cover_file("/etc/hosts", hosts_file) &&
	       cover_file("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:1\nsearch .");
}
