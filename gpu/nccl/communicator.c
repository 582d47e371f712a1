/* The thread of an NCCL communicator, and the functions through which the loop controls it. */
#include "gpu/nccl/communicator.h"

#include "runtime/base/standard_files.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool communicator_check(struct communicator *communicator, ncclResult_t result, const char *call)
{
	if (result == ncclSuccess || result == ncclInProgress)
		return true;
	if (communicator->failure.status != TUTTI_OK)
		return false;

	const char *details = nccl.ncclGetLastError(communicator->handle);
	error_set(&communicator->failure, TUTTI_SYSTEM, "%s failed with NCCL error %u, %s%s%s",
		  call, result, nccl.ncclGetErrorString(result), details && *details ? ": " : "",
		  details ? details : "");
	return false;
}

static tutti_status ask_state(struct communicator *communicator)
{
	ncclResult_t state = ncclSuccess;

	if (communicator->failure.status == TUTTI_OK &&
	    communicator_check(communicator,
			       nccl.ncclCommGetAsyncError(communicator->handle, &state),
			       "ncclCommGetAsyncError") &&
	    communicator_check(communicator, state, "the communicator"))
		return state == ncclInProgress ? TUTTI_PENDING : TUTTI_OK;
	return communicator->failure.status;
}

tutti_status communicator_state(struct communicator *communicator)
{
	if (communicator->goal == PHASE_GONE)
		return TUTTI_ABORTED;
	return communicator_is_busy(communicator) ? TUTTI_PENDING : ask_state(communicator);
}

static void reach(struct communicator *communicator, enum phase phase)
{
	communicator->phase = phase;
	eventfd_write(communicator->phase_change.fd, 1);
}

/* Waits for a goal of at least `least`. Returns false if a job arrives first. */
static bool await_goal(struct communicator *communicator, enum phase least)
{
	pthread_mutex_lock(&communicator->lock);
	while (communicator->goal < least && !communicator->job)
		pthread_cond_wait(&communicator->wakeup, &communicator->lock);
	pthread_mutex_unlock(&communicator->lock);
	return communicator->goal >= least;
}

static void prepare(struct communicator *communicator)
{
	if (nccl_load(&communicator->failure) == TUTTI_OK &&
	    stream_create(&communicator->stream, communicator->device, &communicator->failure) &&
	    communicator->rank == 0)
		communicator_check(communicator, nccl.ncclGetUniqueId(&communicator->id),
				   "ncclGetUniqueId");
}

static void join(struct communicator *communicator)
{
	struct nccl_config config = {.size = sizeof(config),
				     .magic = 0xcafebeef,
				     .version = 21400,
				     .blocking = 0,
				     .cluster_size = INT32_MIN};

	communicator_check(communicator,
			   nccl.ncclCommInitRankConfig(&communicator->handle, communicator->size,
						       communicator->id, communicator->rank,
						       (ncclConfig_t *)&config),
			   "ncclCommInitRankConfig");
	while (communicator->goal == PHASE_JOINED && ask_state(communicator) == TUTTI_PENDING)
		usleep(NCCL_POLL_LONGEST / MICROSECOND);
}

/* The communicator always ends with ncclCommAbort, because ncclCommDestroy could wait for dead
 * ranks. */
static void *thread_main(void *arg)
{
	struct communicator *communicator = arg;
	bool entered = device_enter(communicator->device, &communicator->failure);
	struct error ignored;

	pthread_setname_np(pthread_self(), "tutti-nccl");
	if (entered)
		prepare(communicator);
	reach(communicator, PHASE_PREPARED);

	await_goal(communicator, PHASE_JOINED);
	if (communicator->goal == PHASE_JOINED) {
		join(communicator);
		reach(communicator, PHASE_JOINED);
	}

	while (!await_goal(communicator, PHASE_GONE)) {
		communicator->job(communicator->job_arg);
		communicator->job = NULL;
	}
	if (communicator->handle) {
		nccl.ncclCommAbort(communicator->handle);
		stream_synchronize(communicator->stream, &ignored);
	}
	if (entered)
		device_leave();
	reach(communicator, PHASE_GONE);
	return NULL;
}

static void destroy(struct communicator *communicator)
{
	watch_close(communicator->loop, &communicator->phase_change);
	stream_destroy(&communicator->stream);
	pthread_cond_destroy(&communicator->wakeup);
	pthread_mutex_destroy(&communicator->lock);
	list_remove(&communicator->link);
	memory_free(communicator);
}

static void join_and_destroy(struct communicator *communicator)
{
	pthread_join(communicator->thread, NULL);
	destroy(communicator);
}

static void on_phase(struct watch *watch, unsigned events)
{
	struct communicator *communicator = OWNER(watch, struct communicator, phase_change);
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
	LIST_EACH(at, &communicator->listeners)
		task_schedule(communicator->loop, &OWNER(at, struct phase_listener, link)->task);
	if (!communicator->users && communicator->phase == PHASE_GONE)
		join_and_destroy(communicator);
}

/* Returns 0 or an errno. The thread must not receive the application's signals. */
static int start(struct communicator *communicator)
{
	standard_files_reserve();

	int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	int code = fd < 0 ? errno
			  : watch_start(communicator->loop, &communicator->phase_change, fd, POLLIN,
					on_phase);
	sigset_t all, before;

	if (code) {
		close(fd);
		return code;
	}
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_create(&communicator->thread, NULL, thread_main, communicator);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code;
}

struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error)
{
	struct communicator *communicator = memory_alloc(sizeof(*communicator));
	int code = ENOMEM;

	if (communicator) {
		*communicator = (struct communicator){.loop = &group->runtime->loop,
						      .device = device,
						      .rank = group->rank,
						      .size = group->size,
						      .lock = PTHREAD_MUTEX_INITIALIZER,
						      .wakeup = PTHREAD_COND_INITIALIZER,
						      .goal = PHASE_PREPARED,
						      .users = 1};
		list_init(&communicator->listeners);
		list_init(&communicator->launches);
		list_append(&group->world->device->communicators, &communicator->link);
		if (!(code = start(communicator)))
			return communicator;
		destroy(communicator);
	}
	error_system(error, code, "cannot start a thread for NCCL");
	return NULL;
}

void communicator_set_goal(struct communicator *communicator, enum phase goal)
{
	pthread_mutex_lock(&communicator->lock);
	communicator->goal = goal;
	pthread_cond_signal(&communicator->wakeup);
	pthread_mutex_unlock(&communicator->lock);
}

void communicator_run(struct communicator *communicator, void (*job)(void *), void *arg)
{
	pthread_mutex_lock(&communicator->lock);
	communicator->job_arg = arg;
	communicator->job = job;
	pthread_mutex_unlock(&communicator->lock);
	pthread_cond_signal(&communicator->wakeup);
}

void communicator_drop(struct communicator *communicator)
{
	if (--communicator->users)
		return;
	if (communicator->phase == PHASE_GONE)
		join_and_destroy(communicator);
	else
		communicator_set_goal(communicator, PHASE_GONE);
}

void communicators_join(struct device_world *world)
{
	LIST_EACH(at, &world->communicators)
		join_and_destroy(OWNER(at, struct communicator, link));
}
