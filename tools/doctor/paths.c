/* Runs when `tutti doctor` is started as a job. The first rank of each host times its paths to the
 * other hosts, and rank 0 prints all results. The ranks exchange results over a ring, whose links
 * init has already opened, so a blocked path elsewhere does not prevent the report. */
#include "tools/doctor/doctor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
	PARTNERS_MAX = 32, /* the most paths that one host times */
	PARTNER_MS = 5000, /* the extra timeout that waiting ranks allow for each path */
};

/* Gathers all ranks' items in rank order, or returns NULL. *count is this rank's number of items on
 * entry, and the total on return. */
static void *pool_items(const struct path_test *c, const void *own, size_t *count,
			size_t item_bytes)
{
	int64_t timeout_ms = tutti_group_timeout(c->world);
	const tutti_options *ring =
		TUTTI_OPTIONS(.algorithm = "ring",
			      .timeout_ms =
				      timeout_ms < 0
					      ? timeout_ms
					      : timeout_ms + (int64_t)PARTNER_MS *
								     (c->hosts < PARTNERS_MAX
									      ? c->hosts
									      : PARTNERS_MAX));
	size_t bytes = *count * item_bytes, total = 0;
	size_t *sizes = need_memory(calloc((size_t)c->size, sizeof(*sizes)));
	char *all = NULL;

	if (!tutti_await(tutti_allgather(c->world, &bytes, sizes, sizeof(bytes), TUTTI_U8, ring))) {
		for (int rank = 0; rank < c->size; rank++)
			total += sizes[rank];
		all = need_memory(malloc(total + 1));
	}
	if (all && tutti_await(tutti_allgatherv(c->world, own, all, sizes, TUTTI_U8, ring))) {
		free(all);
		all = NULL;
	}
	free(sizes);
	*count = total / item_bytes;
	return all;
}

static struct member introduce(const struct path_test *c, const char *host)
{
	tutti_link_counters own = {.size = sizeof(own)};
	FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct member self = {0};
	struct stat namespace = {0};
	char id[40] = "";

	if (!boot || !fgets(id, sizeof(id), boot))
		snprintf(id, sizeof(id), "%.39s", host);
	if (boot)
		fclose(boot);
	stat("/proc/self/ns/net", &namespace);
	snprintf(self.machine, sizeof(self.machine), "%s%llu", id,
		 (unsigned long long)namespace.st_ino);

	tutti_link_counters_read(c->world, c->rank, &own);

	char *port = strrchr(own.address, ':');
	snprintf(self.name, sizeof(self.name), "%s (rank %d%s%.*s)", host, c->rank,
		 port ? ", " : "", port ? (int)(port - own.address) : 0, own.address);
	return self;
}

static bool find_hosts(struct path_test *c, const char *host)
{
	struct member self = introduce(c, host);
	size_t count = 1;

	c->members = pool_items(c, &self, &count, sizeof(self));
	if (!c->members || count != (size_t)c->size)
		return false;
	c->leaders = need_memory(calloc((size_t)c->size, sizeof(*c->leaders)));
	for (int rank = 0; rank < c->size; rank++) {
		struct member *member = &c->members[rank];
		int i = c->hosts - 1;

		while (i >= 0 && strcmp(c->members[c->leaders[i]].machine, member->machine) != 0)
			i--;
		if (i < 0)
			c->leaders[i = c->hosts++] = rank;
		member->leader = c->leaders[i];
	}
	return true;
}

static bool leads(const struct path_test *c)
{
	return c->members[c->rank].leader == c->rank;
}

static bool pool_problems(struct path_test *c, struct checkup *checkup)
{
	if (leads(c))
		checkup_add_devices(checkup);

	struct note *own = need_memory(calloc(checkup->count + 1, sizeof(*own)));
	for (const struct note *note = checkup->notes; note < checkup->notes + checkup->count;
	     note++)
		if (note->peer >= 0 || (note->advice[0] && leads(c))) {
			own[c->note_count] = *note;
			own[c->note_count++].rank = c->rank;
		}
	c->notes = pool_items(c, own, &c->note_count, sizeof(*own));
	free(own);
	return c->notes;
}

const struct note *find_block(const struct path_test *c, int from, int to)
{
	for (const struct note *note = c->notes; note < c->notes + c->note_count; note++)
		if (note->peer >= 0 && c->members[note->rank].leader == from &&
		    c->members[note->peer].leader == to)
			return note;
	return NULL;
}

/* In each round the hosts pair off, so that no host is on two paths at once. */
static bool time_paths(struct path_test *c, struct checkup *checkup)
{
	struct path own[PARTNERS_MAX];
	int host = 0;

	while (leads(c) && c->leaders[host] != c->rank)
		host++;
	for (int round = 0; leads(c) && round < c->hosts && round < PARTNERS_MAX; round++) {
		int peer = c->leaders[(round + c->hosts - host) % c->hosts];
		struct path *path = &own[c->path_count];

		if (peer == c->rank || find_block(c, c->rank, peer) || find_block(c, peer, c->rank))
			continue;
		if (!path_time(c->world, peer, path)) {
			checkup_add(
				checkup, "path",
				path->round_trip_us > 0
					? "short messages have passed, so compare the MTU of both "
					  "hosts and of the switches between them"
					: "see what that host reports, and look for a firewall "
					  "that lets connections open and then drops their data",
				"stalled between %s and %s: %s", c->members[c->rank].name,
				c->members[peer].name, tutti_last_error());
			return false;
		}
		c->path_count++;
	}
	c->paths = pool_items(c, own, &c->path_count, sizeof(*own));
	return c->paths;
}

bool paths_report(struct checkup *checkup, int slow_mbits, bool json)
{
	tutti_group *world = checkup->world;
	struct path_test c = {.world = world, .rank = tutti_rank(world), .size = tutti_size(world)};
	bool complete = find_hosts(&c, checkup->host) && pool_problems(&c, checkup) &&
			time_paths(&c, checkup);

	if (!complete && !checkup_has(checkup, "path"))
		checkup_add(checkup, "job", "see what the other ranks report", "%s",
			    tutti_last_error());

	/* Only rank 0 fails because of a blocked path. Otherwise the launcher might end rank 0
	 * before it has printed. */
	bool passed = complete;
	for (size_t i = 0; passed && c.rank == 0 && i < c.note_count; i++)
		passed = c.notes[i].peer < 0;
	if (json && (!complete || c.rank == 0)) {
		json_begin();
		json_findings(checkup, complete ? &c : NULL);
		if (complete)
			json_paths(&c, slow_mbits);
		json_end(passed);
	} else if (!complete) {
		checkup_print(checkup, true);
	} else if (c.rank == 0) {
		path_test_print(&c, checkup, slow_mbits);
	}
	fflush(stdout);
	free(c.paths);
	free(c.notes);
	free(c.leaders);
	free(c.members);
	return passed;
}
