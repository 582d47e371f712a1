/* The thread of an NCCL communicator, and the functions through which the loop controls it. */
#include "gpu/nccl/communicator.h"

#include "gpu/nccl/faults.h"
#include "runtime/base/thread.h"

#include <errno.h>
#include <unistd.h>

#define SETTLE_SPIN (200 * MICROSECOND)      /* enough for a launch, unless NCCL must connect */
#define SETTLE_PAUSE_MAX (50 * MILLISECOND)  /* an init may wait for a rank that never comes */
#define INTERRUPT_AFTER (1000 * MILLISECOND) /* a blocking launch that takes longer is stuck */

bool communicator_check(struct communicator *communicator, ncclResult_t result, const char *call)
{
	if (result == ncclSuccess || result == ncclInProgress)
		return true;
	if (communicator->failure.status != TUTTI_OK || communicator->aborted)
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

bool communicator_settle(struct communicator *communicator)
{
	int64_t start = loop_now(NULL);

	while (!communicator->aborted) {
		tutti_status state = ask_state(communicator);
		int64_t waited = loop_now(NULL) - start;

		if (state != TUTTI_PENDING)
			return state == TUTTI_OK;
		if (waited < SETTLE_SPIN)
			sched_yield();
		else
			usleep(MIN(waited / 8, SETTLE_PAUSE_MAX) / MICROSECOND);
	}
	return false;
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
	communicator->blocking = nccl_has_fault(FAULT_NONBLOCKING_HANGS);
}

void communicator_init(void *arg)
{
	struct communicator *communicator = arg;
	struct nccl_config config = {.size = sizeof(config),
				     .magic = 0xcafebeef,
				     .version = 21400,
				     .blocking = communicator->blocking,
				     .cluster_size = INT32_MIN};

	communicator_check(communicator,
			   nccl.ncclCommInitRankConfig(&communicator->handle, communicator->size,
						       communicator->id, communicator->rank,
						       (ncclConfig_t *)&config),
			   "ncclCommInitRankConfig");
	communicator_settle(communicator);
}

static void abort_once(struct communicator *communicator)
{
	pthread_mutex_lock(&communicator->aborting);
	if (!communicator->has_aborted)
		nccl.ncclCommAbort(communicator->handle);
	communicator->has_aborted = true;
	pthread_mutex_unlock(&communicator->aborting);
}

/* A blocking launch may wait forever for a connection to a dead rank, and only another thread's
 * ncclCommAbort ends that. NCCL does not promise that this is safe, so it is the last resort. */
static void *interrupt(void *arg)
{
	struct communicator *communicator = arg;
	int64_t deadline = loop_now(NULL) + INTERRUPT_AFTER;

	while (communicator_is_busy(communicator) && !communicator->stopped) {
		if (loop_now(NULL) >= deadline) {
			abort_once(communicator);
			break;
		}
		usleep(NCCL_POLL_LONGEST / MICROSECOND);
	}
	return NULL;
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
	communicator->stopped = true;
	if (communicator->handle) {
		abort_once(communicator);
		if (communicator->scratch &&
		    communicator->target.handle == communicator->stream.handle)
			cuda.cuMemFreeAsync(communicator->scratch, communicator->stream.handle);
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
	if (communicator->has_interrupter)
		pthread_join(communicator->interrupter, NULL);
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
						      .aborting = PTHREAD_MUTEX_INITIALIZER,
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
	if (atomic_exchange(&communicator->aborted, true))
		return;
	if (communicator->blocking && communicator->connected && communicator_is_busy(communicator))
		communicator->has_interrupter =
			thread_create(&communicator->interrupter, interrupt, communicator) == 0;
	sem_post(&communicator->wakeup);
}

void communicator_drop(struct communicator **reference)
{
	struct communicator *communicator = *reference;

	*reference = NULL;
	if (communicator && --communicator->users == 0)
		communicator_abort(communicator);
}

/* A blocking init waits for ranks that may be dead, and ncclCommAbort for the user's graphs. */
static bool ends_soon(const struct communicator *communicator)
{
	int64_t deadline = loop_now(NULL) + INTERRUPT_AFTER;

	if (!communicator->in_graphs && (communicator->connected || !communicator->blocking))
		return true;
	while (!communicator->exited && loop_now(NULL) < deadline)
		usleep(NCCL_POLL_LONGEST / MICROSECOND);
	return communicator->exited;
}

void communicators_join(struct device_world *world)
{
	static struct list abandoned = {&abandoned, &abandoned};
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	LIST_EACH(at, &world->communicators) {
		struct communicator *communicator = OWNER(at, struct communicator, link);

		if (ends_soon(communicator)) {
			join_and_destroy(communicator);
			continue;
		}
		pthread_detach(communicator->thread);
		list_remove(at);
		pthread_mutex_lock(&lock);
		list_append(&abandoned, at);
		pthread_mutex_unlock(&lock);
	}
}
