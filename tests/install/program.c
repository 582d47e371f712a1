/* A user's program, which is both strict C11 and C++17. */
#include <tutti/tutti.h>

#include <stdio.h>

static int fail(void)
{
	fprintf(stderr, "%s\n", tutti_last_error());
	return 1;
}

int main(void)
{
	tutti_group *world;

	if (tutti_init(TUTTI_CONFIG(.timeout_ms = 60000), &world) != TUTTI_OK)
		return fail();

	int32_t sum = 10 + tutti_rank(world);
	if (tutti_await(tutti_allreduce(world, &sum, &sum, 1, TUTTI_I32, TUTTI_SUM,
					TUTTI_OPTIONS(.timeout_ms = 60000, .name = "sum"))) !=
	    TUTTI_OK)
		return fail();
	printf("rank %d of %d, version %s: %d\n", tutti_rank(world), tutti_size(world),
	       tutti_version(), (int)sum);
	return tutti_finalize(world) == TUTTI_OK ? 0 : fail();
}
