/* A job for the tests of master and workers: one rank leads, and the rest serve these functions.
 *
 *   echo    returns its input           append  adds its input to a log, and returns the log
 *   fail    fails with its input        square  squares the int32s of the buffer that it is given
 *   shrug   fails without a message     block   opens GATE_ENTERED and waits for fixture_unblock
 *   die     kills its process           talk    joins the master in a sum on the user's group */
#ifndef TESTS_WORKERS_FIXTURE_H
#define TESTS_WORKERS_FIXTURE_H

#include "runtime/base/list.h"
#include "tests/harness.h"

enum {
	GATE_ENTERED,
	GATE_SERVED, /* by each worker, when tutti_serve has returned */
};

struct fixture {
	void (*lead)(tutti_group *world, tutti_master *master);
	int master;
	tutti_status served; /* what tutti_serve should return */
};

extern struct fixture fixture;

void fixture_run(tutti_group *world);

/* Defines a test, and then the body of its master, which is rank 0. */
#define MASTER_TEST(suite, name, ranks, status) \
	static void name(tutti_group *world, tutti_master *master); \
	Test(suite, name) \
	{ \
		fixture = (struct fixture){name, 0, status}; \
		RUN(ranks, fixture_run, .modes = BOTH_TRANSPORTS | BOTH_PROGRESS); \
	} \
	static void name(__attribute__((unused)) tutti_group *world, tutti_master *master)

/* A new buffer with a copy of `data`. It does not wait. */
tutti_handle fixture_buffer(tutti_master *master, int worker, const void *data, size_t bytes);
/* A call without input or result. */
tutti_future *fixture_call(tutti_master *master, int worker, const char *function);
void fixture_unblock(tutti_group *world, int worker);
void fixture_check_buffer(tutti_master *master, tutti_handle buffer, const void *want,
			  size_t bytes);

#endif
