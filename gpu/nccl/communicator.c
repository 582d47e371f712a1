/* The thread of an NCCL communicator, and the functions through which the loop controls it. */
#include "gpu/nccl/communicator.h"

#include "runtime/base/thread.h"

#include <errno.h>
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
	if (communicator->aborted)
		return TUTTI_ABORTED;
	return communicator_is_busy(communicator) ? TUTTI_PENDING : ask_state(communicator);
}

static void prepare(void *arg)
{
	struct communicator *communicator = arg;

	if (communicator->failure.status == TUTTI_OK &&
	    library_load(&nccl_library, &communicator->failure) &&
	    stream_create(&communicator->stream, communicator->device, &communicator->failure) &&
	    communicator->rank == 0)
		communicator_check(communicator, nccl.ncclGetUniqueId(&communicator->id),
				   "ncclGetUniqueId");
}

void communicator_init(void *arg)
{
	struct communicator *communicator = arg;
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
	while (!communicator->aborted && ask_state(communicator) == TUTTI_PENDING)
		usleep(NCCL_POLL_LONGEST / MICROSECOND);
}

/* The communicator always ends with ncclCommAbort, because ncclCommDestroy could wait for dead
 * ranks. */
static void *thread_main(void *arg)
{
	struct communicator *communicator = arg;
	bool entered = device_enter(communicator->device, &communicator->failure);

	pthread_setname_np(pthread_self(), "tutti-nccl");
	while (TEMP_FAILURE_RETRY(sem_wait(&communicator->wakeup)) == 0 && !communicator->aborted) {
		communicator->job(communicator->job_arg);
		communicator->job = NULL;
	}
	if (communicator->handle) {
		nccl.ncclCommAbort(communicator->handle);
		stream_synchronize(communicator->stream, NULL);
	}
	stream_destroy(&communicator->stream);
	if (entered)
		device_leave();
	communicator->exited = true;
	return NULL;
}

static void join_and_destroy(struct communicator *communicator)
{
	pthread_join(communicator->thread, NULL);
	sem_destroy(&communicator->wakeup);
	list_remove(&communicator->link);
	memory_free(communicator);
}

struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error)
{
	struct communicator *communicator = memory_alloc(sizeof(*communicator));
	int code = ENOMEM;

	LIST_EACH(at, &group->world->device->communicators) {
		struct communicator *old = OWNER(at, struct communicator, link);

		if (!old->users && old->exited)
			join_and_destroy(old);
	}
	if (communicator) {
		*communicator = (struct communicator){.loop = &group->runtime->loop,
						      .device = device,
						      .rank = group->rank,
						      .size = group->size,
						      .users = 1};
		list_init(&communicator->launches);
		sem_init(&communicator->wakeup, 0, 0);
		code = thread_create(&communicator->thread, thread_main, communicator);
	}
	if (code) {
		memory_free(communicator);
		error_system(error, code, "cannot start a thread for NCCL");
		return NULL;
	}
	list_append(&group->world->device->communicators, &communicator->link);
	communicator_run(communicator, prepare, communicator);
	return communicator;
}

void communicator_run(struct communicator *communicator, void (*job)(void *), void *arg)
{
	communicator->job_arg = arg;
	communicator->job = job;
	sem_post(&communicator->wakeup);
}

void communicator_abort(struct communicator *communicator)
{
	communicator->aborted = true;
	sem_post(&communicator->wakeup);
}

void communicator_drop(struct communicator **reference)
{
	struct communicator *communicator = *reference;

	*reference = NULL;
	if (communicator && --communicator->users == 0)
		communicator_abort(communicator);
}

void communicators_join(struct device_world *world)
{
	LIST_EACH(at, &world->communicators)
		join_and_destroy(OWNER(at, struct communicator, link));
}
