/* The work that is pending while frames arrive. Real ranks do the same work to make the seeds. */
#ifndef TESTS_FUZZ_ACTS_H
#define TESTS_FUZZ_ACTS_H

#include <tutti/tutti.h>

enum {
	ACT_RANKS = 3,
	SUBJECT = 1,  /* the rank whose input is fuzzed */
	NEWCOMER = 4, /* in a world of six, the one rank that is no neighbour of the subject's */
	ACTS = 11,
	ACT_FUTURES = 4,
	ACT_BUFFERS = 8,
};

/* All zero before act_begin. */
struct act {
	tutti_group *world, *made[2];
	bool flag;
	tutti_future *futures[ACT_FUTURES];
	void *buffers[ACT_BUFFERS];
	size_t future_count, buffer_count;
};

void act_begin(struct act *act, tutti_group *world, unsigned number);

/* Aborts what is pending, and frees the buffers. */
void act_end(struct act *act);

#endif
