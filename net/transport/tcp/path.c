/* Multiplies a link's recent throughput by the shortest round trip that the kernel has seen. Queues
 * lengthen the other round trips, and more data in flight would only lengthen the queues. */
#include "net/transport/tcp/path.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/param.h>
#include <sys/socket.h>

#define SAMPLE_TIME (10 * MILLISECOND) /* or a round trip, if that is longer */
#define DECAY 16 /* a lower sample, such as one with a pause in it, takes 1/16 off the estimate */
/* By default, Linux limits a connection's send buffer to 4 MiB, and before 6.16 its receive window
 * to about 3 MiB. */
#define CONNECTION_BYTES (2 * MIB)
#define BACKLOG_LEAST_BYTES (512 * KIB)
#define BACKLOG_SHARE 8 /* of the bandwidth-delay product, and so of a round trip */

int64_t path_round_trip(int fd)
{
	struct tcp_info info = {0};

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
	return info.tcpi_min_rtt == UINT32_MAX ? 0 : info.tcpi_min_rtt * MICROSECOND;
}

bool path_sample(struct path *path, int fd, int64_t now, uint64_t acknowledged, uint64_t received)
{
	if (now < path->until)
		return false;

	int64_t round_trip = path_round_trip(fd);
	uint64_t bytes = MAX(acknowledged - path->acknowledged, received - path->received);
	int64_t lasted = MAX(now - path->since, round_trip);
	size_t sample = path->until ? bytes * (uint64_t)round_trip / (uint64_t)lasted : 0;
	size_t decayed = path->bandwidth_delay - path->bandwidth_delay / DECAY;

	*path = (struct path){MAX(sample, decayed), now, acknowledged, received,
			      now + MAX(round_trip, SAMPLE_TIME)};
	return true;
}

unsigned path_connections(const struct path *path)
{
	return (unsigned)(path->bandwidth_delay / CONNECTION_BYTES) + 1;
}

void path_limit_backlog(const struct path *path, int fd)
{
	int bytes = (int)MAX(path->bandwidth_delay / BACKLOG_SHARE / path_connections(path),
			     BACKLOG_LEAST_BYTES);

	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof(bytes));
}
