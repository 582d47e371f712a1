/* What the tests of failures share: trials of the model that may fail, and the words that a message
 * must have for a rank. */
#ifndef TESTS_COLL_FAILURES_DRILL_H
#define TESTS_COLL_FAILURES_DRILL_H

#include "tests/coll/model/model.h"

struct outcome {
	tutti_status status;
	char message[1024];
};

/* A random call in which a rank's largest buffer has up to about `bytes`. */
struct call drill_call(uint64_t *state, struct variant variant, int size, size_t bytes);

/* Waits for a trial, and at once overwrites its buffers and unmaps or tutti_frees them. After a
 * success, a copy that was made before is compared with the model. */
struct outcome drill_finish(struct trial *trial);
/* Checks that nothing has written the buffers of finished trials, and frees them. */
void drill_tidy(void);

/* By default each of the eight modes takes a quarter of a list, and in a full run all of it. */
bool drill_samples(size_t index);

/* Every rank signs in before it meets the others. They then know it as "rank 3 (host, pid 4410)",
 * with both numbers where a subgroup gives it another. The text lasts until the next call. */
void sign_in(void);
const char *title_of(const tutti_group *group, int world_rank, const tutti_group *world);

/* A subgroup of the world, or NULL on a rank that is not listed. */
#define SUBGROUP(world, name, ...) \
	subgroup_of(world, name, (const int[]){__VA_ARGS__}, LENGTH(((const int[]){__VA_ARGS__})))
tutti_group *subgroup_of(tutti_group *world, const char *name, const int *ranks, size_t n);

/* An allreduce on any group, with its result checked. */
void check_group_works(tutti_group *group);

#endif
