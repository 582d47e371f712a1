/* Times the path between two ranks, in each direction. The sender makes bursts of growing size, the
 * receiver answers each with its time spent on encryption so far, and an empty burst ends the
 * direction. */
#include "tools/doctor/doctor.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
	PINGS = 16,
	FIRST_BURST_BYTES = 256 << 10,
	BURST_BYTES = 16 << 20, /* the size of the largest burst */
	FULL_BURSTS = 3,
	BURSTS_MS = 300, /* no burst starts after this time */
};

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static tutti_future *post_receive(tutti_group *world, int peer, char *buffer, size_t bytes)
{
	return tutti_recv(world, buffer, bytes, TUTTI_U8, peer, 0,
			  TUTTI_OPTIONS(.timeout_ms = tutti_group_timeout(world)));
}

static bool send_bytes(tutti_group *world, int peer, const char *buffer, size_t bytes)
{
	return tutti_await(tutti_send(world, buffer, bytes, TUTTI_U8, peer, 0, NULL)) == TUTTI_OK;
}

static int64_t encryption_ns(tutti_group *world, int peer)
{
	tutti_link_counters link = {.size = sizeof(link)};

	tutti_link_counters_read(world, peer, &link);
	return link.encryption_ns;
}

/* Sends a burst, and returns the microseconds until it is acknowledged, or 0 on failure. `spent`
 * gets the two ends' encryption_ns. */
static double time_burst(tutti_group *world, int peer, const char *buffer, size_t bytes,
			 int64_t spent[2])
{
	double start = now_us();

	if (!send_bytes(world, peer, buffer, bytes) ||
	    tutti_await(post_receive(world, peer, (char *)&spent[1], sizeof(*spent))) != TUTTI_OK)
		return 0;

	double us = now_us() - start;
	spent[0] = encryption_ns(world, peer);
	return us;
}

static bool send_bursts(tutti_group *world, struct path *path, const char *buffer)
{
	size_t bytes = FIRST_BURST_BYTES;
	int64_t spent[2] = {0};

	for (int ping = 0; ping < PINGS; ping++) {
		double us = time_burst(world, path->to, buffer, 1, spent);

		if (us == 0)
			return false;
		if (ping == 0 || us < path->round_trip_us)
			path->round_trip_us = us;
	}

	/* A traffic shaper lets short bursts through faster, so a longer burst's rate replaces a
	 * shorter one's. */
	double until = now_us() + BURSTS_MS * 1e3;
	for (int full = 0; full < FULL_BURSTS && now_us() < until;) {
		int64_t own = spent[0], theirs = spent[1];
		double us = time_burst(world, path->to, buffer, bytes, spent);

		if (us == 0)
			return false;
		own = spent[0] - own;
		theirs = spent[1] - theirs;
		if (!full || 8 * (double)bytes / us > path->mbits) {
			path->mbits = 8 * (double)bytes / us;
			path->encryption_share = (double)(own > theirs ? own : theirs) / 1e3 / us;
		}
		if (bytes < BURST_BYTES)
			bytes *= 4;
		else
			full++;
	}
	return send_bytes(world, path->to, NULL, 0);
}

static bool take_bursts(tutti_group *world, int peer, char *buffer)
{
	for (;;) {
		tutti_future *burst = post_receive(world, peer, buffer, BURST_BYTES);

		tutti_wait(burst, TUTTI_FOREVER);

		size_t bytes = tutti_future_count(burst);
		int64_t spent = encryption_ns(world, peer);
		if (tutti_await(burst) != TUTTI_OK ||
		    (bytes && !send_bytes(world, peer, (char *)&spent, sizeof(spent))))
			return false;
		if (!bytes)
			return true;
	}
}

static int count_networks(void)
{
	static const char separators[] = ", \t\r\n";
	int count = 0;

	for (const char *at = getenv("TUTTI_IFNAME"); at && *(at += strspn(at, separators));
	     at += strcspn(at, separators))
		count++;
	return count;
}

bool path_time(tutti_group *world, int peer, struct path *path)
{
	tutti_link_counters link = {.size = sizeof(link)};
	char *buffer = memset(need_memory(malloc(BURST_BYTES)), 1, BURST_BYTES);
	int rank = tutti_rank(world);

	*path = (struct path){.from = rank, .to = peer, .networks = count_networks()};

	bool timed = rank < peer
			     ? send_bursts(world, path, buffer) && take_bursts(world, peer, buffer)
			     : take_bursts(world, peer, buffer) && send_bursts(world, path, buffer);
	free(buffer);
	if (timed && tutti_link_counters_read(world, peer, &link) == TUTTI_OK)
		path->connections = link.connections;
	return timed;
}
