/* The API that embeds a runtime in the application's event loop, which is called the embedder.
 *
 * A post signals the embedder's descriptor and leaves the progress thread alone. The dispatch that
 * follows spins briefly, which is enough for a small operation. Longer work goes to the progress
 * thread. Without that thread, the kernel wakes the embedder whenever the loop has an event. */
#include "runtime/embed.h"

#include "runtime/base/sized.h"
#include "runtime/base/standard_files.h"
#include "runtime/future/callbacks.h"
#include "runtime/progress.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

static void clear_signal(struct embedding *embedding)
{
	eventfd_t count;

	if (embedding->signalled)
		eventfd_read(embedding->eventfd, &count);
	embedding->signalled = false;
}

static tutti_status refuse_null(void)
{
	return error_set(error_last(), TUTTI_INVALID, "runtime is NULL");
}

/* `deadline` is NEVER for a dispatch without a budget. */
static int dispatch(tutti_runtime *runtime, int64_t deadline)
{
	if (!runtime) {
		refuse_null();
		return -1;
	}
	runtime_lock(runtime);
	clear_signal(&runtime->embedding);
	runtime->embedding.dispatches++;
	progress_dispatch(runtime, deadline);

	int count = callbacks_run_until(runtime, deadline);
	if (!runtime->embedding.state)
		runtime_report_busy(runtime);
	runtime_leave(runtime);
	return count;
}

int tutti_runtime_dispatch(tutti_runtime *runtime)
{
	return dispatch(runtime, NEVER);
}

int tutti_runtime_dispatch_for(tutti_runtime *runtime, int64_t budget_us)
{
	if (budget_us < 0) {
		error_set(error_last(), TUTTI_INVALID, "budget_us is %lld; it must be 0 or more",
			  (long long)budget_us);
		return -1;
	}
	return dispatch(runtime,
			loop_now(NULL) + MIN(budget_us, NEVER / 2 / MICROSECOND) * MICROSECOND);
}

bool tutti_runtime_busy(tutti_runtime *runtime)
{
	if (!runtime)
		return false;
	runtime_lock(runtime);

	bool busy = runtime_is_busy(runtime);
	runtime_unlock(runtime);
	return busy;
}

tutti_status tutti_runtime_confine_callbacks(tutti_runtime *runtime, bool confined)
{
	if (!runtime)
		return refuse_null();
	runtime_lock(runtime);
	runtime->callback_policy = confined ? CALLBACKS_CONFINED : CALLBACKS_ANYWHERE;
	condition_wake(&runtime->changed);
	runtime_leave(runtime);
	return TUTTI_OK;
}

