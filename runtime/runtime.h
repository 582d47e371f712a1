/* A runtime: one loop, one lock over it and all that it drives, and the futures that live on it.
 * Unless it says otherwise, every function of the library's inside is called under that lock. */
#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "runtime/base/lock.h"
#include "runtime/base/memory.h"
#include "runtime/loop/loop.h"
#include "runtime/oversubscription.h"
#include "runtime/tuning.h"

#include <pthread.h>
#include <stdatomic.h>
#include <tutti/adapter.h>

#define FLOOD_SPIN_POLLS 256 /* longer than a peer takes over a record out of the cache */

/* The application's event loop: see host.c. */
struct host {
	int bell; /* an eventfd that asks it for a dispatch, or -1 */
	int fd;   /* what it watches: the bell, joined with the loop if there is no thread; or -1 */
	bool rung;
	bool busy;       /* what it was last told of tutti_runtime_busy */
	unsigned misses; /* dispatches in a row whose posted work took too long to spin for */
	tutti_adapter adapter;
	void *state;      /* the adapter's, or NULL without one */
	pthread_t thread; /* that attached the adapter */
};

struct tutti_runtime {
	struct lock lock;
	struct loop loop;
	struct pool pool;

	struct list pending, finished; /* every future, until its last reference goes */
	struct list aborting;          /* pending compositions that an abort is passing through */
	bool closing; /* finalize has aborted what was left, and nothing new starts */
	bool closed;  /* only finished futures are left; the last one frees the runtime */

	struct list due;        /* callbacks to run */
	tutti_future *step;     /* the tutti_then whose `next` is running, or NULL */
	bool calling;           /* some thread is running them */
	bool confined;          /* only dispatch and finalize may */
	bool callers_call_back; /* the progress thread may not */

	/* Who drives: see progress.c. */
	bool threaded;
	bool driving;       /* a caller does, inside a wait */
	bool asleep;        /* a thread is in loop_block */
	bool dozing;        /* the progress thread is between two looks */
	bool urgent;        /* somebody expects a result that no caller is driving towards */
	bool bootstrapping; /* init is waiting, and only the poller can tell it anything */
	bool stopping;      /* the progress thread is to end */
	unsigned sleepers;  /* callers that wait on `changed` */
	unsigned polls;
	unsigned posts;  /* since the last wait */
	bool hasty;      /* that wait came after a single post */
	uint64_t visits; /* calls that have started or driven work */
	int64_t events_polled_at, tested_at, glanced_at;
	struct oversubscription oversubscription;
	pthread_t thread;
	struct condition changed, nudge;

	bool embedded; /* the application's event loop watches tutti_runtime_fd */
	bool news;     /* a future has finished since its last dispatch */
	bool posted;   /* work has started, and no dispatch has waited a moment for its end yet */
	struct host host;
};

/* Both are called without the lock, and give NULL on failure. A new one has no loop yet. */
tutti_runtime *runtime_new(void);
tutti_runtime *runtime_open(tutti_loop kind, bool threaded, struct error *error);

/* Ends the thread and the loop, and gives up the lock. No future is pending. */
void runtime_close(tutti_runtime *runtime);

/* Gives up the lock of a closed runtime, and frees it if no future is left. */
void runtime_abandon(tutti_runtime *runtime);

static inline void runtime_lock(tutti_runtime *runtime)
{
	lock_take(&runtime->lock);
}

static inline void runtime_unlock(tutti_runtime *runtime)
{
	lock_give(&runtime->lock);
}

/* Says that a callback awaits pending work, for which no caller may come to wait. */
static inline void runtime_expect(tutti_runtime *runtime)
{
	runtime->posted = true;
	runtime->urgent |= runtime->threaded && !runtime->embedded;
}

/* Tells whoever has to drive next that there may be work. */
void runtime_alert(tutti_runtime *runtime);

/* A caller who has been waiting for each operation before posting the next will spin for this one
 * too, and it ends far more cheaply inside the call. */
static inline bool runtime_awaits_each(const tutti_runtime *runtime)
{
	return runtime->posts == 0 && runtime->hasty;
}

/* The polls to spend on that. */
static inline unsigned runtime_spin_if_awaited(const tutti_runtime *runtime)
{
	return runtime_awaits_each(runtime) && !runtime->oversubscription.present ? POST_SPIN_POLLS
										  : 0;
}

/* The polls that a post may spend on ending inside its call, where nothing is pending before it. A
 * flood of posts makes no yields, so what they last said of the cores is stale. */
static inline unsigned runtime_spin_in_post(const tutti_runtime *runtime)
{
	if (runtime->posts > FLOOD_POSTS)
		return FLOOD_SPIN_POLLS;
	return runtime->oversubscription.present ? 0 : POST_SPIN_POLLS;
}

static inline void runtime_note_wait(tutti_runtime *runtime)
{
	runtime->hasty = runtime->posts == 1;
	runtime->posts = 0;
}

/* Ends a call that may have started or changed work, and gives up the lock. */
static inline void runtime_leave(tutti_runtime *runtime)
{
	runtime->visits++;
	if (runtime->asleep || runtime->urgent || runtime->embedded || !list_empty(&runtime->due))
		runtime_alert(runtime);
	runtime_unlock(runtime);
}

#endif
