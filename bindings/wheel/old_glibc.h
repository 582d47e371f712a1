/* What the sources use of a glibc that is newer than the wheel's. The wheel's build includes this
 * before every file. Nothing here needs more than the running kernel. */
#ifndef BINDINGS_WHEEL_OLD_GLIBC_H
#define BINDINGS_WHEEL_OLD_GLIBC_H

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23

static inline ssize_t getdents64(int fd, void *buffer, size_t size)
{
	return syscall(SYS_getdents64, fd, buffer, size);
}

static inline pid_t gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

static inline int getcpu(unsigned *cpu, unsigned *node)
{
	return (int)syscall(SYS_getcpu, cpu, node, NULL);
}

/* Old releases export this table without declaring it, and new ones keep it for their programs. */
extern const char *const sys_sigabbrev[NSIG];

static inline const char *sigabbrev_np(int signal)
{
	return signal > 0 && signal < NSIG ? sys_sigabbrev[signal] : NULL;
}

#endif
