/* A thread that drives the loop looks at the fences itself. Before it sleeps, it has the driver
 * ring a bell after each of the oldest. A timer covers the rest, and a device that has failed,
 * which rings no more. */
#include "gpu/fence.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"
#include "runtime/base/standard_files.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FENCES_PER_POLL 4
#define FENCES_PER_LOOK 256
#define FENCE_RINGS 16 /* host functions that are outstanding */
#define FENCE_LOOK_SHORTEST (500 * MICROSECOND)
#define FENCE_LOOK_LONGEST (100 * MILLISECOND) /* how soon a failed device is noticed */

/* It outlives its world if a ring is still to come. */
struct bell {
	int fd;
	atomic_int rings;      /* to come */
	atomic_int references; /* those, and the world's */
};

static void bell_drop(struct bell *bell)
{
	if (--bell->references)
		return;
	close(bell->fd);
	memory_free(bell);
}

/* On a thread of the driver's, where CUDA may not be called. */
static void ring(void *arg)
{
	struct bell *bell = arg;

	bell->rings--;
	eventfd_write(bell->fd, 1);
	bell_drop(bell);
}

/* On a stream of its own, since a host function holds up the work behind it. */
static void ring_after(struct bell *bell, struct mark mark)
{
	struct stream aside;
	struct error ignored;

	bell->rings++;
	bell->references++;
	if (!stream_create(&aside, mark.device, &ignored) ||
	    !stream_wait(aside, mark.event, &ignored) ||
	    !CUDA_ON(mark.device, &ignored, cuLaunchHostFunc, aside.handle, ring, bell)) {
		bell->rings--;
		bell->references--;
	}
	stream_destroy(&aside);
}

static void unwatch(struct fences *fences, struct fence *fence)
{
	if (fences->turn == &fence->link)
		fences->turn = fence->link.next;
	list_remove(&fence->link);
	if (list_empty(&fences->watched)) {
		list_remove(&fences->source.link);
		timer_stop(fences->loop, &fences->timer);
	}
}

static bool look_at(struct fences *fences, struct fence *fence)
{
	tutti_status status = mark_query(fence->mark, &fences->failure);

	if (status == TUTTI_PENDING)
		return false;
	fence->failed = status != TUTTI_OK;
	unwatch(fences, fence);
	task_schedule(fences->loop, &fence->task);
	return true;
}

/* Goes on from where the last look stopped, up to the end. */
static bool look(struct fences *fences, int most)
{
	bool any = false;

	if (fences->turn == &fences->watched)
		fences->turn = fences->watched.next;
	for (int i = 0; i < most && fences->turn != &fences->watched; i++) {
		struct fence *fence = OWNER(fences->turn, struct fence, link);

		fences->turn = fence->link.next;
		any |= look_at(fences, fence);
	}
	return any;
}

static bool on_poll(struct source *source)
{
	return look(OWNER(source, struct fences, source), FENCES_PER_POLL);
}

static bool on_arm(struct source *source, bool armed)
{
	struct fences *fences = OWNER(source, struct fences, source);

	LIST_EACH(at, &fences->watched) {
		struct fence *fence = OWNER(at, struct fence, link);

		if (!armed || fences->bell->rings >= FENCE_RINGS)
			break;
		if (fence->rings)
			continue;
		if (look_at(fences, fence))
			return false;
		fence->rings = true;
		ring_after(fences->bell, fence->mark);
	}
	return true;
}

static void on_ring(struct watch *watch, unsigned events)
{
	struct fences *fences = OWNER(watch, struct fences, ringing);
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
	LIST_EACH(at, &fences->watched) {
		struct fence *fence = OWNER(at, struct fence, link);

		if (!fence->rings)
			break;
		look_at(fences, fence);
	}
}

static void on_timer(struct timer *timer)
{
	struct fences *fences = OWNER(timer, struct fences, timer);
	int64_t now = loop_now(fences->loop);
	int64_t pause = MAX((now - fences->stirred_at) / 4, FENCE_LOOK_SHORTEST);

	timer_start(fences->loop, timer, now + MIN(pause, FENCE_LOOK_LONGEST), on_timer);
	look(fences, FENCES_PER_LOOK);
}

void fence_start(struct fences *fences, struct fence *fence, struct mark mark,
		 void (*run)(struct task *))
{
	*fence = (struct fence){.mark = mark};
	task_init(&fence->task, run);
	if (list_empty(&fences->watched))
		list_append(&fences->loop->sources, &fences->source.link);
	list_append(&fences->watched, &fence->link);
	fences->stirred_at = loop_now(fences->loop);
	timer_start(fences->loop, &fences->timer, fences->stirred_at + FENCE_LOOK_SHORTEST,
		    on_timer);
}

void fence_stop(struct fences *fences, struct fence *fence)
{
	unwatch(fences, fence);
	task_cancel(&fence->task);
	mark_discard(&fence->mark);
}

int fences_open(struct fences *fences, struct loop *loop)
{
	struct bell *bell = memory_alloc(sizeof(*bell));

	if (!bell)
		return ENOMEM;
	standard_files_reserve();
	*bell = (struct bell){.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .references = 1};
	*fences = (struct fences){.loop = loop,
				  .turn = &fences->watched,
				  .source = {.poll = on_poll, .arm = on_arm},
				  .bell = bell};
	list_init(&fences->watched);
	list_init(&fences->source.link);

	int code = bell->fd < 0 ? errno
				: watch_start(loop, &fences->ringing, bell->fd, POLLIN, on_ring);
	if (code)
		bell_drop(bell);
	return code;
}

void fences_close(struct fences *fences)
{
	watch_stop(fences->loop, &fences->ringing);
	bell_drop(fences->bell);
}
