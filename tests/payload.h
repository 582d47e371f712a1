/* Data for ranks to move, in which every element tells whose it is, of which operation, and from
 * which place. */
#ifndef TESTS_PAYLOAD_H
#define TESTS_PAYLOAD_H

#include "tests/rank.h"

/* Counts of uint32_t: within a cache line, a few frames, and more than any link buffers. */
enum {
	SMALL = 3,
	MEDIUM = 50021,
	LARGE = 2 * 1024 * 1024 + 7,
};

enum {
	SUM_OF_ALL = -1, /* as a rank: the sum of every rank's payload in this job */
	POISON = -2,     /* as a rank: a payload that nobody sends */
};

/* `salt` tells one operation's data from another's. */
void payload_fill(uint32_t *data, size_t count, int rank, size_t salt);
uint32_t *payload_new(size_t count, int rank, size_t salt); /* from malloc */
#define CHECK_PAYLOAD(data, count, rank, salt) \
	check_payload(data, count, rank, salt, __FILE__, __LINE__)

/* An in-place allreduce of this rank's payload, on a group of all the job's ranks. */
struct sum {
	tutti_future *future;
	uint32_t *data;
	size_t count, salt;
};

struct sum sum_start(tutti_group *group, size_t count, size_t salt, const tutti_options *options);
/* Awaits it, checks the result, and frees it. */
#define CHECK_SUM(sum) check_sum(sum, __FILE__, __LINE__)
/* Likewise for one that must fail. */
#define CHECK_SUM_FAILS(sum, want, part) check_sum_fails(sum, want, part, __FILE__, __LINE__)
/* The group still works, and its links are open afterwards. */
#define CHECK_WORKS(group) \
	(CHECK_SUM(sum_start(group, SMALL, __LINE__, NULL)), \
	 CHECK_SUM(sum_start(group, MEDIUM, __LINE__, NULL)))

/* Runs large allreduces until one fails, and returns how. While the first is under way, this rank
 * calls `harm`, unless that is NULL. */
tutti_status sum_until_harmed(tutti_group *group, void (*harm)(void));

void check_payload(const uint32_t *data, size_t count, int rank, size_t salt, const char *file,
		   int line);
void check_sum(struct sum sum, const char *file, int line);
void check_sum_fails(struct sum sum, tutti_status want, const char *part, const char *file,
		     int line);

#endif
