/* What this process holds, as the kernel sees it. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include <stddef.h>

int process_threads(void);
/* Descriptors whose target, such as "socket:[7]" or "/memfd:x", contains `part`. "" counts all. */
int process_descriptors(const char *part);
/* Lines of /proc/self/maps that contain `part`. */
int process_mappings(const char *part);
/* Connected TCP sockets of a family, AF_INET or AF_INET6. */
int process_connections(int family);
/* Bytes that malloc has handed out and not got back. */
size_t process_heap_bytes(void);

#endif
