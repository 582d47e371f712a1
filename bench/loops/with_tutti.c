/* Tutti in libuv, through its adapter. */
#include "bench/loops/library.h"

#include <tutti/libuv.h>

static tutti_group *world;
static void (*summed)(void);

static void check(tutti_status status)
{
	if (status != TUTTI_OK)
		give_up(tutti_last_error());
}

int library_open(uv_loop_t *loop, const char *way)
{
	(void)way;
	check(tutti_init(NULL, &world));
	check(tutti_libuv_attach(tutti_group_runtime(world), loop));
	return tutti_rank(world);
}

void library_close(void)
{
	check(tutti_finalize(world));
}

static void on_sum(tutti_future *sum, void *unused)
{
	(void)unused;
	check(tutti_await(sum));
	summed();
}

void library_sum(float *values, size_t count, void (*done)(void))
{
	summed = done;
	check(tutti_on_done(
		tutti_allreduce(world, values, values, count, TUTTI_F32, TUTTI_SUM, NULL), on_sum,
		NULL));
}

void library_max(int64_t *values, size_t count)
{
	check(tutti_await(
		tutti_allreduce(world, values, values, count, TUTTI_I64, TUTTI_MAX, NULL)));
}
