/* A rank of an elastic job, for `tutti run --restart`. Each argument is a RANK, whose process kills
 * itself once the job has its full size. After the last one the job becomes whole again and
 * finishes, unless the next argument is "quit", upon which the survivors finalize at once. */
#include <tutti/tutti.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct state {
	int round; /* the argument that was used last */
	bool valid, finished;
};

static void check(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "elastic: %s\n", problem);
	exit(EXIT_FAILURE);
}

static int variable(const char *name)
{
	const char *value = getenv(name);

	check(value, "this program needs tutti run");
	return (int)strtol(value, NULL, 10);
}

static tutti_status work(tutti_group *group, struct state *state, char **arguments)
{
	int size = variable("WORLD_SIZE");
	uint64_t ranks = UINT64_C(1) << variable("RANK");

	if (tutti_size(group) < size)
		return tutti_await(tutti_group_changed(group));

	const char *victim = arguments[++state->round];
	tutti_status status =
		tutti_await(tutti_allreduce(group, &ranks, &ranks, 1, TUTTI_U64, TUTTI_SUM, NULL));
	check(status != TUTTI_OK || ranks == (UINT64_C(1) << size) - 1, "some RANK is missing");
	state->finished = !victim;
	if (!victim)
		return status;
	if (strtol(victim, NULL, 10) == variable("RANK"))
		raise(SIGKILL);
	state->finished =
		arguments[state->round + 1] && !strcmp(arguments[state->round + 1], "quit");
	return tutti_await(tutti_group_changed(group));
}

int main(int count, char **arguments)
{
	tutti_group *world;

	(void)count;
	check(tutti_init(NULL, &world) == TUTTI_OK, tutti_last_error());

	struct state state = {.valid = !tutti_joined_late(world)};
	for (tutti_group *group = world, *next;; group = next) {
		struct state copy = state;

		if (!tutti_await(tutti_broadcast(group, &copy, sizeof(copy), TUTTI_U8, 0, NULL))) {
			check(copy.valid, "the state is gone");
			state = copy;
			if (work(group, &state, arguments) == TUTTI_OK && state.finished)
				break;
		}
		check(tutti_await(tutti_group_recover(group, &next, NULL)) == TUTTI_OK,
		      tutti_last_error());
		tutti_group_release(group);
	}
	printf("RANK %d has finished round %d%s\n", variable("RANK"), state.round,
	       tutti_joined_late(world) ? " as a newcomer" : "");
	tutti_finalize(world);
	return EXIT_SUCCESS;
}