static bool watches(int epoll, int fd)
{
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static void close_descriptor(struct embedding *embedding)
{
	if (embedding->fd >= 0 && embedding->fd != embedding->eventfd)
		close(embedding->fd);
	if (embedding->eventfd >= 0)
		close(embedding->eventfd);
	embedding->eventfd = embedding->fd = -1;
}

/* With a progress thread the embedder watches just the eventfd. Without one it watches an epoll set
 * of the eventfd and the loop. The loop alone would not do, since a waiting thread takes its
 * events. */
static tutti_status open_descriptor(tutti_runtime *runtime)
{
	struct embedding *embedding = &runtime->embedding;

	if (embedding->fd >= 0)
		return TUTTI_OK;
	standard_files_reserve();

	int fd = embedding->eventfd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (fd >= 0 && !runtime->threaded)
		fd = epoll_create1(EPOLL_CLOEXEC);
	embedding->fd = fd;
	if (fd >= 0 && (runtime->threaded ||
			(watches(fd, embedding->eventfd) && watches(fd, runtime->loop.poller.fd))))
		return TUTTI_OK;
	error_system(error_last(), errno, "cannot create the runtime's descriptor");
	close_descriptor(embedding);
	return error_last()->status;
}

static void embed(tutti_runtime *runtime)
{
	if (runtime->embedded)
		return;
	runtime->embedded = true;
	runtime->embedding.posted = !list_empty(&runtime->pending);
	runtime->embedding.progressed = false;
	if (runtime->next_owner == OWNED_BY_NOBODY)
		runtime_hand_over(runtime, OWNED_BY_EMBEDDER);
}

int tutti_runtime_fd(tutti_runtime *runtime)
{
	if (!runtime) {
		refuse_null();
		return -1;
	}
	runtime_lock(runtime);
	if (open_descriptor(runtime) == TUTTI_OK)
		embed(runtime);

	int fd = runtime->embedding.fd;
	runtime_leave(runtime);
	return fd;
}

static tutti_status attach(tutti_runtime *runtime, const tutti_adapter *adapter, void *loop)
{
	struct embedding *embedding = &runtime->embedding;
	tutti_adapter *ours = &embedding->adapter;

	if (embedding->state)
		return error_set(error_last(), TUTTI_INVALID,
				 "the runtime is attached to a loop already; detach it first");
	if (sized_read(ours, sizeof(*ours), adapter, "adapter", error_last()) != TUTTI_OK ||
	    open_descriptor(runtime) != TUTTI_OK)
		return error_last()->status;
	if (!ours->start || !ours->stop)
		return error_set(error_last(), TUTTI_INVALID,
				 "an adapter needs both a start and a stop function");
	errno = 0;
	embedding->state = ours->start(loop, runtime, embedding->fd);
	if (!embedding->state)
		return error_system(error_last(), errno ? errno : EIO,
				    "the event loop cannot watch the runtime's descriptor");
	embedding->thread = pthread_self();
	embedding->busy = false;
	embed(runtime);
	return TUTTI_OK;
}

tutti_status tutti_runtime_attach(tutti_runtime *runtime, const tutti_adapter *adapter, void *loop)
{
	if (!runtime)
		return refuse_null();
	if (!loop)
		return error_set(error_last(), TUTTI_INVALID, "loop is NULL");
	runtime_lock(runtime);

	tutti_status status = attach(runtime, adapter, loop);
	condition_wake(&runtime->changed); /* Waits on other threads no longer await callbacks. */
	runtime_leave(runtime);
	return status;
}

static void stop_adapter(struct embedding *embedding)
{
	if (embedding->state)
		embedding->adapter.stop(embedding->state);
	embedding->state = NULL;
}

tutti_status tutti_runtime_detach(tutti_runtime *runtime)
{
	tutti_status status = TUTTI_OK;

	if (!runtime)
		return refuse_null();
	runtime_lock(runtime);
	if (runtime_attached_elsewhere(runtime)) {
		status = error_set(error_last(), TUTTI_INVALID,
				   "only the thread that attached a loop can detach it");
	} else if (runtime->embedded) {
		stop_adapter(&runtime->embedding);
		clear_signal(&runtime->embedding);
		runtime->embedded = false;
		runtime_hand_over(runtime, runtime->threaded ? OWNED_BY_THREAD : OWNED_BY_NOBODY);
		condition_wake(&runtime->changed); /* Waits may now have to run the callbacks. */
	}
	runtime_leave(runtime);
	return status;
}

uint64_t embed_probe(tutti_runtime *runtime)
{
	runtime->embedding.progressed = true;
	if (runtime->embedded)
		runtime_request_dispatch(runtime);
	return runtime->embedding.dispatches;
}

void embed_release_callbacks(tutti_runtime *runtime)
{
	stop_adapter(&runtime->embedding);
	if (runtime->callback_policy == CALLBACKS_CONFINED)
		runtime->callback_policy = CALLBACKS_IN_CALLERS;
}

void embed_close(tutti_runtime *runtime)
{
	stop_adapter(&runtime->embedding);
	close_descriptor(&runtime->embedding);
	runtime->embedded = false;
}
