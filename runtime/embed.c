/* Embeds a runtime in the application's event loop, its host.
 *
 * A post rings the host's bell, and does not call on the progress thread: the dispatch that follows
 * spins for a moment, which is all that a small operation takes. Only what outlasts that is left
 * to the progress thread, or without one to the kernel, which wakes the host when there is more. */
#include "runtime/embed.h"

#include "runtime/base/sized.h"
#include "runtime/base/standard_files.h"
#include "runtime/future/callbacks.h"
#include "runtime/progress.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define DISPATCH_MISSES 4 /* spins in a row that end with no result, */
#define DISPATCH_RETRY 16 /* after which only one post in this many gets one */

static bool is_busy(const tutti_runtime *runtime)
{
	return !list_empty(&runtime->pending) || !list_empty(&runtime->due) || runtime->calling;
}

static void tell_busy(tutti_runtime *runtime)
{
	struct host *host = &runtime->host;

	if (host->busy == is_busy(runtime))
		return;
	host->busy = !host->busy;
	if (host->state && host->adapter.keep_alive)
		host->adapter.keep_alive(host->state, host->busy);
}

void host_ring(tutti_runtime *runtime)
{
	struct host *host = &runtime->host;

	if (!host->rung && (runtime->posted || runtime->news || callbacks_wait(runtime) ||
			    host->busy != is_busy(runtime)))
		host->rung = eventfd_write(host->bell, 1) == 0;
}

static void hush(struct host *host)
{
	eventfd_t count;

	if (host->rung)
		eventfd_read(host->bell, &count);
	host->rung = false;
}

void host_update(tutti_runtime *runtime)
{
	if (runtime->host.state && !host_is_elsewhere(runtime))
		tell_busy(runtime);
	host_ring(runtime);
	/* While it is awake or about to be, peers need not pay for waking this rank. */
	if (!runtime->threaded && !runtime->driving && !runtime->calling && !runtime->host.rung &&
	    !loop_arm(&runtime->loop))
		loop_wake(&runtime->loop);
}

/* Dispatch. */

/* Spins for posted work, unless such work has been too slow of late. True if the next dispatch
 * should too: one operation has ended, and others may be about to. */
static bool catch_result(tutti_runtime *runtime)
{
	unsigned *misses = &runtime->host.misses;

	if (list_empty(&runtime->due) && !list_empty(&runtime->pending)) {
		bool hopeful = *misses < DISPATCH_MISSES || *misses % DISPATCH_RETRY == 0;

		*misses = hopeful && progress_linger(runtime) ? 0 : *misses + 1;
	}
	return callbacks_wait(runtime) && !list_empty(&runtime->pending);
}

static void work_for_host(tutti_runtime *runtime)
{
	bool more = !runtime->threaded && progress_burst(runtime);

	if (runtime->posted && runtime->embedded && !more) {
		runtime->posted = catch_result(runtime);
		runtime->urgent =
			runtime->threaded &&
			(runtime->sleepers || (!runtime->posted && !list_empty(&runtime->pending)));
	}
	runtime->news = more;
}

static tutti_status refuse_null(void)
{
	return error_set(error_last(), TUTTI_INVALID, "runtime is NULL");
}

int tutti_runtime_dispatch(tutti_runtime *runtime)
{
	if (!runtime) {
		refuse_null();
		return -1;
	}
	runtime_lock(runtime);
	hush(&runtime->host);
	work_for_host(runtime);

	int count = callbacks_run(runtime);
	if (!runtime->host.state)
		tell_busy(runtime);
	runtime_leave(runtime);
	return count;
}

bool tutti_runtime_busy(tutti_runtime *runtime)
{
	if (!runtime)
		return false;
	runtime_lock(runtime);

	bool busy = is_busy(runtime);
	runtime_unlock(runtime);
	return busy;
}

tutti_status tutti_runtime_confine_callbacks(tutti_runtime *runtime, bool confined)
{
	if (!runtime)
		return refuse_null();
	runtime_lock(runtime);
	runtime->confined = confined;
	condition_wake(&runtime->changed);
	runtime_leave(runtime);
	return TUTTI_OK;
}

