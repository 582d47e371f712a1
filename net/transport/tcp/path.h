/* Measures the bandwidth-delay product of a TCP link's path, which is how many bytes must be on
 * their way to keep it busy. It sends nothing for that, and only times the link's own traffic. */
#ifndef NET_TRANSPORT_TCP_PATH_H
#define NET_TRANSPORT_TCP_PATH_H

#include "net/transport/tcp/tuning.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero is a path that has not been measured. */
struct path {
	size_t bandwidth_delay; /* bytes, in the busier direction */
	int64_t since, until;   /* the present sample's start, and its earliest end */
	/* At that start: the sum of the link's two positions, and the kernel's counts. */
	uint64_t moved, acknowledged, received;
};

/* Whether enough bytes have moved for path_sample to be worth a look at the clock. */
static inline bool path_has_traffic(const struct path *path, uint64_t moved)
{
	return moved - path->moved >= PATH_SAMPLE_BYTES;
}

/* The shortest that the connection has had, or 0 if the kernel does not say. */
int64_t path_round_trip(int fd);

/* Ends the sample, which updates `bandwidth_delay`, and starts the next. `fds` are all connections
 * on the path. */
void path_sample(struct path *path, const int *fds, size_t count, int64_t now, uint64_t moved);

/* How many connections the path needs. */
unsigned path_connections(const struct path *path);

/* Limits how much a connection on the path queues in the kernel without sending it, since a small
 * frame cannot overtake that. */
void path_limit_backlog(const struct path *path, int fd);

#endif
