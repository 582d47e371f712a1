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

bool communicator_can_shrink_to(struct communicator *parent, const tutti_group *group)
{
	int found = 0;

	for (int rank = 0; rank < parent->size && found < group->size; rank++)
		found += parent->members[rank] == context_member(group->context, found);
	return nccl.ncclCommShrink && found == group->size && found < parent->size &&
	       parent->connected && !parent->blocking && !parent->in_graphs && parent->users == 1 &&
	       communicator_state(parent) == TUTTI_OK;
}

bool communicator_inherit(struct communicator *communicator, struct communicator *parent)
{
	if (!(communicator->excluded = memory_zalloc((size_t)parent->size, sizeof(int))))
		return false;
	for (int rank = 0, kept = 0; rank < parent->size; rank++)
		if (kept < communicator->size &&
		    parent->members[rank] == communicator->members[kept])
			kept++;
		else
			communicator->excluded[communicator->excluded_count++] = rank;
	communicator->parent = parent->handle;
	parent->handle = NULL;
	return true;
}

/* NCCL reports the progress on the parent, and fills in the new handle at the end. Aborting the
 * parent also ends a shrink that is under way. */
static void shrink(struct communicator *communicator)
{
	ncclComm_t child = NULL;

	communicator->handle = communicator->parent;
	communicator->parent = NULL;
	communicator_check(communicator,
			   nccl.ncclCommShrink(communicator->handle, communicator->excluded,
					       communicator->excluded_count, &child, NULL,
					       NCCL_SHRINK_ABORT),
			   "ncclCommShrink");
	communicator_settle(communicator);
	nccl.ncclCommAbort(communicator->handle);
	communicator->handle = child;
}

static void init_rank(struct communicator *communicator)
{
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
}

void communicator_init(void *arg)
{
	struct communicator *communicator = arg;

	(communicator->parent ? shrink : init_rank)(communicator);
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

/* NCCL makes a launch on a thread of its own, which must not outlast the user's capture. One that
 * takes longer than this is stuck in a connect, where the abort ends it without a kernel. */
static void await_launch(struct communicator *communicator)
{
	int64_t deadline = loop_now(NULL) + INTERRUPT_AFTER;

	while (!communicator->blocking && ask_state(communicator) == TUTTI_PENDING &&
	       loop_now(NULL) < deadline)
		usleep(NCCL_POLL_LONGEST / MICROSECOND);
}

/* ncclCommAbort ends the kernels at once, but returns only when the user's graphs are destroyed.
 * The user waits for the failure first, so a second thread reports the end of the kernels. */
static void *drain(void *arg)
{
	struct communicator *communicator = arg;

	stream_synchronize(communicator->stream, NULL);
	communicator->drained = true;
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

	pthread_t drainer;
	bool drains = communicator->in_graphs && communicator->handle;
	if (drains) {
		await_launch(communicator);
		drains = thread_create(&drainer, drain, communicator) == 0;
	}
	communicator->stopped = true;
	if (communicator->parent)
		nccl.ncclCommAbort(communicator->parent);
	if (communicator->handle) {
		abort_once(communicator);
		if (communicator->scratch &&
		    communicator->target.handle == communicator->stream.handle)
			cuda.cuMemFreeAsync(communicator->scratch, communicator->stream.handle);
		stream_synchronize(communicator->stream, NULL);
	}
	if (drains)
		pthread_join(drainer, NULL);
	communicator->drained = true;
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
	memory_free(communicator->excluded);
	memory_free(communicator);
}

struct communicator *communicator_new(const tutti_group *group, struct device *device,
				      struct error *error)
{
	struct communicator *communicator =
		memory_alloc(sizeof(*communicator) + (size_t)group->size * sizeof(int));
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
		for (int rank = 0; rank < group->size; rank++)
			communicator->members[rank] = context_member(group->context, rank);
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
