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
#define CONNECTION_BYTES (2560 * KIB)
#define BACKLOG_LEAST_BYTES (256 * KIB)
#define BACKLOG_SHARE 8 /* of the bandwidth-delay product, and so of a round trip */

static struct tcp_info info_of(int fd)
{
	struct tcp_info info = {0};

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
	return info;
}

int64_t path_round_trip(int fd)
{
	uint32_t microseconds = info_of(fd).tcpi_min_rtt;

	return microseconds == UINT32_MAX ? 0 : microseconds * MICROSECOND;
}

/* The counts fall when a new session starts. */
static uint64_t growth(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

/* It takes the kernel's counts, since the link's own jump when it catches up after a pause. */
void path_sample(struct path *path, const int *fds, size_t count, int64_t now, uint64_t moved)
{
	int64_t round_trip = path_round_trip(fds[0]);
	struct path next = {
		.since = now, .until = now + MAX(round_trip, SAMPLE_TIME), .moved = moved};

	for (size_t i = 0; i < count; i++) {
		struct tcp_info info = info_of(fds[i]);

		next.acknowledged += info.tcpi_bytes_acked;
		next.received += info.tcpi_bytes_received;
	}

	uint64_t bytes = MAX(growth(path->acknowledged, next.acknowledged),
			     growth(path->received, next.received));
	size_t sample =
		path->until ? bytes * (uint64_t)round_trip / (uint64_t)(now - path->since) : 0;
	next.bandwidth_delay = MAX(sample, path->bandwidth_delay - path->bandwidth_delay / DECAY);
	*path = next;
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
