/* A program that uses everything between init and finalize, and goes on after any failure. */
#ifndef TESTS_STANDALONE_FAULTS_SCENARIO_H
#define TESTS_STANDALONE_FAULTS_SCENARIO_H

#include "tests/rank.h"

enum {
	RANKS_MAX = 6 /* the smallest world in which some links open on first use */
};

/* What the ranks share with each other, outside Tutti. */
struct story {
	atomic_bool excused; /* something has been done to a rank, so work may fail */
	atomic_bool failed;  /* and some has */
	/* By rank: a bit for each rank of the last group in which it has summed, after a shrink. */
	unsigned survivors[RANKS_MAX];
};

/* Whatever succeeds must have the right result. Nothing has a deadline but the world's. */
void scenario_run(tutti_group *joined, struct story *shared);

#endif
