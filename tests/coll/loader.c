/* Posts go on while another thread is inside dlopen. */
#include "tests/harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(loader, .timeout = 60);

static void *load(void *path)
{
	return dlopen(path, RTLD_NOW);
}

static void sum(tutti_group *world)
{
	int32_t x = 1;

	CHECK_AWAIT(tutti_allreduce(world, &x, &x, 1, TUTTI_I32, TUTTI_SUM, NULL));
	CHECK_EQ(x, job_size());
	CHECK_EQ(tutti_device_of(&x), TUTTI_NO_DEVICE);
}

/* A dlopen of a named pipe holds the dynamic linker's lock until the pipe is closed, as a slow
 * constructor would. The library that is loaded first gives Tutti cause to look for a driver. */
static void posts_beside_a_stalled_dlopen(tutti_group *world)
{
	char folder[] = "/tmp/tutti-loader-XXXXXX", path[64];
	pthread_t thread;

	sum(world);
	CHECK(!dlopen("libutil.so.1", RTLD_NOW | RTLD_NOLOAD) && dlopen("libutil.so.1", RTLD_NOW));
	CHECK(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/pipe.so", folder);
	CHECK_EQ(mkfifo(path, 0600), 0);
	CHECK_EQ(pthread_create(&thread, NULL, load, path), 0);

	int pipe = open(path, O_WRONLY | O_CLOEXEC);
	CHECK(pipe >= 0 && unlink(path) == 0 && rmdir(folder) == 0);
	sum(world);
	close(pipe);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	sum(world);
}

Test(loader, a_post_does_not_wait_for_another_threads_dlopen)
{
	RUN(2, posts_beside_a_stalled_dlopen, .seconds = 20);
}
