/* Simulated descriptors. Their numbers are so high that a call which the simulator does not know
 * fails, and touches nothing real. */
#ifndef TESTS_SIM_FILES_H
#define TESTS_SIM_FILES_H

#include "tests/standalone/sim/sim.h"

struct file_class {
	unsigned (*events)(struct file *); /* as poll reports them */
	void (*close)(struct file *);
};

struct file {
	const struct file_class *class;
	struct process *owner;

	struct epoll *watcher; /* or NULL */
	unsigned interest;
	uint64_t token;
	struct list stirred;
};

/* Gives it to the current process, and returns its descriptor. */
int file_install(struct file *file, const struct file_class *class);
/* The current process's file, of any class if `class` is NULL. Anything else is a violation. */
void *file_at(int fd, const struct file_class *class);
/* Its events may have changed. */
void file_stir(struct file *file);
void files_close_all(struct process *process);

/* memory.c: a memfd is known by the rank that made it, and is passed on as that number. */
int memfd_maker(int fd);
int memfd_install(int maker);

#endif
