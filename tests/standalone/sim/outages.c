/* Keeps the outages that are in force. */
#include "tests/standalone/sim/outages.h"

struct accidents accidents;

static struct outage outages[4];
static size_t count;
static void (*on_change)(void);

void outages_begin(void)
{
	count = 0;
	accidents.left = 0;
}

static void end_outage(struct timer *timer)
{
	trace("the outage ends");
	OWNER(timer, struct outage, timer)->networks = 0;
	on_change();
}

void outage_start(struct outage outage, void (*changed)(void))
{
	struct outage *own = &outages[count++];

	*own = outage;
	if (outage.duration != NEVER)
		sim_after(&own->timer, outage.duration, end_outage);
	on_change = changed;
	changed();
}

enum passage passage_of(int from, int to, int network)
{
	for (const struct outage *at = outages; at < outages + count && from != to; at++)
		if (at->networks >> network & 1 &&
		    (at->from >> from & at->to >> to & 1 ||
		     (!at->one_way && at->from >> to & at->to >> from & 1)))
			return at->rejects ? REJECTED : DROPPED;
	return PASSES;
}

static bool happens(unsigned every, size_t *total)
{
	if (!accidents.left || !one_in(&sim.chance, every))
		return false;
	accidents.left--;
	++*total;
	return true;
}

bool accident_resets(void)
{
	return happens(accidents.reset_every, &accidents.resets);
}

bool accident_flips(void)
{
	return happens(accidents.flip_every, &accidents.flips);
}
