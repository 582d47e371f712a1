/* A runtime's life, and the descriptor through which it joins the application's event loop. */
#include "runtime/runtime.h"

#include "runtime/callbacks.h"
#include "runtime/progress.h"
#include "runtime/tuning.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void init_condition(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

static void destroy(tutti_runtime *runtime)
{
	pool_empty(&runtime->pool);
	pthread_cond_destroy(&runtime->changed);
	pthread_cond_destroy(&runtime->nudge);
	pthread_mutex_destroy(&runtime->lock);
	memory_free(runtime);
}

tutti_runtime *runtime_new(void)
{
	tutti_runtime *runtime = memory_zalloc(1, sizeof(*runtime));

	if (!runtime)
		return NULL;
	pthread_mutex_init(&runtime->lock, NULL);
	init_condition(&runtime->changed);
	init_condition(&runtime->nudge);
	list_init(&runtime->pending);
	list_init(&runtime->finished);
	list_init(&runtime->aborting);
	list_init(&runtime->due);
	runtime->bell = runtime->fd = -1;
	return runtime;
}

tutti_runtime *runtime_open(tutti_loop kind, bool threaded, struct error *error)
{
	tutti_runtime *runtime = runtime_new();

	if (!runtime) {
		error_system(error, ENOMEM, "cannot create the runtime");
		return NULL;
	}
	runtime->threaded = threaded;

	if ((threaded ? progress_start(runtime, kind, error)
		      : loop_open(&runtime->loop, kind, false, error)) == TUTTI_OK)
		return runtime;
	destroy(runtime);
	return NULL;
}

static void close_descriptor(tutti_runtime *runtime)
{
	if (runtime->fd >= 0 && runtime->fd != runtime->bell)
		close(runtime->fd);
	if (runtime->bell >= 0)
		close(runtime->bell);
	runtime->bell = runtime->fd = -1;
}

void runtime_close(tutti_runtime *runtime)
{
	/* Other threads may still be on their way out of a wait. */
	while (runtime->sleepers || runtime->driving) {
		runtime_alert(runtime);
		runtime_sleep(runtime, &runtime->changed, loop_deadline(&runtime->loop, 1));
	}
	if (runtime->threaded)
		progress_stop(runtime);
	else
		loop_close(&runtime->loop);
	close_descriptor(runtime);
	runtime->embedded = runtime->urgent = false;
	runtime->closed = true;
	pool_empty(&runtime->pool);
	runtime_abandon(runtime);
}

NOINLINE void runtime_abandon(tutti_runtime *runtime)
{
	bool unused = list_empty(&runtime->finished);

	runtime_unlock(runtime);
	if (unused)
		destroy(runtime);
}

NOINLINE void runtime_lock_contended(tutti_runtime *runtime)
{
	runtime->contenders++;
	pthread_mutex_lock(&runtime->lock);
	runtime->contenders--;
}

void runtime_sleep(tutti_runtime *runtime, pthread_cond_t *condition, int64_t deadline)
{
	struct timespec until = {deadline / SECOND, deadline % SECOND};

	if (deadline == NEVER)
		pthread_cond_wait(condition, &runtime->lock);
	else
		pthread_cond_timedwait(condition, &runtime->lock, &until);
}

static bool callbacks_wait(const tutti_runtime *runtime)
{
	return !list_empty(&runtime->due) && !runtime->calling;
}

void runtime_ring(tutti_runtime *runtime)
{
	if (runtime->embedded && (callbacks_wait(runtime) || runtime->news) && !runtime->rung)
		runtime->rung = eventfd_write(runtime->bell, 1) == 0;
}

NOINLINE void runtime_alert(tutti_runtime *runtime)
{
	if (runtime->asleep)
		loop_wake(&runtime->loop);
	if (runtime->threaded) {
		bool wanted =
			runtime->urgent || (callbacks_wait(runtime) &&
					    !runtime->callers_call_back && !runtime->confined);

		if (wanted && runtime->dozing && !runtime->driving) {
			runtime->dozing = false;
			runtime->urgent = true;
			pthread_cond_signal(&runtime->nudge);
		}
	} else if (runtime->embedded && !runtime->driving && !loop_arm(&runtime->loop)) {
		loop_wake(&runtime->loop);
	}
	runtime_ring(runtime);
}

static bool watches(int epoll, int fd)
{
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

/* The loop's descriptor alone would not do: a thread that waits takes its events. */
static bool open_descriptor(tutti_runtime *runtime)
{
	runtime->fd = runtime->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (runtime->bell < 0 || runtime->threaded)
		return runtime->bell >= 0;
	runtime->fd = epoll_create1(EPOLL_CLOEXEC);
	return runtime->fd >= 0 && watches(runtime->fd, runtime->bell) &&
	       watches(runtime->fd, loop_fd(&runtime->loop));
}

int tutti_runtime_fd(tutti_runtime *runtime)
{
	if (!runtime) {
		error_set(error_last(), TUTTI_INVALID, "runtime is NULL");
		return -1;
	}
	runtime_lock(runtime);
	if (runtime->fd < 0 && !open_descriptor(runtime)) {
		error_system(error_last(), errno, "cannot create the runtime's descriptor");
		close_descriptor(runtime);
	}

	int fd = runtime->fd;
	runtime->embedded = runtime->callers_call_back = fd >= 0;
	runtime_leave(runtime);
	return fd;
}

int tutti_runtime_dispatch(tutti_runtime *runtime)
{
	if (!runtime) {
		error_set(error_last(), TUTTI_INVALID, "runtime is NULL");
		return -1;
	}
	runtime_lock(runtime);
	if (runtime->rung) {
		eventfd_t count;

		eventfd_read(runtime->bell, &count);
		runtime->rung = false;
	}

	bool more = !runtime->threaded && progress_burst(runtime);
	runtime->news = more;

	int count = callbacks_run(runtime);
	runtime_leave(runtime);
	return count;
}

void tutti_runtime_confine_callbacks(tutti_runtime *runtime, bool confined)
{
	if (!runtime)
		return;
	runtime_lock(runtime);
	runtime->confined = confined;
	pthread_cond_broadcast(&runtime->changed);
	runtime_leave(runtime);
}

tutti_loop tutti_runtime_loop(const tutti_runtime *runtime)
{
	return runtime ? loop_kind(&runtime->loop) : TUTTI_LOOP_DEFAULT;
}
