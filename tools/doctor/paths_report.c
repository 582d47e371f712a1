/* Prints the report of a `tutti doctor` job: rank 0's host in full, the other hosts' problems, and
 * the paths. */
#include "tools/doctor/doctor.h"
#include "tools/encryption.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	SLOW_FACTOR = 4,      /* a path this many times below the usual rate is slow */
	ALL_PATHS_SHOWN = 12, /* with more paths, only those with a problem are shown */
	PROBLEMS_SHOWN = 32,  /* the most problems of each kind that are shown */
};

static int by_rate(const void *left, const void *right)
{
	double a = ((const struct path *)left)->mbits, b = ((const struct path *)right)->mbits;

	return (a > b) - (a < b);
}

/* The usual rate is the upper quartile. The median would not do, since one slow host among three
 * slows most paths. */
double slow_below(const struct path_test *c, int slow_mbits)
{
	size_t count = c->path_count;

	qsort(c->paths, count, sizeof(*c->paths), by_rate);

	double least = count ? c->paths[count - 1 - (count - 1) / 4].mbits / SLOW_FACTOR : 0;
	return least > slow_mbits ? least : slow_mbits;
}

static bool is_known(const struct checkup *checkup, const struct note *note)
{
	for (size_t i = 0; i < checkup->count; i++)
		if (strcmp(checkup->notes[i].fact, note->fact) == 0)
			return true;
	return false;
}

static void print_hosts(const struct path_test *c, const struct checkup *checkup)
{
	int last = 0, troubled = 0;

	printf("Host %s, with Tutti %s\n", c->members[0].name, tutti_version());
	for (size_t i = 0; i < checkup->count; i++)
		if (checkup->notes[i].peer < 0)
			note_print(&checkup->notes[i]);
	for (const struct note *note = c->notes; note < c->notes + c->note_count; note++) {
		if (note->peer >= 0 || is_known(checkup, note))
			continue;
		if (note->rank != last && ++troubled <= PROBLEMS_SHOWN)
			printf("Host %s has problems of its own\n", c->members[note->rank].name);
		if (troubled <= PROBLEMS_SHOWN)
			note_print(note);
		last = note->rank;
	}
	if (troubled > PROBLEMS_SHOWN)
		printf("So have %d more hosts.\n", troubled - PROBLEMS_SHOWN);
}

static int print_blocked(const struct path_test *c)
{
	int count = 0;

	for (const struct note *note = c->notes; note < c->notes + c->note_count; note++)
		if (note->peer >= 0 &&
		    note == find_block(c, c->members[note->rank].leader,
				       c->members[note->peer].leader) &&
		    count++ < PROBLEMS_SHOWN) {
			struct note named = *note;

			snprintf(named.fact, sizeof(named.fact), "%s: %.*s",
				 c->members[note->rank].name,
				 (int)(sizeof(note->fact) - sizeof(c->members->name) - 2),
				 note->fact);
			note_print(&named);
		}
	return count;
}

static bool print_path(const struct path_test *c, const struct path *path, double slow_mbits,
		       int shown)
{
	bool slow = path->mbits < slow_mbits;
	bool short_of_rails = path->connections && path->connections < path->networks;
	struct note note = {.topic = "path"};

	snprintf(note.fact, sizeof(note.fact), "%sfrom %s to %s: %.0f Mbit/s, round trip %.0f us",
		 slow ? "slow " : "", c->members[path->from].name, c->members[path->to].name,
		 path->mbits, path->round_trip_us);
	if (short_of_rails)
		snprintf(note.advice, sizeof(note.advice),
			 "only %d of the %d networks in TUTTI_IFNAME carry it: check the others, "
			 "and that both hosts list them in the same order",
			 path->connections, path->networks);
	else if (slow)
		strcpy(note.advice,
		       "check both ends' link speed and errors with ethtool, and for shaping "
		       "or other traffic, or choose a faster network with TUTTI_IFNAME");
	if (c->path_count <= ALL_PATHS_SHOWN || (note.advice[0] && shown < PROBLEMS_SHOWN))
		note_print(&note);
	return note.advice[0];
}

static void print_encryption(const struct path_test *c)
{
	size_t limited = 0;
	double most = 0;

	for (const struct path *path = c->paths; path < c->paths + c->path_count; path++) {
		limited += path->encryption_share >= ENCRYPTION_LIMITS_FROM;
		most = path->encryption_share > most ? path->encryption_share : most;
	}
	if (limited)
		printf("Encryption limits %zu of the paths, and takes up to %.0f%% of the time. "
		       "%s\n",
		       limited, 100 * most, ENCRYPTION_ADVICE);
}

static void print_paths(const struct path_test *c, int slow_mbits)
{
	printf("\nThe job has %d ranks on %d host%s\n", c->size, c->hosts, c->hosts > 1 ? "s" : "");

	int blocked = print_blocked(c), slow = 0;
	if (c->path_count) {
		double least = slow_below(c, slow_mbits);

		for (size_t i = 0; i < c->path_count; i++)
			slow += print_path(c, &c->paths[i], least, slow);
		printf("%zu paths are timed, at %.0f to %.0f Mbit/s. ", c->path_count,
		       c->paths->mbits, c->paths[c->path_count - 1].mbits);
	}
	if (c->hosts > 1)
		printf("Blocked: %d. Slow or short of a network: %d.\n", blocked, slow);
	else
		puts("They have met, and there is no path between hosts to test.");
	print_encryption(c);
}

void path_test_print(const struct path_test *c, const struct checkup *checkup, int slow_mbits)
{
	print_hosts(c, checkup);
	print_paths(c, slow_mbits);
}
