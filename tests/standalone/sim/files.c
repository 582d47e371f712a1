/* The table of descriptors, and those that the loop itself uses: epoll, eventfd and timerfd. A
 * file is in one epoll at most. */
#include "tests/standalone/sim/files.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
	FIRST_FD = 1 << 30
};

struct epoll {
	struct file file;
	struct list stirred; /* files that may be ready */
};

int file_install(struct file *file, const struct file_class *class)
{
	struct process *self = sim.current;

	while (self->first_free < self->file_count && self->files[self->first_free])
		self->first_free++;
	if (self->first_free == self->file_count) {
		size_t count = self->file_count * 2 + 16;
		struct file **files = sim_alloc(count * sizeof(struct file *));

		for (size_t i = 0; i < self->file_count; i++)
			files[i] = self->files[i];
		sim_free(self->files);
		self->files = files;
		self->file_count = count;
	}
	*file = (struct file){.class = class, .owner = self};
	list_init(&file->stirred);
	self->files[self->first_free] = file;
	return FIRST_FD + (int)self->first_free;
}

void *file_at(int fd, const struct file_class *class)
{
	size_t index = (size_t)fd - FIRST_FD;
	struct file *file = index < sim.current->file_count ? sim.current->files[index] : NULL;

	if (!file || (class && file->class != class))
		violation("descriptors are used soundly", "%d is closed, or of another kind", fd);
	return file;
}

static void unwatch(struct file *file)
{
	file->watcher = NULL;
	list_remove(&file->stirred);
}

static void close_at(struct process *process, size_t index)
{
	struct file *file = process->files[index];

	process->files[index] = NULL;
	process->first_free = MIN(process->first_free, index);
	unwatch(file);
	file->class->close(file);
}

SIMULATED(int, close, int fd)
{
	process_tick();
	file_at(fd, NULL);
	close_at(sim.current, (size_t)fd - FIRST_FD);
	return 0;
}

void files_close_all(struct process *process)
{
	for (size_t i = 0; i < process->file_count; i++)
		if (process->files[i])
			close_at(process, i);
	sim_free(process->files);
}

static unsigned events_of(struct file *file, unsigned interest)
{
	return file->class->events(file) & (interest | POLLERR | POLLHUP);
}

void file_stir(struct file *file)
{
	if (!file->watcher || !events_of(file, file->interest))
		return;
	if (list_empty(&file->stirred))
		list_append(&file->watcher->stirred, &file->stirred);
	file_stir(&file->watcher->file);
	process_wake(file->owner);
}

/* Epoll. */

static unsigned epoll_events(struct file *epoll)
{
	LIST_EACH(at, &((struct epoll *)epoll)->stirred) {
		struct file *file = OWNER(at, struct file, stirred);

		if (events_of(file, file->interest))
			return POLLIN;
		list_remove(at);
	}
	return 0;
}

static void epoll_close(struct file *epoll)
{
	for (size_t i = 0; i < epoll->owner->file_count; i++) {
		struct file *file = epoll->owner->files[i];

		if (file && file->watcher == (struct epoll *)epoll)
			unwatch(file);
	}
	sim_free(epoll);
}

static const struct file_class epoll_class = {epoll_events, epoll_close};

SIMULATED(int, epoll_create1, int flags)
{
	struct epoll *epoll = sim_alloc(sizeof(*epoll));

	(void)flags;
	list_init(&epoll->stirred);
	return file_install(&epoll->file, &epoll_class);
}

SIMULATED(int, epoll_ctl, int epoll, int what, int fd, struct epoll_event *event)
{
	struct file *file = file_at(fd, NULL);

	if ((what == EPOLL_CTL_ADD) != !file->watcher)
		return refuse_with(file->watcher ? EEXIST : ENOENT);
	unwatch(file);
	if (what == EPOLL_CTL_DEL)
		return 0;
	file->watcher = file_at(epoll, &epoll_class);
	file->interest = event->events;
	file->token = event->data.u64;
	file_stir(file);
	return 0;
}

/* What it reports goes to the back, as in the kernel. */
SIMULATED(int, epoll_wait, int epoll, struct epoll_event *events, int most, int ms)
{
	struct list *stirred = &((struct epoll *)file_at(epoll, &epoll_class))->stirred, reported;
	int count = 0;

	(void)ms;
	list_init(&reported);
	while (count < most && epoll_events(file_at(epoll, &epoll_class))) {
		struct file *file = OWNER(list_pop(stirred), struct file, stirred);

		events[count++] =
			(struct epoll_event){events_of(file, file->interest), {.u64 = file->token}};
		list_append(&reported, &file->stirred);
	}
	while (!list_empty(&reported))
		list_append(stirred, list_pop(&reported));
	return count;
}

SIMULATED(int, poll, struct pollfd *polls, nfds_t count, int ms)
{
	int ready = 0;

	(void)ms;
	for (struct pollfd *at = polls; at < polls + count; at++) {
		at->revents = (short)(at->fd < 0 ? 0
						 : events_of(file_at(at->fd, NULL),
							     (unsigned)at->events));
		ready += at->revents != 0;
	}
	return ready;
}

/* The one way to sleep: on the epoll. */
SIMULATED(int, ppoll, struct pollfd *polls, nfds_t count, const struct timespec *limit,
	  const sigset_t *signals)
{
	(void)signals;
	process_tick();
	if (!epoll_events(file_at(polls->fd, &epoll_class)))
		process_block(limit ? sim.now + limit->tv_sec * SECOND + limit->tv_nsec : NEVER);
	return poll(polls, count, 0);
}

/* An eventfd and a timerfd are both a counter that reading clears. */

struct counter {
	struct file file;
	uint64_t count;
	struct timer timer;
};

static unsigned counter_events(struct file *file)
{
	return ((struct counter *)file)->count ? POLLIN : 0;
}

static void counter_close(struct file *file)
{
	timers_remove(&sim.timers, &((struct counter *)file)->timer);
	sim_free(file);
}

static const struct file_class counter_class = {counter_events, counter_close};

static void count_one(struct timer *timer)
{
	struct counter *counter = OWNER(timer, struct counter, timer);

	counter->count++;
	file_stir(&counter->file);
}

SIMULATED(int, eventfd, unsigned count, int flags)
{
	(void)count, (void)flags;
	return file_install(sim_alloc(sizeof(struct counter)), &counter_class);
}

SIMULATED(int, timerfd_create, clockid_t clock, int flags)
{
	(void)clock;
	return eventfd(0, flags);
}

SIMULATED(int, timerfd_settime, int fd, int flags, const struct itimerspec *when,
	  struct itimerspec *old)
{
	struct counter *counter = file_at(fd, &counter_class);
	int64_t at = when->it_value.tv_sec * SECOND + when->it_value.tv_nsec;

	(void)flags, (void)old;
	counter->count = 0;
	sim_after(&counter->timer, MAX(at - sim.now, 0), count_one);
	return 0;
}

SIMULATED(int, eventfd_write, int fd, eventfd_t count)
{
	struct counter *counter = file_at(fd, &counter_class);

	counter->count += count;
	file_stir(&counter->file);
	return 0;
}

SIMULATED(int, eventfd_read, int fd, eventfd_t *count)
{
	struct counter *counter = file_at(fd, &counter_class);

	*count = counter->count;
	counter->count = 0;
	return *count ? 0 : refuse_with(EAGAIN);
}

SIMULATED(ssize_t, read, int fd, void *bytes, size_t size)
{
	if (size != sizeof(eventfd_t))
		return refuse_with(EINVAL);
	return eventfd_read(fd, bytes) < 0 ? -1 : (ssize_t)size;
}
