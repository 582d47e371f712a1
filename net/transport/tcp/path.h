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
	/* The start of the present sample, and the link's positions at that time. */
	int64_t since;
	uint64_t acknowledged, received;
	int64_t until; /* the sample lasts at least this long */
};

/* Whether enough bytes have moved for path_sample to be worth a look at the clock. */
static inline bool path_has_traffic(const struct path *path, uint64_t acknowledged,
				    uint64_t received)
{
	return acknowledged - path->acknowledged + received - path->received >= PATH_SAMPLE_BYTES;
}

/* The shortest that the connection has had, or 0 if the kernel does not say. */
int64_t path_round_trip(int fd);

/* Ends the sample and starts the next, unless it is too early. `fd` is a connection on the path.
 * Returns true if `bandwidth_delay` has been updated. */
bool path_sample(struct path *path, int fd, int64_t now, uint64_t acknowledged, uint64_t received);

/* How many connections the path needs. */
unsigned path_connections(const struct path *path);

/* Limits how much a connection on the path queues in the kernel without sending it, since a small
 * frame cannot overtake that. */
void path_limit_backlog(const struct path *path, int fd);

#endif
