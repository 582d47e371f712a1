/* Random programs: mixed operations on overlapping groups, posted from several threads at once and
 * finished in a random order. TUTTI_TEST_SEED=N replays one program, or starts a full run there. */
#include "tests/coll/model/model.h"
#include "tests/harness.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(programs, .timeout = 3600);

enum {
	MOST_RANKS = 7,
	THREADS = 3,
	GROUPS = 2, /* for each thread, which alone decides their call order */
	ROUNDS = 6,
	MOST_CALLS = 10, /* in a round */
};

static uint64_t seed;

struct thread {
	pthread_t id;
	const struct user_ops *user;
	tutti_group *groups[GROUPS]; /* NULL where this rank is no member */
	int sizes[GROUPS];
	uint64_t common, own; /* random states: the same on all ranks, and this rank's */
};

/* Some of the world's ranks, in a random order. */
static int draw_members(uint64_t *random, int size, int *ranks)
{
	for (int i = 0; i < size; i++) {
		size_t other = draw(random, (size_t)i + 1);

		ranks[i] = i;
		ranks[i] = ranks[other];
		ranks[other] = i;
	}
	return size - (int)draw(random, (size_t)(size + 1) / 2);
}

/* By each of the three ways to make a group. */
static tutti_group *draw_group(tutti_group *world, uint64_t *random, int *size)
{
	int ranks[MOST_RANKS] = {0}, place = TUTTI_NO_RANK;
	size_t way = draw(random, 3);
	tutti_group *group = NULL;

	*size = draw_members(random, tutti_size(world), ranks);
	for (int i = 0; i < *size; i++)
		place = ranks[i] == tutti_rank(world) ? i : place;
	if (way == 0)
		CHECK_AWAIT(tutti_group_create(world, ranks, (size_t)*size, &group, NULL));
	else if (way == 1)
		CHECK_AWAIT(tutti_group_split(world, place < 0 ? TUTTI_NO_COLOR : 5, place, &group,
					      NULL));
	else if (place >= 0)
		CHECK_AWAIT(tutti_group_join(world, ranks, (size_t)*size, &group, NULL));
	CHECK_EQ(tutti_rank(group), place);
	return group;
}

static struct call draw_call(uint64_t *random, int size)
{
	struct call call = call_random(random, variants[draw(random, variant_count)], size);

	if (draw(random, 6) == 0 && call.user != TOP_K)
		call.count <<= draw(random, 9);
	call.algorithm = tutti_algorithm_name(call_kind(&call), draw(random, 6));
	if (call_is_refused(&call))
		call.algorithm = NULL;
	return call;
}

/* On each rank, some calls are held back until an earlier one is done. */
static size_t post_round(struct thread *thread, struct trial **trials)
{
	size_t posted = 0;

	for (size_t left = 1 + draw(&thread->common, MOST_CALLS); left > 0; left--) {
		size_t which = draw(&thread->common, GROUPS);
		struct call call = draw_call(&thread->common, thread->sizes[which]);
		size_t earlier = draw(&thread->own, (size_t)4 * MOST_CALLS);

		if (!thread->groups[which])
			continue;
		trials[posted] = trial_start(thread->groups[which], &call, thread->user,
					     earlier < posted ? trials[earlier]->future : NULL);
		posted++;
	}
	return posted;
}

static void *run_thread(void *arg)
{
	struct thread *thread = arg;
	struct trial *trials[MOST_CALLS];

	for (int round = 0; round < ROUNDS; round++)
		for (size_t left = post_round(thread, trials); left > 0; left--) {
			size_t next = draw(&thread->own, left);

			trial_finish(trials[next]);
			trials[next] = trials[left - 1];
		}
	for (int i = 0; i < GROUPS; i++)
		tutti_group_release(thread->groups[i]);
	return NULL;
}

static void run_program(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	struct thread threads[THREADS];
	uint64_t random = seed;

	for (int t = 0; t < THREADS; t++) {
		struct thread *thread = &threads[t];

		*thread = (struct thread){.user = &user, .common = draw(&random, SIZE_MAX)};
		thread->own = mix(thread->common, (uint64_t)tutti_rank(world));
		for (int i = 0; i < GROUPS; i++)
			thread->groups[i] = draw_group(world, &random, &thread->sizes[i]);
		CHECK_EQ(pthread_create(&thread->id, NULL, run_thread, thread), 0);
	}
	for (int t = 0; t < THREADS; t++)
		CHECK_EQ(pthread_join(threads[t].id, NULL), 0);
}

/* The seed picks the size and the mode too. It travels as the "file" of the harness's report. */
static void run_seed(void)
{
	uint64_t random = mix(seed, 1);
	struct job job = {.body = run_program, .seconds = 120};
	char place[64];

	job.ranks = 2 + (int)draw(&random, MOST_RANKS - 1);
	job.modes = draw(&random, 2) ? MODE_SHM : MODE_TCP;
	job.modes |= draw(&random, 2) ? MODE_THREAD : MODE_CALLER;
	job.modes |= draw(&random, 2) ? MODE_EPOLL : 0;
	job.threads = draw(&random, 4) == 0;
	snprintf(place, sizeof(place), "replay with TUTTI_TEST_SEED=%" PRIu64, seed);
	run_job(&job, place, __LINE__);
}

Test(programs, random_programs_match_the_model)
{
	const char *given = getenv("TUTTI_TEST_SEED");
	uint64_t first = given ? strtoull(given, NULL, 10) : 1;
	uint64_t count = full_run() ? 500 : given ? 1 : 20;

	for (seed = first; seed - first < count; seed++)
		run_seed();
}
