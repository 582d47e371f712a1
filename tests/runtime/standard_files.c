/* A program that has closed descriptors 0 to 2 never finds one of the library's there. */
#include "tests/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(standard_files, .timeout = 120);

static void close_standard_files(void)
{
	for (int fd = 0; fd <= 2; fd++)
		close(fd);
}

static void check_still_unusable(void)
{
	for (int fd = 0; fd <= 2; fd++) {
		int flags = fcntl(fd, F_GETFL);

		CHECK_THAT(flags < 0 || flags & O_PATH, "descriptor %d is in use", fd);
		CHECK(write(fd, "x", 1) < 0 && errno == EBADF);
	}
}

/* Every pair of ranks talks, so links that init did not need are made now. */
static void exchange(tutti_group *world)
{
	int32_t in[JOB_RANKS], out[JOB_RANKS];

	for (int rank = 0; rank < job_size(); rank++)
		in[rank] = this_rank();
	CHECK_AWAIT(
		tutti_alltoall(world, in, out, 1, TUTTI_I32, TUTTI_OPTIONS(.algorithm = "direct")));
	for (int rank = 0; rank < job_size(); rank++)
		CHECK_EQ(out[rank], rank);
}

static void reopens(tutti_group *world)
{
	exchange(world);
	check_still_unusable();
	CHECK(freopen("/dev/null", "r", stdin) && freopen("/dev/null", "w", stdout));
	CHECK_EQ(dup2(STDOUT_FILENO, STDERR_FILENO), STDERR_FILENO);
	exchange(world);
}

Test(standard_files, closed_before_init)
{
	RUN(3, reopens, .before = close_standard_files, .modes = BOTH_TRANSPORTS | BOTH_LOOPS);
}

static void closes_late(tutti_group *world)
{
	close_standard_files();
	meet();
	reopens(world);
}

Test(standard_files, closed_before_links_are_made)
{
	RUN(6, closes_late, .modes = BOTH_TRANSPORTS | MODE_CALLER);
}
