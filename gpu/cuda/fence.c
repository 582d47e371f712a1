/* The thread that drives the loop polls the fences' events. Before it sleeps, it enqueues a host
 * function after each of the oldest events, which wakes the loop through an eventfd. A timer polls
 * the other fences. It also notices a failed device, which runs no more host functions. */
#include "gpu/cuda/fence.h"

#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FENCES_PER_POLL 4
#define FENCES_PER_TIMER 256
#define NOTIFICATIONS_MAX 16 /* host functions outstanding at once */
#define POLL_PERIOD_MIN (500 * MICROSECOND)
#define POLL_PERIOD_MAX (100 * MILLISECOND) /* how soon a failed device is noticed */

/* Runs on a thread of the driver, where CUDA must not be called. It may outlive the world, so it
 * has its own duplicate of the eventfd. */
static void notify(void *fd)
{
	eventfd_write((int)(intptr_t)fd, 1);
	close((int)(intptr_t)fd);
}

/* Uses a temporary stream, because a host function blocks the later work on its stream. */
static void notify_after(struct fences *fences, struct event event)
{
	intptr_t fd = fcntl(fences->watch.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	struct stream stream = {0};

	if (fd >= 0 && stream_create(&stream, event.device, NULL) &&
	    stream_wait(stream, event.handle, NULL) &&
	    /* NOLINTNEXTLINE(performance-no-int-to-ptr): notify converts it back */
	    CUDA_ON(event.device, NULL, cuLaunchHostFunc, stream.handle, notify, (void *)fd))
		fences->notifications++;
	else if (fd >= 0)
		close((int)fd);
	stream_destroy(&stream);
}

static void unwatch(struct fences *fences, struct fence *fence)
{
	if (fences->next == &fence->link)
		fences->next = fence->link.next;
	list_remove(&fence->link);
	if (list_empty(&fences->watched)) {
		list_remove(&fences->source.link);
		timer_stop(fences->loop, &fences->timer);
	}
}

static bool poll_fence(struct fences *fences, struct fence *fence)
{
	tutti_status status = event_query(fence->event, &fences->failure);

	if (status == TUTTI_PENDING)
		return false;
	fence->failed = status != TUTTI_OK;
	unwatch(fences, fence);
	task_schedule(fences->loop, &fence->task);
	return true;
}

/* Polls up to `most` fences, from where the previous call stopped to the end of the list. */
static bool poll_some(struct fences *fences, int most)
{
	bool any = false;

	if (fences->next == &fences->watched)
		fences->next = fences->watched.next;
	for (int i = 0; i < most && fences->next != &fences->watched; i++) {
		struct fence *fence = OWNER(fences->next, struct fence, link);

		fences->next = fence->link.next;
		any |= poll_fence(fences, fence);
	}
	return any;
}

static bool on_poll(struct source *source)
{
	return poll_some(OWNER(source, struct fences, source), FENCES_PER_POLL);
}

static bool on_arm(struct source *source, bool armed)
{
	struct fences *fences = OWNER(source, struct fences, source);

	LIST_EACH(at, &fences->watched) {
		struct fence *fence = OWNER(at, struct fence, link);

		if (!armed || fences->notifications >= NOTIFICATIONS_MAX)
			break;
		if (fence->notifies)
			continue;
		if (poll_fence(fences, fence))
			return false;
		fence->notifies = true;
		notify_after(fences, fence->event);
	}
	return true;
}

static void on_notified(struct watch *watch, unsigned events)
{
	struct fences *fences = OWNER(watch, struct fences, watch);
	eventfd_t count;

	(void)events;
	if (eventfd_read(watch->fd, &count) == 0)
		fences->notifications -= count;
	LIST_EACH(at, &fences->watched) {
		struct fence *fence = OWNER(at, struct fence, link);

		if (!fence->notifies)
			break;
		poll_fence(fences, fence);
	}
}

static void on_timer(struct timer *timer)
{
	struct fences *fences = OWNER(timer, struct fences, timer);
	int64_t now = loop_now(fences->loop);
	int64_t pause = MAX((now - fences->last_added_at) / 4, POLL_PERIOD_MIN);

	timer_start(fences->loop, timer, now + MIN(pause, POLL_PERIOD_MAX), on_timer);
	poll_some(fences, FENCES_PER_TIMER);
}

void fence_start(struct fences *fences, struct fence *fence, struct event event,
		 void (*run)(struct task *))
{
	*fence = (struct fence){.event = event};
	task_init(&fence->task, run);
	if (list_empty(&fences->watched))
		list_append(&fences->loop->sources, &fences->source.link);
	list_append(&fences->watched, &fence->link);
	fences->last_added_at = loop_now(fences->loop);
	timer_start(fences->loop, &fences->timer, fences->last_added_at + POLL_PERIOD_MIN,
		    on_timer);
}

void fence_stop(struct fences *fences, struct fence *fence)
{
	unwatch(fences, fence);
	task_cancel(&fence->task);
	event_release(&fence->event);
}

int fences_open(struct fences *fences, struct loop *loop)
{
	*fences = (struct fences){
		.loop = loop, .next = &fences->watched, .source = {.poll = on_poll, .arm = on_arm}};
	list_init(&fences->watched);
	list_init(&fences->source.link);
	standard_files_reserve();

	int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	int code = fd < 0 ? errno : watch_start(loop, &fences->watch, fd, POLLIN, on_notified);
	if (code && fd >= 0)
		close(fd);
	return code;
}