/* Joining and leaving. */

static bool watches(int epoll, int fd)
{
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

/* The loop's descriptor alone would not do: a thread that waits takes its events. */
static bool open_descriptor(tutti_runtime *runtime)
{
	struct host *host = &runtime->host;

	standard_files_reserve();
	host->fd = host->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (host->bell < 0 || runtime->threaded)
		return host->bell >= 0;
	host->fd = epoll_create1(EPOLL_CLOEXEC);
	return host->fd >= 0 && watches(host->fd, host->bell) &&
	       watches(host->fd, loop_fd(&runtime->loop));
}

static void close_descriptor(struct host *host)
{
	if (host->fd >= 0 && host->fd != host->bell)
		close(host->fd);
	if (host->bell >= 0)
		close(host->bell);
	host->bell = host->fd = -1;
}

static tutti_status need_descriptor(tutti_runtime *runtime)
{
	if (runtime->host.fd >= 0 || open_descriptor(runtime))
		return TUTTI_OK;

	tutti_status status =
		error_system(error_last(), errno, "cannot create the runtime's descriptor");
	close_descriptor(&runtime->host);
	return status;
}

static void embed(tutti_runtime *runtime)
{
	if (!runtime->embedded) {
		runtime->posted = !list_empty(&runtime->pending);
		runtime->news = false;
	}
	runtime->embedded = runtime->callers_call_back = true;
}

int tutti_runtime_fd(tutti_runtime *runtime)
{
	if (!runtime) {
		refuse_null();
		return -1;
	}
	runtime_lock(runtime);
	if (need_descriptor(runtime) == TUTTI_OK)
		embed(runtime);

	int fd = runtime->host.fd;
	runtime_leave(runtime);
	return fd;
}

static tutti_status attach(tutti_runtime *runtime, const tutti_adapter *adapter, void *loop)
{
	struct host *host = &runtime->host;

	if (host->state)
		return error_set(error_last(), TUTTI_INVALID,
				 "the runtime is attached to a loop already; detach it first");
	if (sized_read(&host->adapter, sizeof(host->adapter), adapter, "adapter", error_last()) !=
		    TUTTI_OK ||
	    need_descriptor(runtime) != TUTTI_OK)
		return error_last()->status;
	if (!host->adapter.start || !host->adapter.stop)
		return error_set(error_last(), TUTTI_INVALID,
				 "an adapter needs both a start and a stop function");
	errno = 0;
	host->state = host->adapter.start(loop, runtime, host->fd);
	if (!host->state)
		return error_system(error_last(), errno ? errno : EIO,
				    "the event loop cannot watch the runtime's descriptor");
	host->thread = pthread_self();
	host->busy = false;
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
	condition_wake(&runtime->changed); /* waiters may have callbacks to stop waiting for */
	runtime_leave(runtime);
	return status;
}

void embed_stop_adapter(tutti_runtime *runtime)
{
	struct host *host = &runtime->host;

	if (host->state)
		host->adapter.stop(host->state);
	host->state = NULL;
}

tutti_status tutti_runtime_detach(tutti_runtime *runtime)
{
	tutti_status status = TUTTI_OK;

	if (!runtime)
		return refuse_null();
	runtime_lock(runtime);
	if (host_is_elsewhere(runtime)) {
		status = error_set(error_last(), TUTTI_INVALID,
				   "only the thread that attached a loop can detach it");
	} else if (runtime->embedded) {
		embed_stop_adapter(runtime);
		hush(&runtime->host);
		runtime->embedded = runtime->callers_call_back = false;
		runtime_expect(runtime);
		condition_wake(&runtime->changed); /* callbacks may now be a waiter's to run */
	}
	runtime_leave(runtime);
	return status;
}

void host_close(tutti_runtime *runtime)
{
	embed_stop_adapter(runtime);
	close_descriptor(&runtime->host);
	runtime->embedded = false;
}
