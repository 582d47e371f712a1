/* The simulated CUDA driver: what it offers to tests, which find it by dlsym, and to the simulated
 * NCCL, cuBLAS and cuRAND. It is strict. A call that a real driver would refuse gets its error, and
 * one that would go wrong silently ends the process with a message.
 *
 *   TUTTI_SIM_DEVICES=N       how many there are; 4 by default
 *   TUTTI_SIM_DROP_WAITS=...  "high" or "normal": streams of that priority wait for no event
 *   TUTTI_SIM_NCCL_VERSION=N  the release that NCCL poses as, faults included; 22809 for 2.28.9
 *   TUTTI_SIM_NO_PEERS=1      no device can map the memory of another
 *   TUTTI_SIM_PTX=FILE        gets the source of each module that is loaded */
#ifndef TESTS_GPU_SIM_SIM_H
#define TESTS_GPU_SIM_SIM_H

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* For tests. */

/* After `skip` more calls whose names start with `prefix`, one fails with `code`. */
void sim_fail(const char *prefix, int skip, int code);
/* Cancels that. False if the call has failed already. */
bool sim_spare(void);
/* Likewise, one call blocks until sim_unblock, which also cancels that. */
void sim_block(const char *prefix, int skip);
/* The name of the call that is blocked, or NULL. */
const char *sim_blocked(void);
void sim_unblock(void);
/* A bit for each device on which the process has a context. */
unsigned sim_contexts(void);
/* As after a kernel's fault: all work is dropped, host functions too, and all calls fail. */
void sim_crash(void);
/* How often a call has been made. */
int sim_count(const char *call);
/* Returns once every stream has done all that it can. */
void sim_settle(void);

/* For the libraries. */

enum {
	SIM_DEVICES_MAX = 16
};

struct CUctx_st {
	int device;
	bool retained;
	CUstream legacy;
};

extern pthread_mutex_t sim_lock; /* over all that the driver keeps */
extern pthread_cond_t sim_changed;
extern bool sim_crashed;
extern int sim_global_captures;
extern bool sim_captures_invalidated;
extern _Atomic int sim_graphs; /* that have been captured, and not destroyed */
extern _Thread_local bool sim_in_host_function;

enum needs {
	NEEDS_NOTHING,
	NEEDS_INIT,
	NEEDS_CONTEXT,
	NEEDS_NO_CAPTURE /* in the global mode, unless the thread has left that mode */
};

/* Counts a call, and returns the error that it has to fail with, if any. */
int sim_begin(const char *call, enum needs needs);

#define BEGIN(needs) \
	do { \
		int refusal = sim_begin(__func__, needs); \
		if (refusal) \
			return refusal; \
	} while (0)

_Noreturn void sim_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *sim_alloc(size_t bytes);
uint32_t sim_random(uint32_t bound);

CUcontext sim_context(void);
/* Whether all these bytes are that device's memory, or managed memory. */
bool sim_is_on(int device, const void *memory, size_t bytes);
/* Where a kernel finds device or pinned memory. Any other is a violation. */
char *sim_reach(const void *memory, size_t bytes);

/* Runs `work` in the stream's order, on its thread, with a copy of the argument. */
CUresult sim_enqueue(CUstream stream, void (*work)(void *), const void *argument, size_t bytes);
bool sim_is_capturing(CUstream stream);
/* For work that waits for something outside the driver: sleeps a moment. False after a crash. */
bool sim_pause(void);
void sim_drain(CUcontext context);

#endif
