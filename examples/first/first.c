/* A first allreduce: every rank learns the sum of all the ranks' numbers. */
#include <stdio.h>
#include <tutti/tutti.h>

int main(void)
{
	tutti_group *world;
	if (tutti_init(NULL, &world) != TUTTI_OK) {
		fprintf(stderr, "%s\n", tutti_last_error());
		return 1;
	}

	float x = (float)tutti_rank(world);
	tutti_future *sum = tutti_allreduce(world, &x, &x, 1, TUTTI_F32, TUTTI_SUM, NULL);
	/* The sum goes on by itself while this rank does other work. */
	if (tutti_await(sum) != TUTTI_OK) {
		fprintf(stderr, "%s\n", tutti_last_error());
		return 1;
	}

	printf("rank %d of %d: the sum is %g\n", tutti_rank(world), tutti_size(world), x);
	return tutti_finalize(world);
}
