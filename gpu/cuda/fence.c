/* The thread that drives the loop polls the fences' events. Before it sleeps, it enqueues a host
 * function after each of the oldest events, which wakes the loop through an eventfd. A timer polls
 * the other fences. It also notices a failed device, which runs no more host functions. */
#include "gpu/cuda/fence.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FENCES_PER_POLL 4
#define FENCES_PER_TIMER 256
#define NOTIFICATIONS_MAX 16 /* host functions outstanding at once */
#define POLL_PERIOD_MIN (500 * MICROSECOND)
#define POLL_PERIOD_MAX (100 * MILLISECOND) /* how soon a failed device is noticed */

/* The eventfd that host functions write to. It outlives its world while any of them is pending. */
struct notifier {
	int fd;
	atomic_int pending;    /* host functions that have not run yet */
	atomic_int references; /* one for each of those, and one for the world */
};

static void notifier_drop(struct notifier *notifier)
{
	if (--notifier->references)
		return;
	close(notifier->fd);
	memory_free(notifier);
}

/* Runs on a thread of the driver, where CUDA must not be called. */
static void notify(void *arg)
{
	struct notifier *notifier = arg;

	notifier->pending--;
	eventfd_write(notifier->fd, 1);
	notifier_drop(notifier);
}

/* Uses a temporary stream, because a host function blocks the later work on its stream. */
static void notify_after(struct notifier *notifier, struct event event)
{
	struct stream aside;
	struct error ignored;

	notifier->pending++;
	notifier->references++;
	if (!stream_create(&aside, event.device, &ignored) ||
	    !stream_wait(aside, event.handle, &ignored) ||
	    !CUDA_ON(event.device, &ignored, cuLaunchHostFunc, aside.handle, notify, notifier)) {
		notifier->pending--;
		notifier->references--;
	}
	stream_destroy(&aside);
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

		if (!armed || fences->notifier->pending >= NOTIFICATIONS_MAX)
			break;
		if (fence->notifies)
			continue;
		if (poll_fence(fences, fence))
			return false;
		fence->notifies = true;
		notify_after(fences->notifier, fence->event);
	}
	return true;
}

static void on_notified(struct watch *watch, unsigned events)
{
	struct fences *fences = OWNER(watch, struct fences, watch);
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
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
	struct notifier *notifier = memory_alloc(sizeof(*notifier));

	if (!notifier)
		return ENOMEM;
	standard_files_reserve();
	*notifier =
		(struct notifier){.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .references = 1};
	*fences = (struct fences){.loop = loop,
				  .next = &fences->watched,
				  .source = {.poll = on_poll, .arm = on_arm},
				  .notifier = notifier};
	list_init(&fences->watched);
	list_init(&fences->source.link);

	int code = notifier->fd < 0
			   ? errno
			   : watch_start(loop, &fences->watch, notifier->fd, POLLIN, on_notified);
	if (code)
		notifier_drop(notifier);
	return code;
}

void fences_close(struct fences *fences)
{
	watch_stop(fences->loop, &fences->watch);
	notifier_drop(fences->notifier);
}
