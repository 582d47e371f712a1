/* The driver thread polls the fences' events for a short while. Before it sleeps, it enqueues a
 * host function after each of the oldest events, which wakes it through an eventfd. A timeout polls
 * the other fences. It also notices a failed device, which runs no more host functions. */
#include "gpu/cuda/fence.h"

#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"
#include "runtime/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define NOTIFICATIONS_MAX 16            /* host functions outstanding at once */
#define SPIN_PERIOD (200 * MICROSECOND) /* about twice the copy of a slab */
#define POLL_PERIOD_MIN (500 * MICROSECOND)
#define POLL_PERIOD_MAX (100 * MILLISECOND) /* how soon a failed device is noticed */
#define LOOP_WAKEUP \
	((eventfd_t)1 << 32) /* a host function adds 1, so the two can be told apart \
			      */

/* The thread holds the mutex, except where it calls the driver or sleeps. */

static void report(struct fences *fences, struct fence *fence, enum fence_state state)
{
	fence->reached = state;
	if (list_empty(&fence->in_reports))
		list_append(&fences->reports, &fence->in_reports);
	if (!atomic_exchange(&fences->has_reports, true))
		eventfd_write(fences->watch.fd, 1);
}

static void unlink_fence(struct fences *fences, struct fence *fence)
{
	if (fences->next == &fence->link)
		fences->next = fence->link.next;
	list_remove(&fence->link);
}

static struct event *awaited_by(const struct fence *fence)
{
	return fence->gate_count ? *fence->gates : fence->event;
}

static void take_next_step(struct fences *fences, struct fence *fence)
{
	fence->notifies = false;
	if (fence->gate_count)
		list_append(&fences->watched, &fence->link);
	else if (fence->enqueue && !fence->started)
		list_append(&fences->queued, &fence->link);
	else
		report(fences, fence, FENCE_PASSED);
}

/* No event can tell any more when the fence's work has ended. After a fault of the device, the wait
 * returns at once. */
static void drain_and_fail(struct fences *fences, struct fence *fence)
{
	if (fence->stream.handle) {
		pthread_mutex_unlock(&fences->mutex);
		stream_synchronize(fence->stream, NULL);
		pthread_mutex_lock(&fences->mutex);
	}
	report(fences, fence, FENCE_FAILED);
}

static void run_enqueue(struct fences *fences, struct fence *fence)
{
	fence->started = true;
	pthread_mutex_unlock(&fences->mutex);

	bool enqueued = fence->enqueue(fence);
	if (enqueued && fence->stream.handle) {
		fence->event = event_record(fence->stream, &fence->failure);
		enqueued = fence->event;
	}
	pthread_mutex_lock(&fences->mutex);
	if (!enqueued) {
		drain_and_fail(fences, fence);
		return;
	}
	if (fence->event)
		list_append(&fences->watched, &fence->link);
	report(fences, fence, fence->event ? FENCE_ENQUEUED : FENCE_PASSED);
}

/* Runs on a thread of the driver, where CUDA must not be called. It may outlive the world, so it
 * has its own duplicate of the eventfd. */
static void notify(void *fd)
{
	eventfd_write((int)(intptr_t)fd, 1);
	close((int)(intptr_t)fd);
}

