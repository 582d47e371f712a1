/* Reads /proc/self. */
#include "tests/process.h"

#include "tests/rank.h"

#include <dirent.h>
#include <malloc.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTNEXTLINE: the sanitizers' name; NULL in a build without them */
extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static int count_entries(const char *path, bool (*counts)(int number, const void *arg),
			 const void *arg)
{
	DIR *folder = opendir(path);
	int count = 0;

	CHECK(folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] != '.')
			count += !counts || counts((int)strtol(entry->d_name, NULL, 10), arg);
	closedir(folder);
	return count;
}

int process_threads(void)
{
	return count_entries("/proc/self/task", NULL, NULL);
}

static bool target_contains(int fd, const void *part)
{
	char path[64], target[256] = "";

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, part);
}

int process_descriptors(const char *part)
{
	return count_entries("/proc/self/fd", target_contains, part);
}

static bool is_connected(int fd, const void *family)
{
	struct sockaddr_in6 peer = {0};

	if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}))
		return false;
	if (peer.sin6_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&peer.sin6_addr))
		peer.sin6_family = AF_INET;
	return peer.sin6_family == *(const int *)family;
}

int process_connections(int family)
{
	return count_entries("/proc/self/fd", is_connected, &family);
}

int process_mappings(const char *part)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4352];
	int count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, part) != NULL;
	(void)fclose(maps);
	return count;
}

size_t process_heap_bytes(void)
{
	if (__sanitizer_get_current_allocated_bytes)
		return __sanitizer_get_current_allocated_bytes();

	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}
