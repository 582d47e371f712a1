/* Starts the ranks of a job, and watches them. Nothing here needs Criterion. */
#ifndef TESTS_JOB_H
#define TESTS_JOB_H

#include "tests/rank.h"

/* Runs the job once in each of its modes, and returns what went wrong, or NULL. The first failed
 * check, crash, leak or hang kills the ranks. No rank outlives the test, however that ends. The
 * text lasts until the next job. */
const char *try_job(const struct job *job);

/* Zeroed memory that the test shares with the ranks of all its later jobs. */
void *shared_memory(size_t bytes);

/* A port that no other test will get while this one runs. Bind it with SO_REUSEADDR. */
int free_port(void);

bool uring_is_available(void);

#endif
