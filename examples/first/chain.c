/* A chain of callbacks: the mean of the ranks' numbers, then their variance, which needs the mean,
 * and then a line of output. The main thread is free the whole time. */
#include <stdio.h>
#include <tutti/tutti.h>

struct moments {
	tutti_group *world;
	double x, mean, variance;
};

/* A step may return a future, and the chain goes on when that has succeeded. */
static tutti_future *find_variance(tutti_future *mean, void *arg)
{
	struct moments *m = arg;

	(void)mean;
	m->variance = (m->x - m->mean) * (m->x - m->mean);
	return tutti_allreduce(m->world, &m->variance, &m->variance, 1, TUTTI_F64, TUTTI_AVG, NULL);
}

static tutti_future *print(tutti_future *variance, void *arg)
{
	const struct moments *m = arg;

	(void)variance;
	printf("rank %d: mean %g, variance %g\n", tutti_rank(m->world), m->mean, m->variance);
	return NULL;
}

int main(void)
{
	struct moments m;
	if (tutti_init(NULL, &m.world) != TUTTI_OK) {
		fprintf(stderr, "%s\n", tutti_last_error());
		return 1;
	}

	m.x = tutti_rank(m.world);
	tutti_future *mean = tutti_allreduce(m.world, &m.x, &m.mean, 1, TUTTI_F64, TUTTI_AVG, NULL);
	tutti_future *variance = tutti_then(mean, find_variance, &m);
	tutti_future *printed = tutti_then(variance, print, &m);
	tutti_release(mean);
	tutti_release(variance);

	/* A failure skips the later steps, and comes out here. */
	if (tutti_await(printed) != TUTTI_OK) {
		fprintf(stderr, "%s\n", tutti_last_error());
		return 1;
	}
	return tutti_finalize(m.world);
}