/* Uses a temporary stream, because a host function blocks the later work on its stream. */
static void notify_after(struct fences *fences, const struct event *event)
{
	intptr_t fd = fcntl(fences->wakeup, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	struct stream stream = {0};

	if (fd >= 0 && stream_create(&stream, event->device, NULL) &&
	    stream_wait(stream, event->handle, NULL) &&
	    /* NOLINTNEXTLINE(performance-no-int-to-ptr): notify converts it back */
	    CUDA_ON(event->device, NULL, cuLaunchHostFunc, stream.handle, notify, (void *)fd))
		fences->notifications++;
	else if (fd >= 0)
		close((int)fd);
	stream_destroy(&stream);
}

/* Returns whether the fence's event has ended. With `arms`, one that has not gets a host
 * function. */
static bool poll_fence(struct fences *fences, struct fence *fence, bool arms)
{
	struct event *event = event_hold(awaited_by(fence));
	struct error failure;

	arms &= !fence->notifies && fences->notifications < NOTIFICATIONS_MAX;
	fence->notifies |= arms;
	fences->polled = fence;
	pthread_mutex_unlock(&fences->mutex);

	tutti_status status = event_query(event, &failure);
	if (status == TUTTI_PENDING && arms)
		notify_after(fences, event);
	event_release(&event);
	pthread_mutex_lock(&fences->mutex);
	if (status == TUTTI_PENDING || !fences->polled)
		return false;
	unlink_fence(fences, fence);
	if (status != TUTTI_OK) {
		fence->failure = failure;
		drain_and_fail(fences, fence);
		return true;
	}
	if (fence->gate_count) {
		fence->gates++;
		fence->gate_count--;
	}
	take_next_step(fences, fence);
	return true;
}

/* Polls each watched fence once. Queued fences go first, so they never wait for a long list.
 * Returns whether anything has happened. */
static bool run_pass(struct fences *fences, bool arms)
{
	bool any = false;

	fences->added = false;
	for (fences->next = fences->watched.next;;) {
		struct fence *fence = OWNER(fences->next, struct fence, link);
		bool queued = !list_empty(&fences->queued),
		     watched = fences->next != &fences->watched;

		if (!queued && !watched)
			return any || fences->added;
		if (watched) {
			fences->next = fence->link.next;
			any |= poll_fence(fences, fence, arms);
		}
		if (!list_empty(&fences->queued)) {
			run_enqueue(fences, OWNER(list_pop(&fences->queued), struct fence, link));
			any = true;
		}
	}
}

static void sleep_for(struct fences *fences, int64_t ns)
{
	struct timespec timeout = {.tv_nsec = ns};
	struct pollfd wakeup = {.fd = fences->wakeup, .events = POLLIN};
	bool watches = !list_empty(&fences->watched);
	eventfd_t count;

	fences->asleep = true;
	pthread_mutex_unlock(&fences->mutex);
	if (ppoll(&wakeup, 1, watches ? &timeout : NULL, NULL) > 0 &&
	    eventfd_read(fences->wakeup, &count) == 0)
		fences->notifications -= count % LOOP_WAKEUP;
	pthread_mutex_lock(&fences->mutex);
	fences->asleep = false;
}

static void *thread_main(void *arg)
{
	struct fences *fences = arg;
	int64_t active_at = 0;

	pthread_setname_np(pthread_self(), "tutti-cuda");
	pthread_mutex_lock(&fences->mutex);
	while (!fences->closing || !list_empty(&fences->queued)) {
		int64_t idle = loop_now(NULL) - active_at;

		if (run_pass(fences, idle >= SPIN_PERIOD)) {
			active_at = loop_now(NULL);
		} else if (idle < SPIN_PERIOD) {
			pthread_mutex_unlock(&fences->mutex);
			sched_yield();
			pthread_mutex_lock(&fences->mutex);
		} else if (!fences->closing) {
			sleep_for(fences, MIN(MAX(idle / 4, POLL_PERIOD_MIN), POLL_PERIOD_MAX));
		}
	}
	pthread_mutex_unlock(&fences->mutex);
	return NULL;
}

/* The rest runs on the loop. */

static bool take_reports(struct source *source)
{
	struct fences *fences = OWNER(source, struct fences, source);

	if (!fences->has_reports)
		return false;
	pthread_mutex_lock(&fences->mutex);
	fences->has_reports = false;
	while (!list_empty(&fences->reports)) {
		struct fence *fence = OWNER(list_pop(&fences->reports), struct fence, in_reports);

		fence->state = fence->reached;
		task_schedule(fences->loop, &fence->task);
	}
	pthread_mutex_unlock(&fences->mutex);
	return true;
}

static void on_reports(struct watch *watch, unsigned events)
{
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
	take_reports(&OWNER(watch, struct fences, watch)->source);
}

/* Releases the mutex. */
static void wake_thread(struct fences *fences)
{
	bool asleep = fences->asleep;

	fences->added = true;
	fences->asleep = false;
	pthread_mutex_unlock(&fences->mutex);
	if (asleep)
		eventfd_write(fences->wakeup, LOOP_WAKEUP);
}

void fence_start(struct fences *fences, struct fence *fence, void (*run)(struct task *))
{
	task_init(&fence->task, run);
	list_init(&fence->link);
	list_init(&fence->in_reports);
	if (fences->count++ == 0)
		list_append(&fences->loop->sources, &fences->source.link);
	pthread_mutex_lock(&fences->mutex);
	take_next_step(fences, fence);
	wake_thread(fences);
}

bool fence_stop(struct fences *fences, struct fence *fence)
{
	pthread_mutex_lock(&fences->mutex);

	bool stops = !fence->started || fence_has_ended(fence);
	if (stops) {
		unlink_fence(fences, fence);
		list_remove(&fence->in_reports);
		if (fences->polled == fence)
			fences->polled = NULL;
	}
	pthread_mutex_unlock(&fences->mutex);
	if (!stops)
		return false;
	task_cancel(&fence->task);
	event_release(&fence->event);
	if (--fences->count == 0)
		list_remove(&fences->source.link);
	return true;
}

int fences_open(struct fences *fences, struct loop *loop)
{
	*fences = (struct fences){.loop = loop,
				  .source = {.poll = take_reports},
				  .mutex = PTHREAD_MUTEX_INITIALIZER,
				  .next = &fences->watched};
	list_init(&fences->source.link);
	list_init(&fences->queued);
	list_init(&fences->watched);
	list_init(&fences->reports);
	standard_files_reserve();
	if ((fences->wakeup = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
		return errno;

	int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	int code = fd < 0 ? errno : watch_start(loop, &fences->watch, fd, POLLIN, on_reports);
	if (code && fd >= 0)
		close(fd);
	if (!code)
		code = thread_create(&fences->thread, thread_main, fences);
	if (code) {
		watch_close(loop, &fences->watch);
		close(fences->wakeup);
	}
	return code;
}

void fences_close(struct fences *fences)
{
	pthread_mutex_lock(&fences->mutex);
	fences->closing = true;
	wake_thread(fences);
	pthread_join(fences->thread, NULL);
	take_reports(&fences->source);
	while (fences->count && loop_run_tasks(fences->loop))
		continue;
	watch_close(fences->loop, &fences->watch);
	close(fences->wakeup);
}
