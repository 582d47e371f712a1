/* The wrappers. CMakeLists.txt reads their names from this file. */
#include "tests/standalone/faults/inject.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

static struct {
	pthread_mutex_t lock;
	struct census *_Atomic census;
	struct fault fault;
	atomic_bool *struck;
	atomic_long blocks;
} self = {.lock = PTHREAD_MUTEX_INITIALIZER};

void inject_begin(struct census *census, struct fault fault, atomic_bool *struck)
{
	*census = (struct census){.sites = {{.name = "allocation"}}, .count = 1};
	self.fault = fault;
	self.struck = struck;
	self.blocks = 0;
	self.census = census;
}

long inject_end(void)
{
	self.census = NULL;
	return self.blocks;
}

static struct site *site_at(struct census *census, const char *name, const void *address)
{
	int index = 0;

	pthread_mutex_lock(&self.lock);
	while (index < census->count && census->sites[index].address != address)
		index++;
	if (index == SITES_MAX)
		abort();
	if (index == census->count)
		census->sites[census->count++] = (struct site){name, address, 0};
	pthread_mutex_unlock(&self.lock);
	return &census->sites[index];
}

static bool fails(const char *name, const void *address, int code)
{
	struct census *census = self.census;
	const struct fault *fault = &self.fault;
	unsigned nth = census ? ++site_at(census, name, address)->calls : 0;

	if (!fault->nth || address != fault->address || nth < fault->nth ||
	    (nth > fault->nth && !fault->lasts))
		return false;
	*self.struck = true;
	errno = code;
	return true;
}

#define DECLARE(type, name, ...) \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

/* The library calls only realloc, which the compiler turns into the other two where it can. */
DECLARE(void *, malloc, size_t);
DECLARE(void *, calloc, size_t, size_t);
DECLARE(void *, realloc, void *, size_t);
DECLARE(void, free, void *);

void *__wrap_realloc(void *memory, size_t bytes)
{
	void *resized = fails(NULL, NULL, ENOMEM) ? NULL : __real_realloc(memory, bytes);

	self.blocks += resized && !memory;
	return resized;
}

void *__wrap_malloc(size_t bytes)
{
	return __wrap_realloc(NULL, bytes);
}

void *__wrap_calloc(size_t count, size_t size)
{
	void *memory = fails(NULL, NULL, ENOMEM) ? NULL : __real_calloc(count, size);

	self.blocks += memory != NULL;
	return memory;
}

void __wrap_free(void *memory)
{
	self.blocks -= memory != NULL;
	__real_free(memory);
}

/* All these take and return integers and pointers, which travel as a long does. */
#define WORDS long a, long b, long c, long d, long e, long f, long g
#define FAIL_IF(name, when, code, result) \
	DECLARE(long, name, WORDS); \
	long __wrap_##name(WORDS) \
	{ \
		return (when) && fails(#name, __builtin_return_address(0), code) \
			       ? (result) \
			       : __real_##name(a, b, c, d, e, f, g); \
	}
#define FAIL(name, code) FAIL_IF(name, true, code, -1)

/* Left out are the calls that cannot fail on a descriptor or a mapping that exists: close, munmap,
 * shutdown, changing an epoll set, and using an eventfd or a timerfd. */
FAIL(accept4, EMFILE)
FAIL(bind, ENOMEM)
FAIL(connect, ENOBUFS)
FAIL(epoll_create1, EMFILE)
FAIL(epoll_wait, EINTR)
FAIL(eventfd, EMFILE)
FAIL(fallocate, ENOMEM)
FAIL(fcntl, EPERM)
FAIL(fstat, ENOMEM)
FAIL(ftruncate, ENOSPC)
FAIL(gethostname, ENAMETOOLONG)
FAIL(getpeername, ENOBUFS)
FAIL(getrandom, ENOSYS)
FAIL(getrlimit, EPERM)
FAIL(getsockname, ENOBUFS)
FAIL(getsockopt, ENOBUFS)
FAIL(ioctl, ENOMEM)
FAIL(listen, ENOBUFS)
FAIL(madvise, EAGAIN)
FAIL(memfd_create, EMFILE)
FAIL(mmap, ENOMEM)
FAIL(mremap, ENOMEM)
FAIL(open, EMFILE)
FAIL(poll, ENOMEM)
FAIL(ppoll, EINTR)
FAIL(read, EINTR)
FAIL(recv, ENOMEM)
FAIL(recvmsg, ENOMEM)
FAIL(send, ENOBUFS)
FAIL(sendmsg, ENOBUFS)
FAIL(setsockopt, ENOMEM)
FAIL(socket, EMFILE)
FAIL(stat, ENOMEM)
FAIL(sysinfo, EPERM)
FAIL(timerfd_create, EMFILE)
FAIL_IF(epoll_ctl, (int)b == EPOLL_CTL_ADD, ENOSPC, -1)
FAIL_IF(syscall, a == SYS_pidfd_open, EMFILE, -1)
FAIL_IF(pthread_create, true, EAGAIN, EAGAIN)
FAIL_IF(io_uring_queue_init, true, ENOMEM, -ENOMEM)
FAIL_IF(io_uring_submit, true, EAGAIN, -EAGAIN)
FAIL_IF(io_uring_get_events, true, EINTR, -EINTR)
FAIL_IF(io_uring_wait_cqe_timeout, true, EINTR, -EINTR)
