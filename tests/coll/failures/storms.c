/* Random operations while ranks are killed or stopped, and while they abort, at random moments.
 * Every success is compared with the model, and buffers are taken away as soon as they are done. */
#include "tests/coll/failures/drill.h"
#include "tests/harness.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

TestSuite(storms, .timeout = 3600);

enum {
	VOLLEY = 4, /* operations in flight */
	CALM = 0,   /* gates */
	FAILURES = 1,
};

static struct storm {
	uint64_t seed;
	int saboteur, victims[2], victim_count;
	bool kills, times_out;
} storm;

static struct call random_call(uint64_t *state, int size)
{
	static const size_t sizes[] = {8, 3000, 150000, 1500000};
	struct variant variant;

	do /* the peers of a batch that has failed are not told */
		variant = variants[draw(state, variant_count)];
	while (variant.form == BATCH);
	return drill_call(state, variant, size, draw(state, sizes[draw(state, LENGTH(sizes))]));
}

static void *sabotage(void *unused)
{
	uint64_t state = storm.seed;

	for (int i = 0; i < storm.victim_count; i++) {
		usleep((useconds_t)draw(&state, (size_t)100 << draw(&state, 10)));
		if (storm.kills) {
			kill_rank(storm.victims[i]);
			continue;
		}
		stop_rank(storm.victims[i]);
		usleep((useconds_t)draw(&state, 30000));
		continue_rank(storm.victims[i]);
	}
	gate_open(CALM);
	return unused;
}

static void check_failure(const struct outcome *outcome, tutti_group *group, tutti_group *world)
{
	bool expected = storm.times_out && strstr(outcome->message, "timed out");

	for (int i = 0; storm.kills && i < storm.victim_count; i++)
		expected |= outcome->status == TUTTI_PEER_LOST &&
			    strstr(outcome->message, title_of(group, storm.victims[i], world));
	CHECK_THAT(expected, "%s", outcome->message);
}

/* The last of them is a barrier, so success means that every rank was there. */
static bool volley(tutti_group *group, tutti_group *world, const struct user_ops *user,
		   uint64_t *state)
{
	struct trial *trials[VOLLEY];
	bool succeeded = true;

	for (int i = 0; i < VOLLEY; i++) {
		struct call call = random_call(state, tutti_size(group));

		if (i == VOLLEY - 1)
			call = drill_call(state, (struct variant){TUTTI_KIND_BARRIER, PLAIN}, 1, 0);
		trials[i] = trial_start(group, &call, user, NULL);
	}
	for (int i = 0; i < VOLLEY; i++) {
		struct outcome outcome = drill_finish(trials[i]);

		if (outcome.status != TUTTI_OK)
			check_failure(&outcome, group, world);
		succeeded &= outcome.status == TUTTI_OK;
	}
	return succeeded;
}

static bool all_say(tutti_group *group, bool flag)
{
	CHECK_AWAIT(tutti_agree(group, &flag, NULL));
	return flag;
}

/* Ranks that got different answers would soon make different calls. */
static void endure_storm(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	uint64_t state = storm.seed;
	tutti_group *group = world;
	bool sabotages = this_rank() == storm.saboteur;
	pthread_t thread;

	sign_in();
	meet_driving(world);
	if (sabotages)
		CHECK_EQ(pthread_create(&thread, NULL, sabotage, NULL), 0);
	for (bool over = false; !over;) {
		bool calm = gate_count(CALM);
		tutti_group *old = group;

		CHECK_OK(tutti_group_set_timeout(group, storm.times_out && !calm ? 10 : 600000));
		bool succeeded = volley(group, world, &user, &state);
		CHECK_OK(tutti_group_set_timeout(group, 600000));
		if (all_say(group, succeeded)) {
			over = all_say(group, calm);
		} else if (storm.kills) {
			CHECK_AWAIT(tutti_group_shrink(old, &group, NULL));
			tutti_group_release(old);
		}
	}
	CHECK_EQ(tutti_size(group), job_size() - (storm.kills ? storm.victim_count : 0));
	if (sabotages)
		pthread_join(thread, NULL);
	drill_tidy();
}

static void run_storm(uint64_t seed)
{
	uint64_t state = seed;
	int ranks = 3 + (int)draw(&state, 6), first = (int)draw(&state, (size_t)ranks);
	int gap = 1 + (int)draw(&state, (size_t)ranks - 2);
	unsigned mode = (seed & 1 ? MODE_SHM : MODE_TCP) | (seed & 2 ? MODE_URING : MODE_EPOLL) |
			(seed & 4 ? MODE_THREAD : MODE_CALLER);

	storm = (struct storm){.seed = draw(&state, SIZE_MAX),
			       .saboteur = (first + ranks - 1) % ranks,
			       .victims = {first, (first + gap) % ranks},
			       .victim_count = 1 + (int)draw(&state, 2),
			       .kills = seed / 8 % 3 != 1};
	storm.times_out = draw(&state, storm.kills ? 4 : 2) == 0;

	const char *problem = try_job(
		&(struct job){.ranks = ranks, .body = endure_storm, .modes = mode, .seconds = 400});
	cr_assert(!problem, "%s\nin the storm with seed %llu", problem, (unsigned long long)seed);
}

Test(storms, ranks_are_killed_or_stopped_at_random_moments)
{
	for (uint64_t seed = 0; seed < (full_run() ? 1000 : 24); seed++)
		run_storm(seed);
}

/* Each operation is given up as soon as it is done, whichever that is. */
static void abort_a_volley(struct trial **trials, uint64_t *own)
{
	for (int left = VOLLEY; left > 0;) {
		struct trial **trial = &trials[draw(own, VOLLEY)];

		if (!*trial)
			continue;
		if (draw(own, 40) == 0)
			tutti_abort((*trial)->future);
		if (tutti_wait((*trial)->future, draw(own, 4) == 0) == TUTTI_PENDING)
			continue;

		struct outcome outcome = drill_finish(*trial);
		CHECK_THAT(outcome.status == TUTTI_OK || outcome.status == TUTTI_ABORTED, "%s",
			   outcome.message);
		if (outcome.status != TUTTI_OK)
			gate_open(FAILURES);
		*trial = NULL;
		left--;
	}
}

static void abort_all_the_time(tutti_group *world)
{
	struct user_ops user = user_ops_register(world);
	uint64_t state = job_mode(), own = mix(state, (uint64_t)this_rank());
	struct trial *trials[VOLLEY];

	for (int round = 0;
	     round < (full_run() ? 500 : 15) || !all_say(world, gate_count(FAILURES)); round++) {
		for (int i = 0; i < VOLLEY; i++) {
			struct call call = random_call(&state, job_size());

			trials[i] = trial_start(world, &call, &user, NULL);
		}
		abort_a_volley(trials, &own);
	}
	check_group_works(world);
	drill_tidy();
}

Test(storms, operations_are_aborted_and_their_buffers_unmapped_at_once)
{
	RUN(2, abort_all_the_time, .modes = EVERY_MODE, .seconds = 400);
	RUN(5, abort_all_the_time, .modes = EVERY_MODE, .seconds = 400);
}
