/* Any job of the harness over the MPI link: TUTTI_TEST_MPI=openmpi or mpich.
 *
 * Ranks are forked from the test, so no launcher can start them. The real mpirun or mpiexec starts
 * a stand-in for each, tests/launched/stand_in.c, which hands over its variables and its connection
 * to the launcher, and lasts as long as the rank does. */
#ifndef TESTS_STAND_INS_H
#define TESTS_STAND_INS_H

#include "tests/rank.h"

/* "openmpi", "mpich", or NULL in an ordinary run. */
const char *mpi_under_test(void);

/* Whether this job runs over MPI. A rank that is alone, or a thread, has no use for it. */
bool job_has_stand_ins(const struct job *job);

/* In the test, around the ranks' lives. The second is true if the launcher has succeeded; it ends
 * the launcher unless the ranks have `finished`. */
void stand_ins_open(int ranks);
bool stand_ins_close(bool finished);

/* In a rank, first and last. */
void stand_in_replace(int rank);
void stand_in_leave(void);

#endif
