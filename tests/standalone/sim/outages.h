/* What goes wrong between hosts: packets that are dropped or answered with resets for a time, and
 * connections that are reset or damaged at any byte. Hosts and networks are sets of bits. */
#ifndef TESTS_SIM_OUTAGES_H
#define TESTS_SIM_OUTAGES_H

#include "tests/standalone/sim/sim.h"

struct outage {
	unsigned from, to, networks;
	bool one_way;
	bool rejects;     /* a firewall answers the packets of links with resets */
	int64_t duration; /* or NEVER */
	struct timer timer;
};

/* Accidents strike the links' packets, one in so many (0 for none), until `left` is used up. */
extern struct accidents {
	unsigned reset_every, flip_every, left;
	size_t resets, flips; /* over all runs */
} accidents;

void outages_begin(void);
/* `changed` runs now, and when the outage ends. */
void outage_start(struct outage outage, void (*changed)(void));

enum passage {
	PASSES,
	DROPPED,
	REJECTED
};

/* What becomes of a packet between two hosts. */
enum passage passage_of(int from, int to, int network);

/* Each of these counts an accident if it returns true. */
bool accident_resets(void);
bool accident_flips(void);

#endif
